# shellcheck shell=bash
# Nodes that are folders, in which `stand-in` plays systemd and `pullproof install`. Run in $CLUSTER.

lay_out_node() {
  local applet
  mkdir -p "$1"/{bin,dev,proc/self,run/systemd/system}
  cp "$BUSYBOX" "$1/bin/busybox"
  for applet in cat cmp cp rm setsid sh sleep; do ln -s busybox "$1/bin/$applet"; done
  ln -s /bin/busybox "$1/proc/self/exe"
  cp "$ROOT/tests/turns/stand-in" "$1/bin/nsenter"
  touch "$1/dev/null" events
  echo "$1" >"$1/name"
  ln events "$1/events"
}

# set_values STATE CONFIG. As the kubelet does it: both files change at once.
set_values() {
  local folder
  folder=$(mktemp -d "$CLUSTER/values.XXXXXX")
  echo "$1" >"$folder/state"
  echo "$2" >"$folder/config.yaml"
  mkdir -p values
  ln -sfn "$folder" values/next
  mv -T values/next values/current
  [[ -L values/state ]] || ln -s current/{state,config.yaml} values
}
