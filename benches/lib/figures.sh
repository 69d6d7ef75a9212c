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

# ratio FILE COLUMN LABEL BASE: the geometric mean of each round's ratio, and its 95% interval.
ratio() {
  paste <(values "$1" "$2" "$3") <(values "$1" "$2" "$4") | awk '
    { x = log($1 / $2); sum += x; squares += x * x }
    END {
      printf "%.3f", exp(sum / NR)
      # Within 3% of the value in a table of Student'"'"'s t, from five rounds on.
      if (NR >= 5) printf " ± %.3f", (1.96 + 2.9 / (NR - 1)) * sqrt((squares - sum * sum / NR) / (NR - 1) / NR)
    }'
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
