# shellcheck shell=bash
# The relay's samples as an SVG: a bar for each median, and a line from the slowest round to the fastest.

draw_chart() {
  local samples=$1 runtime=$2 y=20 workload route scale
  cat <<END
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 520" width="640" font-family="sans-serif" font-size="13">
<title>Calls a second to $runtime, through each proxy</title>
<rect width="640" height="520" fill="#fff"/>
<text x="10" y="20">Medians and ranges, on $runtime</text>
END
  for workload in "${WORKLOADS[@]}"; do
    ((y += 30))
    echo "<text x=\"10\" y=\"$y\" font-weight=\"bold\">$workload: calls a second</text>"
    scale=$(values "$samples" 3 "$workload" | percentile 100)
    for route in "${ROUTES[@]}"; do
      ((y += 22))
      draw_bar
    done
  done
  echo '</svg>'
}

draw_bar() {
  local left=130 width=440 colour=#b8c0c8 rate slowest fastest
  [[ $route != pullproof ]] || colour=#2f81f7
  rate=$(median "$samples" 3 "$workload" "$route")
  slowest=$((left + width * $(values "$samples" 3 "$workload" "$route" | percentile 0) / scale))
  fastest=$((left + width * $(values "$samples" 3 "$workload" "$route" | percentile 100) / scale))
  cat <<END
<text x="$((left - 8))" y="$y" text-anchor="end">$route</text>
<rect x="$left" y="$((y - 13))" width="$((width * rate / scale))" height="17" fill="$colour"/>
<path d="M$slowest $((y - 4))H$fastest" stroke="#000"/>
<text x="$((fastest + 8))" y="$y">$rate</text>
END
}
