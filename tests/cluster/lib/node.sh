# shellcheck shell=bash
# The kubelet and pullproof.

start_kubelet() {
  local socket=$1
  shift
  [[ -z $NO_KUBERNETES ]] || die "this cluster was started with NO_KUBERNETES"
  mkdir -p "$CLUSTER/static-pods"
  # The first line for a key wins.
  { echo "${KUBELET_CONFIG:-}" && default_kubelet_config; } | awk -F: 'NF && !seen[$1]++' >"$CLUSTER/kubelet.yaml"
  start kubelet kubelet --config "$CLUSTER/kubelet.yaml" --kubeconfig "$CLUSTER/kubelet.conf" \
    --container-runtime-endpoint "unix://$socket" --hostname-override "$NODE" --node-ip "$NODE_IP" \
    ${FEATURE_GATES:+--feature-gates "$FEATURE_GATES"} "$@"
}

default_kubelet_config() {
  local minor=${K8S#1.}
  minor=${minor%%.*}
  # Without cgroupsPerQOS the kubelet makes no cgroups and removes none.
  # The API and event rates are the defaults from 1.27; older ones slow every test down.
  cat <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
maxPods: 250
oomScoreAdj: $(</proc/self/oom_score_adj)
resolvConf: ""
staticPodPath: $CLUSTER/static-pods
volumePluginDir: /var/lib/kubelet/volume-plugins
kubeAPIQPS: 50
kubeAPIBurst: 100
eventRecordQPS: 50
eventBurst: 100
END
  ((minor < 31)) || echo "failCgroupV1: false"
  # The kubelet refuses this setting while the feature is off.
  if [[ -n ${OWN_CHECK:-} ]] && has_own_check "$minor"; then echo "imagePullCredentialsVerificationPolicy: $OWN_CHECK"; fi
}

has_own_check() {
  local last=${FEATURE_GATES##*KubeletEnsureSecretPulledImages=}
  if [[ $last == "$FEATURE_GATES" ]]; then (($1 >= 35)); else [[ $last == true* ]]; fi
}

start_pullproof() {
  local binary=${1:?which pullproof binary?}
  shift
  [[ -x $binary ]] || die "$binary is not a program; build it with 'cargo build'"
  local -A defaults=(
    [--listen]=$PULLPROOF_SOCKET
    [--runtime-endpoint]=$RUNTIME_SOCKET
    [--state-dir]=/var/lib/pullproof
    [--audit-log]=/var/log/pullproof/audit.log
  )
  local flag flags=("$@")
  for flag in "${!defaults[@]}"; do
    [[ " $* " == *" $flag"[\ =]* ]] || flags+=("$flag" "${defaults[$flag]}")
  done
  start pullproof "$(realpath "$binary")" serve "${flags[@]}"
}

# Leaves the node as a reboot finds it. `start` brings each part back.
power_cut() {
  local name mount
  for name in kubelet pullproof runtime; do stop $name KILL; done
  await "the containers to die" no_containers_left
  awk '$2 ~ "^/run/(containerd|containers|crio|netns|ipcns|utsns)/" {print $2}' /proc/mounts | sort -r |
    while read -r mount; do umount --lazy "$mount"; done
  rm -rf /run/{containerd,containers,crio,runc,pullproof} /run/{netns,ipcns,utsns}/*
}

# A container's processes are in a PID namespace below the cluster's. Their parent there is its shim.
no_containers_left() {
  local process parent left=0
  for process in /proc/[0-9]*; do
    [[ -e $process/ns/pid && ! $process/ns/pid -ef /proc/1/ns/pid ]] || continue
    parent=$(awk '$1 == "PPid:" {print $2}' "$process/status")
    ((${parent:-0} > 1)) || parent=
    kill -KILL ${parent:+"$parent"} "${process#/proc/}"
    left=1
  done
  return $left
}
