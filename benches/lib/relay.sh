# shellcheck shell=bash
# Relayed calls to a real containerd with 100 pods, through each proxy in turn.

WORKLOADS=("Version, one at a time" "Version, 16 in flight" ListContainers)
ROUTES=(direct "byte relay" HAProxy nginx pullproof)
declare -A PROCESS_OF=(["byte relay"]=bytes [HAProxy]=haproxy [nginx]=nginx [pullproof]=pullproof)

measure_relay() {
  local samples=$RESULTS/relay.tsv round workload turn
  local -A reply_bytes=()
  find_proxies
  prepare_quiet_node
  start_proxies
  # Round 0 warms up.
  for ((round = 0; round <= ${ROUNDS:-7}; round++)); do
    ((round > 1)) || : >"$samples"
    progress "relay: round $round"
    for workload in "${WORKLOADS[@]}"; do
      for turn in "${!ROUTES[@]}"; do
        load "$workload" "${ROUTES[(turn + round) % ${#ROUTES[@]}]}" >>"$samples"
      done
    done
  done
  report_relay
  stop_node
  draw_chart "$samples" >"$RESULTS/performance.svg"
}

# A kubelet makes the pods, so that they have real labels. Then only containerd stays.
prepare_quiet_node() {
  local name
  start_node guarded-kubelet
  run_pods app 99 IfNotPresent >/dev/null
  run_pods extra 10 IfNotPresent >/dev/null
  echo "pullproof under a kubelet with 110 pods: $(resident_megabytes pullproof) MB resident"
  cluster kubectl delete pods --selector group=extra >/dev/null
  for name in kubelet apiserver etcd; do cluster stop $name KILL; done
  cluster start pullproof
  printf '\0\0\0\0\0' >"$CLUSTER/empty-message"
}

# Prints a sample: calls a second, p50, p99 and the proxy's CPU time per call.
load() {
  local workload=$1 route=$2 process=${PROCESS_OF[$2]:-} method=Version in_flight=1 calls=4000
  local socket=/run/$process.sock cpu=0 summary times bytes
  case $workload in
    *16*) in_flight=16 calls=16000 ;;
    List*) method=ListContainers calls=1000 ;;
  esac
  case $route in
    direct) socket=$CONTAINERD_SOCKET ;;
    pullproof) socket=/run/pullproof/pullproof.sock ;;
  esac

  [[ -z $process ]] || cpu=$(cpu_nanoseconds "$process")
  summary=$(cluster run "${H2LOAD[@]}" --base-uri "unix:$socket" --requests $calls --max-concurrent-streams $in_flight \
    --header 'content-type: application/grpc' --header 'te: trailers' --data "$CLUSTER/empty-message" \
    --connection-active-timeout 120 --log-file /run/calls.tsv "http://localhost/runtime.v1.RuntimeService/$method")
  [[ -z $process ]] || cpu=$(($(cpu_nanoseconds "$process") - cpu))
  times=$(cluster run sh -c 'cut -f3 /run/calls.tsv && rm /run/calls.tsv')

  # A gRPC error is an HTTP success, but has no data.
  bytes=$(sed -n 's/.*(\([0-9]*\)) data$/\1/p' <<<"$summary")
  : "${reply_bytes[$workload]:=$((bytes / calls))}"
  if [[ $summary != *" $calls succeeded"* ]] || ((bytes == 0 || bytes != calls * ${reply_bytes[$workload]})); then
    die "$route did not answer '$workload' as containerd does: $summary"
  fi
  sample "$workload" "$route" "$(sed -n 's/^finished in .*, \([0-9]*\)\.[0-9]* req.*/\1/p' <<<"$summary")" \
    "$(percentile 50 <<<"$times")" "$(percentile 99 <<<"$times")" $((cpu / calls / 1000))
}

report_relay() {
  local workload route cpu
  echo
  proxy_versions
  for workload in "${WORKLOADS[@]}"; do
    echo
    table_head "$workload (${reply_bytes[$workload]} bytes)" "calls a second" "p50, µs" "p99, µs" "CPU, µs a call"
    for route in "${ROUTES[@]}"; do
      cpu=$(median "$samples" 6 "$workload" "$route")
      table_row "$route" "$(median_and_range "$samples" 3 "$workload" "$route")" \
        "$(median "$samples" 4 "$workload" "$route")" "$(median "$samples" 5 "$workload" "$route")" "${cpu#0}"
    done
  done
  echo
  table_head "after all rounds" "resident, MB"
  for route in "${ROUTES[@]:1}"; do table_row "$route" "$(resident_megabytes "${PROCESS_OF[$route]}")"; done
}
