# shellcheck shell=bash
# shellcheck source-path=SCRIPTDIR
# What the tests in this folder share.

source "$(dirname "${BASH_SOURCE[0]}")/../../packaging/lib/common.sh"
export HARNESS=$ROOT/tests/cluster/cluster

scene() {
  echo "${0##*/}: $* (${SECONDS}s)"
}

# eventually COMMAND...: retries until it succeeds.
eventually() {
  local deadline=$((SECONDS + 180 * ${PATIENCE:-1}))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for: $*"
    sleep 1
  done
}

expect() {
  "$@" >/dev/null || die "expected, at line ${BASH_LINENO[0]}: $*"
}

not() {
  ! "$@"
}

# prints TEXT COMMAND...
prints() {
  [[ $("${@:2}") == "$1" ]]
}

# says TEXT COMMAND...: the text is somewhere in the output.
says() {
  [[ $("${@:2}" 2>&1) == *"$1"* ]]
}

# start_cluster COMMAND: it ends with this script, and keeps its logs if the script fails.
start_cluster() {
  CLUSTER=$(CLUSTER_OWNER=$$ "$1" up)
  export CLUSTER
  trap 'if (($? == 0)); then "$HARNESS" down; else "$HARNESS" down --keep-logs; fi' EXIT
}

holder() { kubectl -n kube-system get lease pullproof -o 'jsonpath={.spec.holderIdentity}'; }
set_holder() { patch_lease "{\"spec\": {\"holderIdentity\": \"$1\"}}"; }
patch_lease() { kubectl -n kube-system patch lease pullproof --type merge -p "$1" >/dev/null; }
