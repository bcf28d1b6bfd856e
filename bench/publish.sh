#!/bin/sh
# Turns the output of `weir-bench --json` into the tables of docs/performance.md and its chart.
# Usage: bench/publish.sh RESULTS.jsonl
set -eu
docs=$(dirname "$0")/../docs

# shellcheck disable=SC2016 # a jq program
common='
def short: if . >= 100 then round elif . >= 10 then . * 10 | round / 10 else . * 100 | round / 100 end;
def trials: reduce .[] as $row ([]; if .[-1][0].trial == $row.trial then .[-1] += [$row] else . + [[$row]] end);'

# shellcheck disable=SC2016
tables=$(jq -rs "$common"'
trials as $all |
"| Trial | Unit | weir | Others | To the best |", "|---|---|--:|---|--:|",
($all[] | select(.[0].survey | not) |
  "| \(.[0].trial) | \(.[0].unit) | \(.[0].median | short) | \(.[1:] | map("\(.entry) \(.median | short)") | join(", ")) | "
  + (if .[0].ratio then "\(.[0].ratio | short)x" else "" end) + " |"),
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
def size: capture("(?<n>[0-9]+)(?<unit>ns|us)$") | (.n | tonumber) * (if .unit == "us" then 1000 else 1 end);
def x: 70 + (. / 60 | log10) * 185 | round;
def y: 380 - . * 160 | round;
[trials[] | select(.[0].trial | test("^tasks/sized/[0-9]")) |
  (.[] | select(.entry == "serial").median) as $serial |
  .[] | select(.entry != "serial") | {entry, ns: (.trial | size), gain: (.median / $serial)}] as $points |
($points | reduce .[].entry as $name ([]; if index($name) then . else . + [$name] end)) as $names |
["#0b5394", "#999999", "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#d55e00"] as $colours |
"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"820\" height=\"430\" font-family=\"sans-serif\" font-size=\"13\">",
"<rect width=\"820\" height=\"430\" fill=\"white\"/>",
"<text x=\"70\" y=\"26\" font-weight=\"bold\">Speed-up over a serial loop: one producer, two workers, two cores</text>",
((0, 0.5, 1, 1.5, 2) |
  "<path d=\"M70 \(y)H680\" stroke=\"\(if . == 1 then "#444" else "#e4e4e4" end)\"/><text x=\"62\" y=\"\(y + 4)\" text-anchor=\"end\">\(.)x</text>"),
($points | map(.ns) | unique[] |
  "<text x=\"\(x)\" y=\"400\" text-anchor=\"middle\">\(if . < 1000 then "\(.) ns" else "\(. / 1000) µs" end)</text>"),
"<text x=\"375\" y=\"421\" text-anchor=\"middle\">Length of a task</text>",
($names | to_entries | reverse[] | .value as $name | (70 + .key * 22) as $row |
  "stroke=\"\($colours[.key])\" stroke-width=\"\(if .key == 0 then 4 else 1.8 end)\" fill=\"none\"" as $pen |
  "<polyline \($pen) points=\"\($points | map(select(.entry == $name) | "\(.ns | x),\(.gain | y)") | join(" "))\"/>",
  "<path d=\"M695 \($row)h22\" \($pen)/><text x=\"724\" y=\"\($row + 4)\">\($name)</text>"),
"</svg>"
' "$1" >"$docs/performance.svg"
