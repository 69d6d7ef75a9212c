# shellcheck shell=bash
# A throwaway node, and pods on it that all run one private image.

IMAGE=$PRIVATE_REGISTRY/team/app:1

cluster() {
  "$ROOT/tests/cluster/cluster" "$@"
}

# start_node kubelet|guarded-kubelet: returns once a first pod has pulled the image.
start_node() {
  CLUSTER=$(CLUSTER_OWNER=$$ cluster up)
  export CLUSTER
  cluster push "$IMAGE" >/dev/null
  cluster kubectl create secret docker-registry login --docker-server "$PRIVATE_REGISTRY" \
    --docker-username "${ALICE%%:*}" --docker-password "${ALICE#*:}" >/dev/null
  [[ $1 == kubelet ]] || cluster pullproof "$PULLPROOF"
  cluster "$1"
  run_pods first 1 IfNotPresent >/dev/null
}

stop_node() {
  cluster down
  unset CLUSTER
}

# run_pods GROUP COUNT POLICY: prints the seconds from `kubectl create` to the last pod's first output.
run_pods() {
  local group=$1 count=$2 policy=$3 n began last
  for ((n = 0; n < count; n++)); do pod "$group" $n "$policy"; done >"$CLUSTER/pods.yaml"
  began=$EPOCHREALTIME
  cluster kubectl create --validate=false --filename "$CLUSTER/pods.yaml" >/dev/null
  # The runtime stamps each line of a log, so looking rarely costs no precision.
  last=$(cluster run timeout $((300 * PATIENCE)) bash -c "
    until ((\$(cat /var/log/pods/default_$group-*/main/0.log 2>/dev/null | wc -l) == $count)); do sleep 1; done
    cut -d' ' -f1 /var/log/pods/default_$group-*/main/0.log | date --file - +%s.%N") ||
    die "the $count pods did not all start; see $CLUSTER/log"
  calculate %.2f "$(percentile 100 <<<"$last") - $began"
}

pod() {
  cat <<END
---
apiVersion: v1
kind: Pod
metadata: {name: $1-$2, labels: {group: $1}}
spec:
  nodeName: node
  dnsPolicy: Default
  imagePullSecrets: [{name: login}]
  containers: [{name: main, image: "$IMAGE", imagePullPolicy: $3}]
END
}
