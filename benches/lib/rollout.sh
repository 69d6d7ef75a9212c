# shellcheck shell=bash
# Sixty pods at once on a cached private image. Every sample gets a new cluster.

measure_rollout() {
  local samples=$RESULTS/rollout.tsv round setup pair=("no proxy" pullproof)
  : >"$samples"
  for ((round = 0; round < ${ROUNDS:-5}; round++)); do
    roll_out "${pair[round % 2]}"
    roll_out "${pair[1 - round % 2]}"
  done
  roll_out "Kubernetes' own check"
  roll_out "imagePullPolicy: Always"

  table_head "60 pods" seconds "× no proxy" "warning events"
  for setup in "${pair[@]}" "Kubernetes' own check" "imagePullPolicy: Always"; do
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
