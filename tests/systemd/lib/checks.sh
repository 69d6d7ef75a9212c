# shellcheck shell=bash
# What the steps do to the node, and what they look at.

KEPT=/opt/pullproof/bin/pullproof

cluster() {
  "$HERE/../cluster/cluster" "$@"
}

node() {
  "$HERE/node" run "$@"
}

# exits CODE COMMAND...: runs it on the node, and keeps its output for `said`.
exits() {
  local expected=$1 status=0
  shift
  SAID=$(node "$@" 2>&1) || status=$?
  echo "\$ $*"$'\n'"$SAID" >>"$CLUSTER/log/commands.log"
  ((status == expected)) || die "'$*' exited with $status, not $expected:"$'\n'"$SAID"
}

said() {
  [[ $SAID =~ $1 ]] || die "expected /$1/ in:"$'\n'"$SAID"
}

same() {
  [[ $2 == "$3" ]] || die "$1 changed:"$'\n'"$(diff <(echo "$2") <(echo "$3"))"
}

install_pullproof() {
  exits 0 pullproof install --timeout $((30 * PATIENCE))s "$@"
}

pid_of() {
  node systemctl show --value --property MainPID "$1"
}

rewrite_with_kubeadm() {
  exits 0 kubeadm upgrade node phase kubelet-config --kubeconfig /etc/kubernetes/admin.conf
}

node_files() {
  node sh -c 'find /etc/systemd /etc/default /etc/kubernetes/*.conf /etc/pull* /opt /usr/local /var/lib/kubelet/*.yaml \
    /var/lib/kubelet/*.env -printf "%p %m %u %l\n" -type f -exec sha256sum {} + 2>/dev/null | sort'
}

files_are_as_they_began() {
  same "the node's files" "$(<"$WORK/files")" "$(node_files)"
}

comes_through() {
  [[ $(node "$KEPT" status -o json) == *'"comesThrough": true'* ]]
}

await_kubelet_through() {
  await "the kubelet to come through" comes_through
}

# create_pod NAME IMAGE [SECRET]
create_pod() {
  cluster kubectl run "$1" --image "$2" --overrides "{\"spec\": {\"nodeName\": \"node\", \"dnsPolicy\": \"Default\",
    \"imagePullSecrets\": [${3:+{\"name\": \"$3\"\}}]}}" >/dev/null
}

state_of() {
  cluster kubectl get pod "$1" -o 'jsonpath={.status.containerStatuses[*].state}'
}

is_running() {
  [[ $(state_of "$1") == *running* ]]
}

await_running() {
  await "pod $1 to run" is_running "$1"
}

# owner_runs IMAGE [POD]
owner_runs() {
  create_pod "${2:-$1}" "$PRIVATE_REGISTRY/$1:1" login
  await_running "${2:-$1}"
}

# thief_is_refused IMAGE POD
thief_is_refused() {
  create_pod "$2" "$PRIVATE_REGISTRY/$1:1"
  await "a verdict on pod $2" has_verdict "$2"
  ! is_running "$2" || die "pod $2 runs the private image '$1' without a secret"
  exits 0 "$KEPT" explain "$PRIVATE_REGISTRY/$1:1"
  said restricted
  cluster kubectl delete pod "$2" --wait=false >/dev/null
}

has_verdict() {
  [[ $(state_of "$1") =~ running|ErrImagePull|ImagePullBackOff|CreateContainerError ]]
}

crash_daemon_thrice() {
  local killed=0
  for _ in 1 2 3; do
    await "the service to run" runs_anew "$killed"
    killed=$(pid_of pullproof)
    node systemctl kill --kill-who main --signal KILL pullproof
  done
  await "the service to run" runs_anew "$killed"
}

runs_anew() {
  local shown pid=$1
  shown=$(node systemctl show --property MainPID,ActiveState pullproof)$'\n'
  [[ $shown == *ActiveState=active* && $shown != *MainPID=$pid$'\n'* ]]
}

watch_node() {
  cluster start readiness kubectl get node node --watch -o \
    'jsonpath={range .status.conditions[?(@.type=="Ready")]}{.status} {.message}{end}{"\n"}'
  cluster start heartbeats kubectl --namespace kube-node-lease get lease node --watch -o \
    'jsonpath={.spec.renewTime}{"\n"}'
  first_containers >"$WORK/containers"
}

first_containers() {
  cluster kubectl get pod web before -o \
    'jsonpath={range .items[*].status.containerStatuses[*]}{.containerID} {.state}{"\n"}{end}'
}

# No controller manager runs here. It would call a node NotReady after 40 s without a heartbeat.
longest_silence() {
  { cat "$CLUSTER/log/heartbeats.log" && echo now; } | date -f - +%s |
    awk 'NR > 1 && $1 - last > longest { longest = $1 - last } { last = $1 } END { print longest + 0 }'
}
