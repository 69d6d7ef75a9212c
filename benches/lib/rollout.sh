# shellcheck shell=bash
# Many pods at once on private images. Every sample gets a new cluster.

declare -A ROLLOUT_TITLES=(
  [rollout]="60 pods, known password"
  [new-password]="60 pods, new password"
  [cold-pulls]="20 cold pulls on one base"
)
COMPARED=("no proxy" pullproof "Kubernetes' own check")

measure_rollout() {
  compare_rollouts rollout "${COMPARED[@]}" "imagePullPolicy: Always"
}

measure_new-password() {
  compare_rollouts new-password "${COMPARED[@]}"
}

measure_cold-pulls() {
  compare_rollouts cold-pulls "${COMPARED[@]}"
}

compare_rollouts() {
  local part=$1 setups=("${@:2}") round turn setup
  local samples=$RESULTS/$part.tsv warnings=$RESULTS/$part-warnings.tsv
  : >"$samples"
  : >"$warnings"
  for ((round = 0; round < ${ROUNDS:-3}; round++)); do
    for turn in "${!setups[@]}"; do roll_out "$part" "${setups[(turn + round) % ${#setups[@]}]}"; done
  done

  table_head "${ROLLOUT_TITLES[$part]}" seconds "× no proxy" "requests to the registry" "warning events"
  for setup in "${setups[@]}"; do
    table_row "$setup" "$(median_and_range "$samples" 2 "$setup")" \
      "$(calculate %.2f "$(median "$samples" 2 "$setup") / $(median "$samples" 2 "no proxy")")" \
      "$(median_and_range "$samples" 3 "$setup")" "$(median_and_range "$samples" 4 "$setup")"
  done
  [[ ! -s $warnings ]] || printf '\nThe warnings of all rounds:\n\n%s\n' "$(sort "$warnings" | uniq -c)"
}

roll_out() {
  local part=$1 setup=$2 kubelet=kubelet policy=IfNotPresent own_check=false pods before seconds requests warned
  case $setup in
    pullproof) kubelet=guarded-kubelet ;;
    Kubernetes*) own_check=true ;;
    *Always) policy=Always ;;
  esac
  FEATURE_GATES=KubeletEnsureSecretPulledImages=$own_check start_node $kubelet
  case $part in
    rollout) pods=(60 "$policy") ;;
    new-password) create_secret "$BOB" && pods=(60 "$policy" bob) ;;
    cold-pulls) push_family 20 && pods=(20 "$policy" alice "$PRIVATE_REGISTRY/team/service-{}:1") ;;
  esac

  before=$(registry_requests)
  seconds=$(run_pods measured "${pods[@]}")
  requests=$(($(registry_requests) - before))
  warned=$(pod_warnings "$setup" | tee -a "$warnings" | wc -l)
  stop_node
  progress "$part: $setup: $seconds s, $requests requests, $warned warnings"
  sample "$setup" "$seconds" "$requests" "$warned" >>"$samples"
}

# Images in as many repositories, on a private base of 20 MB.
push_family() {
  local base=$CLUSTER/base diff_id n
  mkdir "$base"
  head -c 20000000 /dev/urandom >"$base/data"
  diff_id=$(layer "$base" | sha256sum | cut -d' ' -f1)
  layer "$base" | gzip -1 >"$base.tar.gz"
  for ((n = 0; n < $1; n++)); do cluster push-on "$PRIVATE_REGISTRY/team/service-$n:1" "$base.tar.gz" "$diff_id"; done
}

registry_requests() {
  grep -cE '"(GET|HEAD) /v2/' "$CLUSTER/log/private-registry.log"
}

# Without the names that differ from pod to pod, so that like warnings can be counted.
pod_warnings() {
  cluster kubectl get events --field-selector type=Warning,involvedObject.kind=Pod \
    --output jsonpath='{range .items[*]}{.reason}: {.message}{"\n"}{end}' | sed -E "s/\"[^\"]*\"/\"…\"/g; s/^/$1\t/"
}
