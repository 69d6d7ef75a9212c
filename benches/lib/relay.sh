# shellcheck shell=bash
# What `compare` is pointed at: containerd with 100 pods, or a stand-in for it.

measure_relay() {
  (find_proxies)
  prepare_quiet_node
  cluster run env ${ROUNDS:+"ROUNDS=$ROUNDS"} ${CALLS:+"CALLS=$CALLS"} PULLPROOF_CACHE="$(cache_folder)" \
    "$BENCHES/compare" "$PULLPROOF" /run/containerd/containerd.sock "$RESULTS/relay.tsv"
  stop_node
}

measure_stand-in() {
  "$SCALE" stand-in "$BENCHES/compare" "$PULLPROOF" {} "$RESULTS/stand-in.tsv"
}

# A kubelet makes the pods, so that they have real labels. Then only containerd stays.
prepare_quiet_node() {
  local name
  start_node guarded-kubelet
  run_pods app 99 IfNotPresent >/dev/null
  run_pods extra 10 IfNotPresent >/dev/null
  echo "pullproof under a kubelet with 110 pods:" \
    "$(cluster run sh -c "cat /proc/\$(cat $CLUSTER/processes/pullproof.pid)/status" | resident_megabytes) MB resident"
  echo
  cluster kubectl delete pods --selector group=extra >/dev/null
  for name in kubelet pullproof apiserver etcd; do cluster stop $name KILL; done
}
