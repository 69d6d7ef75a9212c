# shellcheck shell=bash
# etcd, the API server, and the identities that it accepts. The node has only a real node's rights.

NODE=node
API=https://127.0.0.1:6443

launch_control_plane() {
  local pki=$CLUSTER/pki
  mkdir "$pki"
  new_authority ca
  new_identity apiserver /CN=kube-apiserver ca
  new_identity admin /O=system:masters/CN=admin ca
  new_node_identity
  write_kubeconfig admin
  write_kubeconfig kubelet

  launch etcd env ETCD_UNSUPPORTED_ARCH="$(architecture)" etcd --data-dir /var/lib/etcd
  # No controller manager runs, so nothing would make service accounts or lift a new node's taint.
  launch apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --bind-address 127.0.0.1 --advertise-address "$NODE_IP" --endpoint-reconciler-type none \
    --tls-cert-file "$pki/apiserver.pem" --tls-private-key-file "$pki/apiserver.pem" \
    --client-ca-file "$pki/clients.crt" --authorization-mode Node,RBAC \
    --enable-admission-plugins NodeRestriction --disable-admission-plugins ServiceAccount,TaintNodesByCondition \
    --service-account-issuer "$API" --service-account-key-file "$pki/ca.key" \
    --service-account-signing-key-file "$pki/ca.key" --service-cluster-ip-range 10.79.0.0/24 \
    --kubelet-preferred-address-types InternalIP --allow-privileged --feature-gates "$FEATURE_GATES"
}

# The restart ends the connections that were made with the old certificate.
rotate_certificate() {
  stop apiserver KILL
  new_node_identity
  start apiserver
}

api_get() {
  curl -sf --max-time 10 --cacert "$CLUSTER/pki/ca.crt" --cert "$CLUSTER/pki/admin.pem" "$API$1"
}

# Each node certificate has an authority of its own, so that a new one voids the last.
new_node_identity() {
  new_authority node-ca
  new_identity kubelet "/O=system:nodes/CN=system:node:$NODE" node-ca
  cat "$CLUSTER"/pki/{ca,node-ca}.crt >"$CLUSTER/pki/clients.crt"
}

new_authority() {
  local file=$CLUSTER/pki/$1
  new_key >"$file.key"
  openssl req -x509 -key "$file.key" -subj "/CN=$1" -days 2 -out "$file.crt"
}

# As the kubelet keeps its own: certificate and key in one file, behind a link that is swapped.
new_identity() {
  local link=$CLUSTER/pki/$1.pem subject=$2 authority=$CLUSTER/pki/$3 file
  file=$(mktemp "$CLUSTER/pki/$1-XXXXXX.pem")
  new_key >"$file.key"
  openssl req -new -key "$file.key" -subj "$subject" |
    openssl x509 -req -CA "$authority.crt" -CAkey "$authority.key" -set_serial "$RANDOM$RANDOM" -days 2 \
      -extfile <(echo "subjectAltName=IP:127.0.0.1,IP:$NODE_IP") -out "$file" 2>>"$CLUSTER/log/openssl.log"
  cat "$file.key" >>"$file"
  ln -sf "$file" "$link"
}

new_key() {
  openssl ecparam -name prime256v1 -genkey -noout
}

write_kubeconfig() {
  cat >"$CLUSTER/$1.conf" <<END
apiVersion: v1
kind: Config
clusters:
- name: throwaway
  cluster: {server: "$API", certificate-authority: $CLUSTER/pki/ca.crt}
users:
- name: $1
  user: {client-certificate: $CLUSTER/pki/$1.pem, client-key: $CLUSTER/pki/$1.pem}
contexts:
- name: $1
  context: {cluster: throwaway, user: $1}
current-context: $1
END
}
