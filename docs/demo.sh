#!/bin/bash
# What ./bootstrap demo shows. Usage: demo.sh BUILD-DIRECTORY
set -u
build=$(cd "$1" && pwd)
source=$(cd "$(dirname "$0")/.." && pwd)
PATH=$build:$build/docs/examples:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$source"/src/pool/*.c "$scratch"
cd "$scratch" || exit 1

# show TITLE STATUS COMMAND
show() {
    printf '\n# %s\n$ %s\n' "$1" "$3"
    eval "$3" 2>&1
    [ $? = "$2" ] || exit 1
}

show 'docs/examples/fanout.c checksums files three at a time, and names the one that fails.' 1 \
    '(ls *.c; echo no-such-file) | fanout'
show 'docs/examples/gather.c waits on nine timers with one thread.' 0 'gather'
show 'The command does for a shell loop what the library does for a fork loop.' 0 \
    "weir run -k --tag --shell 'gzip -c {} | wc -c' ::: *.c"
show 'A timeout stops a job and all that it started.' 1 'weir run --timeout 0.3 sleep ::: 0.1 60'
show 'With a ledger, any number of runners share one list, and each job runs once.' 0 \
    "for runner in 1 2; do weir run -j1 --ledger sizes.db --shell 'sleep 0.1; wc -l < {}' ::: *.c >/dev/null & done; wait"
show 'The ledger keeps every result.' 0 'weir status sizes.db && weir results --sort -output --columns 1,state,output sizes.db'
