# shellcheck shell=bash
# The nodes, each with a network of its own. node-N is 10.77.N.2, and the cluster's network is its router.

CONTROL_PLANE=$NODE_IP
CONTROLLERS=daemonset,deployment,garbagecollector,job,namespace,nodelifecycle,replicaset,root-ca-cert-publisher,serviceaccount

start_nodes() {
  local count=$1 kubeadm=$2 programs number
  local flags=(--kubeconfig "$CLUSTER/admin.conf" --leader-elect=false --secure-port 0)
  [[ $count =~ ^[1-9]$ ]] || die "up takes a number of nodes from 1 to 9"
  require ip
  programs=$(find_more_kubernetes controllers kube-controller-manager kube-scheduler)
  cluster run "$SELF" _open
  cluster start controllers "$programs/kube-controller-manager" "${flags[@]}" --controllers "$CONTROLLERS" \
    --root-ca-file "$CLUSTER/pki/ca.crt" --flex-volume-plugin-dir "$CLUSTER/flex-volumes"
  cluster start scheduler "$programs/kube-scheduler" "${flags[@]}"
  for ((number = 1; number <= count; number++)); do
    NODE=node-$number
    cluster run "$SELF" --name "$NODE" _build "$kubeadm"
    boot
    start_with_kubeadm
  done
}

# With controllers, the API server can have its usual admission plugins.
open_to_nodes() {
  local apiserver word words=()
  mapfile -d '' apiserver <"$CLUSTER/processes/apiserver.command"
  for word in "${apiserver[@]}"; do
    [[ $word == --disable-admission-plugins || $word == ServiceAccount,* ]] || words+=("$word")
  done
  stop apiserver KILL
  start apiserver "${words[@]}" --bind-address 0.0.0.0
  start_registry private-registry-for-nodes "$CONTROL_PLANE:${PRIVATE_REGISTRY#*:}" private
  start_registry public-registry-for-nodes "$CONTROL_PLANE:${PUBLIC_REGISTRY#*:}" public
}

build_node() {
  local subnet=10.77.${NODE#node-} registry folder
  ip netns add "$NODE"
  ip link add "$NODE" type veth peer name eth0 netns "$NODE"
  ip address add "$subnet.1/24" dev "$NODE"
  ip link set "$NODE" up
  ip -netns "$NODE" -batch - <<END
link set lo up
address add $subnet.2/24 dev eth0
link set eth0 up
route add default via $subnet.1
END
  new_identity "$NODE" "/O=system:nodes/CN=system:node:$NODE" ca
  build_root
  NODE_IP=$subnet.2 lay_out_node "$1"
  cp -L "$CLUSTER/pki/$NODE.pem" "$ROOT/etc/kubernetes/pki/kubelet.pem"
  sed -i "s/127.0.0.1/$CONTROL_PLANE/" "$ROOT"/etc/kubernetes/{admin,kubelet}.conf "$ROOT/etc/containerd/config.toml"
  for registry in "$CONTROL_PLANE:"{"${PRIVATE_REGISTRY#*:}","${PUBLIC_REGISTRY#*:}"}; do
    folder=$ROOT/etc/containerd/certs.d/$registry
    mkdir -p "$folder"
    printf 'server = "%s"\n[host."%s"]\n' "http://$registry"{,} >"$folder/hosts.toml"
  done
}
