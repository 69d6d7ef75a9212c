# shellcheck shell=bash
# containerd or CRI-O.

start_runtime() {
  mkdir -p "$CLUSTER/cni"
  cat >"$CLUSTER/cni/pods.conflist" <<END
{"cniVersion": "0.4.0", "name": "pods",
 "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.78.0.0/16"}}]}
END
  "start_$RUNTIME"
}

start_containerd() {
  mkdir -p "$CLUSTER/certs.d/docker.io"
  printf 'server = "%s"\n[host."%s"]\n' "http://$PRIVATE_REGISTRY"{,} >"$CLUSTER/certs.d/docker.io/hosts.toml"
  cat >"$CLUSTER/containerd.toml" <<END
version = 2

[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd/opt"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE_IMAGE"
disable_apparmor = true
# Known to releases that no longer restore checkpoints by default, and ignored by the others.
enable_experimental_restore_via_create = true
# Root may lack CAP_SYS_RESOURCE, in a container for one.
restrict_oom_score_adj = true
cni = { bin_dir = "$CNI_BIN", conf_dir = "$CLUSTER/cni" }

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "$CLUSTER/certs.d"
END
  start runtime containerd --config "$CLUSTER/containerd.toml"
}

start_crio() {
  write_modest_runc
  # CRI-O keeps a pod's credentials from any host but the one that the image names.
  impersonate_docker_hub
  mkdir -p "$CLUSTER"/{crio.conf.d,registries.conf.d,certs.d,.config/containers}
  [[ ! -d /etc/containers ]] || ln -s "$CLUSTER/certs.d" /etc/containers/
  echo '{}' >"$CLUSTER/auth.json"
  # Found through HOME, since CRI-O restores no checkpoint once its configuration names a policy.
  echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$CLUSTER/.config/containers/policy.json"
  cat >"$CLUSTER/registries.conf" <<END
unqualified-search-registries = ["docker.io"]

[[registry]]
location = "docker.io"
insecure = true

[[registry]]
location = "127.0.0.1"
insecure = true
END
  cat >"$CLUSTER/crio.conf" <<END
[crio]
storage_driver = "overlay"

[crio.api]
listen = "$RUNTIME_SOCKET"

[crio.runtime]
cgroup_manager = "cgroupfs"
disable_hostport_mapping = true
apparmor_profile = "unconfined"
# Otherwise it may set the affinity of the machine's interrupts.
irqbalance_config_restore_file = "disable"
default_runtime = "runc"
runtimes.runc = { runtime_path = "$CLUSTER/runc", monitor_path = "$(command -v conmon)", monitor_cgroup = "pod" }

[crio.image]
pause_image = "$PAUSE_IMAGE"
pause_command = ""
namespaced_auth_dir = "$CLUSTER/auth-files"
global_auth_file = "$CLUSTER/auth.json"

[crio.network]
network_dir = "$CLUSTER/cni"
plugin_dirs = ["$CNI_BIN"]
END
  start runtime env HOME="$CLUSTER" crio --config "$CLUSTER/crio.conf" --config-dir "$CLUSTER/crio.conf.d" \
    --registries-conf "$CLUSTER/registries.conf" --registries-conf-dir "$CLUSTER/registries.conf.d"
}

# CRI-O has no switch for what needs CAP_SYS_RESOURCE or a hugetlb cgroup, so take it out of each bundle.
write_modest_runc() {
  cat >"$CLUSTER/runc" <<END
#!/usr/bin/env bash
arguments=("\$@")
while ((\$# > 1)) && [[ \$1 != --bundle ]]; do shift; done
if ((\$# > 1)); then
  "$(command -v jq)" 'del(.linux.resources.hugepageLimits, .process.rlimits, .process.oomScoreAdj)' \\
    "\$2/config.json" >"\$2/modest.json" && mv "\$2/modest.json" "\$2/config.json"
fi
exec "$(command -v runc)" "\${arguments[@]}"
END
  chmod +x "$CLUSTER/runc"
}

tag_image() {
  local name=${1:?which image?} new_name=${2:?which new name?}
  if [[ $RUNTIME == crio ]]; then
    skopeo --insecure-policy copy "containers-storage:$name" "containers-storage:$new_name"
  else
    ctr --namespace k8s.io images tag "$name" "$new_name"
  fi >/dev/null
}

import_layout() {
  local layout=$1 name=$2
  if [[ $RUNTIME == crio ]]; then
    skopeo --insecure-policy copy "oci:$layout" "containers-storage:$name"
  else
    tar --create --directory "$layout" oci-layout index.json blobs | ctr --namespace k8s.io images import -
  fi
}
