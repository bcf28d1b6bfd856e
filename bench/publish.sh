#!/bin/sh
# Turns the output of `weir-bench --json` into the tables of docs/performance.md and its chart.
# Usage: bench/publish.sh RESULTS.jsonl
set -eu
docs=$(dirname "$0")/../docs

# shellcheck disable=SC2016 # a jq program
common='
def short: if . >= 100 then round elif . >= 10 then . * 10 | round / 10 else . * 100 | round / 100 end;
def trials: reduce .[] as $row ([]; if .[-1][0].trial == $row.trial then .[-1] += [$row] else . + [[$row]] end);
def best: .[1:] | if .[0].lower_is_better then min_by(.median) else max_by(.median) end;'

# shellcheck disable=SC2016
tables=$(jq -rs "$common"'
def verdict: (if .met then "" else "**missed** " end)
  + if .against then "\(.wanted | short)x \(.against): \(.got | short)x" else "at most \(.wanted)" end;
trials as $all |
"| Trial | Unit | weir | Others | To the best | Targets |", "|---|---|--:|---|--:|---|",
($all[] | select(.[0].survey | not) |
  "| \(.[0].trial) | \(.[0].unit) | \(.[0].median | short) | \(.[1:] | map("\(.entry) \(.median | short)") | join(", ")) | "
  + (if .[0].ratio then "\(.[0].ratio | short)x" else "" end) + " | \(.[0].targets | map(verdict) | join("; ")) |"),
"", "These have no peer, and compare calls and flags with each other.", "",
"| Trial | Unit | Figures |", "|---|---|---|",
($all[] | select(.[0].survey) | "| \(.[0].trial) | \(.[0].unit) | \(map("`\(.entry)` \(.median | short)") | join(", ")) |")
' "$1")
page=$(
    sed '/^<!-- figures -->/q' "$docs/performance.md"
    printf '%s\n' "$tables"
    sed -n '/^<!-- end of figures -->/,$p' "$docs/performance.md"
)
printf '%s\n' "$page" >"$docs/performance.md"

# shellcheck disable=SC2016
jq -rs "$common"'
def x: 400 + (log2 * 45 | round);
[trials[] | select(.[0].ratio and (best.entry | test("tenth|loading") | not))] as $rows |
($rows | length * 18 + 60) as $height |
"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"900\" height=\"\($height)\" font-family=\"sans-serif\" font-size=\"12\">",
"<rect width=\"900\" height=\"\($height)\" fill=\"white\"/>",
"<text x=\"10\" y=\"18\" font-weight=\"bold\">weir against the best peer in each trial (log scale; right is better)</text>",
((0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128) |
  "<path d=\"M\(x) 44V\($height - 8)\" stroke=\"\(if . == 1 then "#444" else "#e4e4e4" end)\"/><text x=\"\(x)\" y=\"40\" text-anchor=\"middle\">\(.)x</text>"),
($rows | to_entries[] | (.key * 18 + 50) as $y | .value | (.[0].ratio | x) as $x |
  "<text x=\"10\" y=\"\($y + 10)\">\(.[0].trial)</text>",
  "<rect x=\"\([$x, 400] | min)\" y=\"\($y)\" width=\"\($x - 400 | fabs)\" height=\"13\" fill=\"\(if $x < 400 then "#c8553d" else "#2a6f97" end)\"/>",
  "<text x=\"\([$x, 400] | max + 5)\" y=\"\($y + 10)\">\(.[0].ratio | short)x \(best.entry)</text>"),
"</svg>"
' "$1" >"$docs/performance.svg"
