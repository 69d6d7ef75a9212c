# shellcheck shell=bash
# Waiting, and the cluster's named background processes.

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# await WHAT COMMAND...: retries the command until it succeeds.
await() {
  local what=$1 deadline=$((SECONDS + 120 * PATIENCE))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for $what; see $CLUSTER/log"
    pause
  done
}

# On a slow machine, polling would take the time that the cluster needs.
pause() {
  sleep "$((PATIENCE * PATIENCE))e-1"
}

start() {
  launch "$@"
  await_ready "$1"
}

launch() {
  local name=${1:?which process?} saved=$CLUSTER/processes/$1.command command
  shift
  stop "$name"
  (($# == 0)) || printf '%s\0' "$@" >"$saved"
  [[ -f $saved ]] || die "'$name' has not run before, so it needs a command"
  mapfile -d '' command <"$saved"
  setsid "${command[@]}" </dev/null >>"$CLUSTER/log/$name.log" 2>&1 &
  echo $! >"$CLUSTER/processes/$name.pid"
  disown
}

await_ready() {
  await "$1" ready_or_gone "$1"
  running "$1" || die "$1 exited. The end of $CLUSTER/log/$1.log:"$'\n'"$(tail -n 5 "$CLUSTER/log/$1.log")"
}

ready_or_gone() {
  running "$1" || return 0
  case $1 in
    private-registry) curl -s "http://$PRIVATE_REGISTRY/v2/" ;;
    public-registry) curl -s "http://$PUBLIC_REGISTRY/v2/" ;;
    hub-registry) curl -s "http://$HUB_REGISTRY/v2/" ;;
    runtime) listening "$RUNTIME_SOCKET" ;;
    pullproof) listening "$PULLPROOF_SOCKET" ;;
    apiserver) api_get /readyz && api_get /api/v1/namespaces/default ;;
    kubelet) curl -sf http://127.0.0.1:10248/healthz && api_get "/api/v1/nodes/$NODE" ;;
  esac
}

# A killed process leaves its socket file behind, so ask the kernel. 00010000 is "accepts connections".
listening() {
  [[ -S $1 ]] && grep -q " 00010000 .* ${1%/*}/" /proc/net/unix
}

stop() {
  running "${1:?which process?}" || return 0
  signal "$1" "${2:-TERM}"
  signal "$1" CONT 2>/dev/null || true
  await "$1 to stop" stopped "$1"
  rm "$CLUSTER/processes/$1.pid"
}

signal() {
  [[ -f $CLUSTER/processes/${1:?which process?}.pid ]] || die "'$1' is not running"
  kill -s "${2:?which signal?}" "$(<"$CLUSTER/processes/$1.pid")"
}

running() {
  [[ -f $CLUSTER/processes/$1.pid && -d /proc/$(<"$CLUSTER/processes/$1.pid") ]]
}

stopped() {
  ! running "$1"
}
