# shellcheck shell=bash
# shellcheck source-path=SCRIPTDIR
# A change goes through 200 stand-in nodes, each with a real installer, on a real API server.

source "$ROOT/tests/turns/stand-in-nodes.sh"

TURNS_NODES=200

# The installers change their root folders, so they get namespaces of their own, which end with them.
measure_turns() {
  PULLPROOF=$PULLPROOF unshare --map-root-user --mount-proc --pid --fork --kill-child "$BENCHES/run" _turns
}

run_turns() {
  local nodes node round began samples
  mapfile -t nodes < <(seq -f 'node-%03g' $TURNS_NODES)
  start_api_server_with_chart
  cd "$CLUSTER" || exit
  samples=$CLUSTER/samples
  printf '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "%s"}}\n' "${nodes[@]}" |
    kubectl --kubeconfig admin.conf create -f - >/dev/null
  kubectl --kubeconfig admin.conf -n kube-system patch daemonset pullproof --subresource status --type merge \
    -p "{\"status\": {\"desiredNumberScheduled\": $TURNS_NODES}}" >/dev/null
  kubectl --kubeconfig installer.conf config set-context --current --namespace kube-system >/dev/null
  set_values present "mode: audit"
  for node in "${nodes[@]}"; do
    lay_out_node "$node"
    cp values/config.yaml "$node/installed"
    launch "$node" env KUBECONFIG=installer.conf "$PULLPROOF" fleet agent --node "$node" --lease pullproof \
      --values values --host-root "$CLUSTER/$node" --work-dir /var/lib/fleet --ready-file "$node/ready" --max-unavailable 10%
  done
  await_all_ready 0

  for ((round = 1; round <= ${ROUNDS:-3}; round++)); do
    : >events
    began=$SECONDS
    set_values present "recheckPeriod: ${round}h"
    await_all_ready $((2 * TURNS_NODES))
    first_went_alone || die "the first node did not go alone"
    sample change $((SECONDS - began)) "$(most_at_once)" >>"$samples"
    progress "turns: $((SECONDS - began)) s"
  done
  table_head "$TURNS_NODES nodes" seconds "most at once"
  table_row "a change is on all, and all are ready" "$(median_and_range "$samples" 2 change)" \
    "$(values "$samples" 3 change | percentile 100)"
}

# await_all_ready EVENTS
await_all_ready() {
  local deadline=$((SECONDS + 600)) ready
  until ready=(node-*/ready) && ((${#ready[@]} == TURNS_NODES && $(wc -l <events) == $1)); do
    ((SECONDS < deadline)) || die "gave up waiting for the nodes: $(tail -qn 1 log/node-00?.log)"
    sleep 0.5
  done
}

most_at_once() {
  awk '{ now += $1 == "start" ? 1 : -1 } now > most { most = now } END { print most + 0 }' events
}

first_went_alone() {
  awk 'NR == 2 { exit $1 != "end" }' events
}
