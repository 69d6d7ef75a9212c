# shellcheck shell=bash
# From samples to figures. A file of samples has one tab-separated line for each, its labels first.

progress() {
  echo "$*" >&2
}

sample() {
  local IFS=$'\t'
  echo "$*"
}

# values FILE COLUMN LABEL...: that column of the samples with these labels.
values() {
  grep -F "$(sample "${@:3}" "")" "$1" | cut -f "$2"
}

# percentile N: of the numbers on standard input, by nearest rank.
percentile() {
  sort -g | awk -v share="$1" '{ all[NR] = $1 } END { rank = int((NR * share + 99) / 100); print all[rank ? rank : 1] }'
}

median() {
  values "$@" | percentile 50
}

# As in "9.1 (8.8–9.6)".
median_and_range() {
  echo "$(median "$@") ($(values "$@" | percentile 0)–$(values "$@" | percentile 100))"
}

# Of the process whose status file is on standard input.
resident_megabytes() {
  awk '$1 == "VmRSS:" { printf "%.1f", $2 * 1024 / 1e6 }'
}

# calculate FORMAT EXPRESSION
calculate() {
  awk "BEGIN { printf \"$1\", $2 }"
}

table_head() {
  table_row "$@"
  printf '|---%.0s' "$@"
  echo '|'
}

table_row() {
  printf '| %s ' "$@"
  echo '|'
}
