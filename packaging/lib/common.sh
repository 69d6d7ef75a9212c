# shellcheck shell=bash
# What all the package builders share.

ROOT=$(realpath "${BASH_SOURCE[0]%/*}/../..")

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

require() {
  local program missing=()
  for program; do command -v "$program" >/dev/null || missing+=("$program"); done
  ((${#missing[@]} == 0)) || die "please install these programs first: ${missing[*]}"
}

is_static() {
  local headers
  require readelf
  headers=$(readelf --program-headers "$1") && [[ $headers != *INTERP* ]]
}

# archive FOLDER FILE...: the same files always give the same bytes.
archive() {
  tar --create --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner --directory "$@"
}

crate_field() {
  sed -n "s/^$1 = \"\(.*\)\"$/\1/p" "$ROOT/Cargo.toml" | head -n 1
}

# Sets what describes a package of this binary, and SCRATCH, a folder that is removed at exit.
describe() {
  [[ -f $1 && -x $1 ]] || die "$1 is not a program; build one with 'cargo build'"
  BINARY=$(realpath "$1")
  VERSION=${VERSION:-$(crate_field version)}
  # In a .deb or an .rpm, only a tilde sorts a pre-release before its release.
  PACKAGE_VERSION=${VERSION//-/\~}
  SUMMARY="Lets a pod run a cached private image only with its own credentials"
  MACHINE=$(uname -m)
  case $MACHINE in
    x86_64) ARCHITECTURE=amd64 ;;
    aarch64) ARCHITECTURE=arm64 ;;
    *) die "packages are built on x86_64 or aarch64, not on $MACHINE" ;;
  esac
  SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$ROOT" log -1 --format=%ct 2>/dev/null || date +%s)}
  SCRATCH=$(mktemp -d)
  trap 'rm -rf "$SCRATCH"' EXIT
  umask 022
  export BINARY VERSION PACKAGE_VERSION SUMMARY MACHINE ARCHITECTURE SOURCE_DATE_EPOCH
}

# Lays out a package's files under $1. Distributions differ in zsh's folder, which is $2.
stage() {
  local usr=$1/usr zsh=$2 manual=${MANUAL_FROM:-$BINARY}
  [[ -f $ROOT/deploy/systemd/pullproof.service ]] || die "deploy/systemd/pullproof.service is missing"
  install -D -m 755 "$BINARY" "$usr/bin/pullproof"
  mkdir -p "$usr/lib/systemd/system"
  find "$ROOT/deploy/systemd" -maxdepth 1 -name 'pullproof*' -type f \
    -exec install -m 644 -t "$usr/lib/systemd/system" {} +
  "$manual" man "$usr/share/man/man1" || die "$manual wrote no man pages; set MANUAL_FROM to a binary that does"
  gzip -9n "$usr"/share/man/man1/*.1
  save "$usr/share/bash-completion/completions/pullproof" "$manual" completions bash
  save "$usr/share/fish/vendor_completions.d/pullproof.fish" "$manual" completions fish
  save "$usr/share/zsh/$zsh/_pullproof" "$manual" completions zsh
}

save() {
  mkdir -p "${1%/*}"
  "${@:2}" >"$1"
}
