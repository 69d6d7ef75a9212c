# shellcheck shell=bash
# A throwaway node, and pods on it that run private images.

IMAGE=$PRIVATE_REGISTRY/team/app:1

cluster() {
  "$ROOT/tests/cluster/cluster" "$@"
}

# start_node kubelet|guarded-kubelet: returns once a first pod has pulled the image.
start_node() {
  CLUSTER=$(CLUSTER_OWNER=$$ cluster up)
  export CLUSTER
  cluster push "$IMAGE" >/dev/null
  create_secret "$ALICE"
  [[ $1 == kubelet ]] || cluster pullproof "$PULLPROOF"
  cluster "$1"
  run_pods first 1 IfNotPresent >/dev/null
}

# The Secret is named after the account.
create_secret() {
  cluster kubectl create secret docker-registry "${1%%:*}" --docker-server "$PRIVATE_REGISTRY" \
    --docker-username "${1%%:*}" --docker-password "${1#*:}" >/dev/null
}

stop_node() {
  cluster down
  unset CLUSTER
}

# run_pods GROUP COUNT POLICY [SECRET [IMAGE]]: prints the seconds from `kubectl create` to the last
# pod's first output. In IMAGE, {} is the pod's number.
run_pods() {
  local group=$1 count=$2 policy=$3 secret=${4:-alice} image=${5:-$IMAGE} n began last
  for ((n = 0; n < count; n++)); do pod "$group" $n "$policy" "$secret" "${image/'{}'/$n}"; done >"$CLUSTER/pods.yaml"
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
  imagePullSecrets: [{name: $4}]
  containers: [{name: main, image: "$5", imagePullPolicy: $3}]
END
}
