# shellcheck shell=bash
# Starting, entering and ending a cluster. A keeper process stays outside the namespaces and
# cleans up, whichever way the cluster ends.

up() {
  find_tools
  require_cgroup_controllers
  ((EUID == 0)) || sudo true || die "a cluster needs root, and sudo refused"
  CLUSTER=$(mktemp -d /var/tmp/pullproof-cluster.XXXXXX)
  export CLUSTER
  mkdir "$CLUSTER"/{log,processes,home}
  save_settings >"$CLUSTER/settings"
  [[ -z ${NEXT_K8S:-} ]] || K8S=$NEXT_K8S find_and_save_settings >"$CLUSTER/next-settings"
  trap '"$SELF" down --keep-logs' EXIT
  trap 'trap - EXIT; "$SELF" down; exit 130' INT TERM

  as_root setsid --fork "$SELF" _keep </dev/null >"$CLUSTER/log/keeper.log" 2>&1
  await "the namespaces" test -f "$CLUSTER/init.pid" -o -f "$CLUSTER/keep-logs"
  [[ -f $CLUSTER/init.pid ]] || die "could not make the namespaces: $(<"$CLUSTER/log/keeper.log")"
  "$SELF" _boot >&2
  trap - EXIT INT TERM
  echo "$CLUSTER"
}

find_and_save_settings() (
  find_tools
  save_settings
)

save_settings() {
  local name
  : "${K8S:=}" "${FEATURE_GATES:=}" "${OWN_CHECK:=}" "${PATIENCE:=1}" "${CLUSTER_OWNER:=}" "${CLUSTER_SECONDS:=3600}"
  for name in PATH K8S FEATURE_GATES OWN_CHECK RUNTIME NO_KUBERNETES CNI_BIN BUSYBOX PATIENCE CLUSTER_{OWNER,SECONDS}; do
    printf 'export %s=%q\n' "$name" "${!name}"
  done
}

load_settings() {
  [[ -n ${CLUSTER:-} ]] || die "CLUSTER is not set; start with: export CLUSTER=\$($0 up)"
  [[ -f $CLUSTER/settings ]] || die "there is no cluster at $CLUSTER; it may have ended"
  # shellcheck source=/dev/null
  source "$CLUSTER/settings"
  export RUNTIME_SOCKET=/run/$RUNTIME/$RUNTIME.sock PULLPROOF_SOCKET=/run/pullproof/pullproof.sock
  # The kubelet knows CRI-O by how the socket's path ends.
  [[ $RUNTIME != crio ]] || PULLPROOF_SOCKET=/run/pullproof/run/crio/crio.sock
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo env CLUSTER="$CLUSTER" "$@"; fi
}

become_root() {
  ((EUID == 0)) || exec sudo env CLUSTER="$CLUSTER" KUBELET_CONFIG="${KUBELET_CONFIG:-}" "$SELF" "$@"
}

keep() {
  exec 9>"$CLUSTER/keeper.lock"
  flock 9
  trap 'touch "$CLUSTER/stop"' INT TERM HUP
  trap '[[ -f $CLUSTER/init.pid || -f $CLUSTER/stop ]] || touch "$CLUSTER/keep-logs"; remove_traces' EXIT
  create_cgroups
  setpriv --pdeathsig KILL unshare --net --mount --uts --ipc --pid --fork --kill-child "$SELF" _init &
  local namespaces=$!
  while [[ -d /proc/$namespaces && -d /proc/$CLUSTER_OWNER && ! -f $CLUSTER/stop ]] && ((SECONDS < CLUSTER_SECONDS)); do
    pause || true
  done
  kill -KILL "$namespaces" 2>/dev/null || true
}

# Process 1 of the namespaces. When it ends, the kernel kills all the others.
init() {
  local outer_pid
  if [[ -z ${IN_CGROUP_NAMESPACE:-} ]]; then
    join_cgroup_roots
    IN_CGROUP_NAMESPACE=1 exec unshare --cgroup "$SELF" _init
  fi
  read -r outer_pid _ </proc/self/stat
  isolate
  echo "$outer_pid" >"$CLUSTER/init.new"
  mv "$CLUSTER/init.new" "$CLUSTER/init.pid"
  # While bash waits, it also reaps orphans.
  sleep infinity &
  wait
}

enter() {
  become_root "$@"
  ! flock --nonblock "$CLUSTER/keeper.lock" true || die "the cluster at $CLUSTER has ended; remove it with '$0 down'"
  join_cgroups
  # HOME keeps the user's own registry logins from becoming the node's.
  exec nsenter --target "$(<"$CLUSTER/init.pid")" --net --mount --uts --ipc --pid --cgroup \
    env --chdir="$PWD" -u HTTP_PROXY -u HTTPS_PROXY -u ALL_PROXY -u http_proxy -u https_proxy -u all_proxy \
    INSIDE_CLUSTER="$CLUSTER" HOME="$CLUSTER/home" KUBECONFIG="$CLUSTER/admin.conf" "$SELF" "$@"
}

down() {
  [[ -n ${CLUSTER:-} ]] || die "CLUSTER is not set, so there is nothing to end"
  [[ ${2:---keep-logs} == --keep-logs ]] || die "down takes only --keep-logs"
  if [[ -f $CLUSTER/settings ]]; then
    become_root "$@"
    load_settings
    touch ${2:+"$CLUSTER/keep-logs"} "$CLUSTER/stop"
    flock "$CLUSTER/keeper.lock" true 2>/dev/null || true
    # Only a keeper that was killed leaves anything.
    [[ ! -f $CLUSTER/settings ]] || remove_traces
  fi
  [[ ! -d $CLUSTER/log ]] || echo "cluster: the logs are kept in $CLUSTER/log" >&2
}

remove_traces() {
  remove_cgroups
  if [[ -f $CLUSTER/keep-logs ]]; then
    find "$CLUSTER" -mindepth 1 -maxdepth 1 ! -name log ! -name keep-logs -exec rm -rf {} +
    chown -hR --reference="$CLUSTER" "$CLUSTER/log"
  else
    rm -rf "$CLUSTER"
  fi
}
