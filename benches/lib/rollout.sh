# shellcheck shell=bash
# Many pods at once on private images. Every sample gets a new cluster.

declare -A ROLLOUT_TITLES=(
  [rollout]="60 pods, known password"
  [new-password]="60 pods, new password"
  [cold-pulls]="20 cold pulls on one base, with no limit on their rate"
)
SETUPS=("no proxy" pullproof "Kubernetes' own check")

measure_rollout() {
  compare_rollouts rollout
}

measure_new-password() {
  compare_rollouts new-password
}

measure_cold-pulls() {
  compare_rollouts cold-pulls
}

compare_rollouts() {
  local part=$1 round turn setup column figures
  local samples=$RESULTS/$part.tsv warnings=$RESULTS/$part-warnings.tsv work=$RESULTS/$part-work.tsv
  : >"$samples"
  : >"$warnings"
  for ((round = 0; round < ${ROUNDS:-8}; round++)); do
    for turn in "${!SETUPS[@]}"; do roll_out "$part" "${SETUPS[(turn + round) % ${#SETUPS[@]}]}"; done
  done

  # A cloud machine's speed drifts. What runc, the shims and CNI take is the same work in every setup,
  # so it serves as the unit.
  awk -F'\t' '{ print $1 "\t" $8 / ($8 - $9 - $10 - $11 - $12) }' "$samples" >"$work"
  table_head "${ROLLOUT_TITLES[$part]}" seconds "× no proxy" "the same in CPU time" warnings "registry requests" "API reads of pods" "of Secrets" \
    "CPU seconds: all" pullproof runtime kubelet "API server"
  for setup in "${SETUPS[@]}"; do
    figures=()
    for column in {4..12}; do figures+=("$(median "$samples" "$column" "$setup")"); done
    table_row "$setup" "$(median_and_range "$samples" 3 "$setup")" "$(ratio "$samples" 3 "$setup" "no proxy")" \
      "$(ratio "$work" 2 "$setup" "no proxy")" "${figures[@]}"
  done
  [[ ! -s $warnings ]] || printf '\nThe warnings of all rounds:\n\n%s\n' "$(sort "$warnings" | uniq -c)"
  draw_chart >"$RESULTS/pod-starts.svg"
}

roll_out() {
  local part=$1 setup=$2 kubelet=kubelet own_check=false config="" pods before seconds used warned
  case $setup in
    pullproof) kubelet=guarded-kubelet ;;
    Kubernetes*) own_check=true ;;
  esac
  # Pulls from loopback are so fast that the kubelet's limit on their rate would decide the time.
  [[ $part != cold-pulls ]] || config="registryPullQPS: 0"
  KUBELET_CONFIG=$config FEATURE_GATES=KubeletEnsureSecretPulledImages=$own_check start_node $kubelet
  case $part in
    rollout) pods=(60 IfNotPresent) ;;
    new-password) create_secret "$BOB" && pods=(60 IfNotPresent bob) ;;
    cold-pulls) push_family 20 && pods=(20 IfNotPresent alice "$PRIVATE_REGISTRY/team/service-{}:1") ;;
  esac

  before=$(counters)
  seconds=$(run_pods measured "${pods[@]}")
  mapfile -t used < <(paste <(counters) <(echo "$before") | awk '{ print $1 - $2 }')
  warned=$(pod_warnings "$setup" | tee -a "$warnings" | wc -l)
  stop_node
  progress "$part: $setup: $seconds s, $warned warnings, ${used[*]}"
  sample "$setup" "$round" "$seconds" "$warned" "${used[@]}" >>"$samples"
}

# One on each line, in the order of the table's columns.
counters() {
  local metrics resource name
  registry_requests
  metrics=$(cluster kubectl get --raw /metrics)
  for resource in pods secrets; do
    awk "/^apiserver_request_total.*resource=\"$resource\".*subresource=\"\",verb=\"GET\"/"' { n += $2 } END { print n + 0 }' <<<"$metrics"
  done
  awk '$1 == "usage_usec" { printf "%.2f\n", $2 / 1e6 }' "$(awk '$1 == "cgroup2" { print $3 }' "$CLUSTER/cgroups")/cpu.stat"
  for name in pullproof runtime kubelet apiserver; do cpu_seconds $name; done
}

cpu_seconds() {
  [[ -f $CLUSTER/processes/$1.pid ]] || { echo 0 && return; }
  cluster run cat "/proc/$(<"$CLUSTER/processes/$1.pid")/stat" | awk -v hertz="$(getconf CLK_TCK)" '{ print ($14 + $15) / hertz }'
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
