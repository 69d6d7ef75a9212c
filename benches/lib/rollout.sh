# shellcheck shell=bash
# Sixty pods at once on a cached private image. Every sample gets a new cluster.

measure_rollout() {
  local samples=$RESULTS/rollout.tsv round turn setup
  local setups=("no proxy" pullproof "Kubernetes' own check" "imagePullPolicy: Always")
  : >"$samples"
  for ((round = 0; round < ${ROUNDS:-3}; round++)); do
    for turn in "${!setups[@]}"; do roll_out "${setups[(turn + round) % ${#setups[@]}]}"; done
  done

  table_head "60 pods" seconds "× no proxy" "warning events"
  for setup in "${setups[@]}"; do
    table_row "$setup" "$(median_and_range "$samples" 2 "$setup")" \
      "$(calculate %.2f "$(median "$samples" 2 "$setup") / $(median "$samples" 2 "no proxy")")" \
      "$(values "$samples" 3 "$setup" | percentile 100)"
  done
}

roll_out() {
  local setup=$1 kubelet=kubelet policy=IfNotPresent gates="" seconds warnings
  case $setup in
    pullproof) kubelet=guarded-kubelet ;;
    Kubernetes*) gates=KubeletEnsureSecretPulledImages=true ;;
    *Always) policy=Always ;;
  esac
  FEATURE_GATES=$gates start_node $kubelet
  seconds=$(run_pods rollout 60 $policy)
  warnings=$(cluster kubectl get events --field-selector type=Warning,involvedObject.kind=Pod --output name | wc -l)
  stop_node
  progress "rollout: $setup: $seconds s"
  sample "$setup" "$seconds" "$warnings" >>"$samples"
}
