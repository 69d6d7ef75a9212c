# shellcheck shell=bash
# Pod starts as an SVG: a bar for each median, and a line from the fastest round to the slowest.

ROLLOUTS=(rollout new-password cold-pulls)

# Of the workloads that have samples.
draw_chart() {
  local y=0 part setup samples longest
  longest=$(for part in "${ROLLOUTS[@]}"; do cut -f3 "$RESULTS/$part.tsv" 2>/dev/null || true; done | percentile 100)
  cat <<END
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 300" width="680" font-family="sans-serif" font-size="13">
<title>Seconds until the last pod has started</title>
<rect width="680" height="300" fill="#fff"/>
END
  for part in "${ROLLOUTS[@]}"; do
    samples=$RESULTS/$part.tsv
    grep -qs "^${SETUPS[-1]}" "$samples" || continue
    ((y += 30))
    echo "<text x=\"10\" y=\"$y\" font-weight=\"bold\">${ROLLOUT_TITLES[$part]}</text>"
    for setup in "${SETUPS[@]}"; do
      ((y += 22))
      draw_bar
    done
  done
  echo '</svg>'
}

draw_bar() {
  local left=170 colour=#b8c0c8 fastest slowest
  [[ $setup != pullproof ]] || colour=#2f81f7
  fastest=$((left + $(bar_length 0)))
  slowest=$((left + $(bar_length 100)))
  cat <<END
<text x="$((left - 8))" y="$y" text-anchor="end">$setup</text>
<rect x="$left" y="$((y - 13))" width="$(bar_length 50)" height="17" fill="$colour"/>
<path d="M$fastest $((y - 4))H$slowest" stroke="#000"/>
<text x="$((slowest + 8))" y="$y">$(calculate %.1f "$(median "$samples" 3 "$setup")") s</text>
END
}

bar_length() {
  calculate %.0f "440 * $(values "$samples" 3 "$setup" | percentile "$1") / $longest"
}
