# shellcheck shell=bash
# The proxies that are compared. HAProxy, nginx and h2load are unpacked from the distribution's packages.

# shellcheck disable=SC2034
WORKLOADS=("Version, one at a time" "Version, 16 in flight" ListContainers)
ROUTES=(direct "byte relay" HAProxy "threaded HAProxy" nginx pullproof)
declare -A PID_OF=()

# Sets the commands HAPROXY, NGINX and H2LOAD.
find_proxies() {
  CACHE=$(cache_folder)/bench
  UNPACKED=$CACHE/packages
  local packages=(haproxy nginx nghttp2-client) libraries
  local with_libraries=(env "LD_LIBRARY_PATH=$UNPACKED/usr/lib/$(uname -m)-linux-gnu:$UNPACKED/usr/lib")
  HAPROXY=("${with_libraries[@]}" "$UNPACKED/usr/sbin/haproxy")
  NGINX=("${with_libraries[@]}" "$UNPACKED/usr/sbin/nginx")
  H2LOAD=("${with_libraries[@]}" "$UNPACKED/usr/bin/h2load")
  ! proxy_versions &>/dev/null || return 0

  require apt-get apt-cache
  mapfile -t libraries < <(apt-get --simulate --no-install-recommends install "${packages[@]}" | awk '/^Inst lib/ { print $2 }')
  mkdir -p "$CACHE"
  unpack_packages "${packages[@]}" "${libraries[@]}"
  proxy_versions >/dev/null || die "the programs in $UNPACKED do not run; 'apt-get update' lets their libraries be found"
}

proxy_versions() {
  "${HAPROXY[@]}" -v | sed -n '1s/ - .*//p' && "${NGINX[@]}" -v 2>&1 && "${H2LOAD[@]}" --version
}

# Each gets no log, and buffers that hold a whole reply. All but one get one thread.
start_proxies() {
  local route
  ln -s "$RUNTIME_SOCKET" "$WORK/direct.sock"
  start_haproxy "byte relay" tcp "" "nbthread 1"
  start_haproxy HAProxy http "proto h2" "nbthread 1"
  start_haproxy "threaded HAProxy" http "proto h2" ""
  start_nginx
  start_proxy pullproof "$PULLPROOF" serve --config /dev/null --log-level error --runtime-endpoint "$RUNTIME_SOCKET" \
    --listen "$WORK/pullproof.sock" --state-dir "$WORK/state" --audit-log "$WORK/audit.log"
  for route in "${ROUTES[@]}"; do CLUSTER=$WORK await "$route" test -S "$WORK/${route// /-}.sock"; done
}

start_proxy() {
  "${@:2}" >&2 &
  PID_OF[$1]=$!
}

stop_proxies() {
  kill "${PID_OF[@]}" 2>/dev/null || true
  wait
}

start_haproxy() {
  local name=${1// /-} mode=$2 protocol=$3 threads=$4
  cat >"$WORK/$name.cfg" <<END
global
  $threads
  maxconn 100
  tune.bufsize 131072
  tune.h2.initial-window-size 1048576
listen cri
  mode $mode
  timeout connect 5s
  timeout client 1h
  timeout server 1h
  bind $WORK/$name.sock $protocol
  server runtime $RUNTIME_SOCKET $protocol
  ${protocol:+http-reuse always}
END
  start_proxy "$1" "${HAPROXY[@]}" -db -f "$WORK/$name.cfg"
}

start_nginx() {
  cat >"$WORK/nginx.conf" <<END
daemon off;
master_process off;
pid $WORK/nginx.pid;
events {}
http {
  access_log off;
  $(printf "%s_temp_path $WORK/nginx; " client_body proxy fastcgi uwsgi scgi)
  upstream runtime {
    server unix:$RUNTIME_SOCKET;
    keepalive 32;
    keepalive_requests 100000000;
  }
  server {
    listen unix:$WORK/nginx.sock http2;
    keepalive_requests 100000000;
    http2_chunk_size 16k;
    grpc_buffer_size 128k;
    location / { grpc_pass grpc://runtime; }
  }
}
END
  start_proxy nginx "${NGINX[@]}" -e stderr -c "$WORK/nginx.conf"
}
