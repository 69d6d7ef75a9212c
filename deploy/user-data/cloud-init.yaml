#cloud-config
# For a node whose image has the kubelet, kubeadm and a runtime. Fill in the three values in capitals.
write_files:
  - path: /root/pullproof.yaml
    content: |
      mode: audit
  - path: /root/join.sh
    content: |
      # If a step fails, the node does not join, rather than join unguarded.
      set -eu
      cd "$(mktemp -d)"
      curl -fsSL --retry 5 -o pullproof.tar.gz 'URL_OF_THE_RELEASE_TAR_GZ'
      echo 'ITS_SHA256  pullproof.tar.gz' | sha256sum --check
      tar -xzf pullproof.tar.gz
      ./pullproof install --config-from /root/pullproof.yaml
      kubeadm join YOUR_JOIN_ARGUMENTS
runcmd:
  - [sh, /root/join.sh]
