# shellcheck shell=bash
# HAProxy, nginx and h2load, unpacked from the distribution's packages into the cache.

CONTAINERD_SOCKET=/run/containerd/containerd.sock

# Sets the commands HAPROXY, NGINX and H2LOAD.
find_proxies() {
  CACHE=$(realpath -m "${PULLPROOF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pullproof}/bench")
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

# Each gets one thread, no log, and buffers that hold a whole reply.
start_proxies() {
  local name
  start_haproxy bytes tcp ""
  start_haproxy haproxy http "proto h2"
  start_nginx
  for name in bytes haproxy nginx; do await "$name" cluster run test -S "/run/$name.sock"; done
}

start_haproxy() {
  local name=$1 mode=$2 protocol=$3
  cat >"$CLUSTER/$name.cfg" <<END
global
  nbthread 1
  maxconn 100
  tune.bufsize 131072
  tune.h2.initial-window-size 1048576
listen cri
  mode $mode
  timeout connect 5s
  timeout client 1h
  timeout server 1h
  bind /run/$name.sock $protocol
  server containerd $CONTAINERD_SOCKET $protocol
  ${protocol:+http-reuse always}
END
  cluster start "$name" "${HAPROXY[@]}" -db -f "$CLUSTER/$name.cfg"
}

start_nginx() {
  cat >"$CLUSTER/nginx.conf" <<END
daemon off;
master_process off;
pid /run/nginx.pid;
events {}
http {
  access_log off;
  $(printf '%s_temp_path /run/nginx; ' client_body proxy fastcgi uwsgi scgi)
  upstream containerd {
    server unix:$CONTAINERD_SOCKET;
    keepalive 32;
    keepalive_requests 100000000;
  }
  server {
    listen unix:/run/nginx.sock http2;
    keepalive_requests 100000000;
    http2_chunk_size 16k;
    grpc_buffer_size 128k;
    location / { grpc_pass grpc://containerd; }
  }
}
END
  cluster start nginx "${NGINX[@]}" -e stderr -c "$CLUSTER/nginx.conf"
}
