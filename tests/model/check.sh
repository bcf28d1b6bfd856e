#!/bin/sh
# Searches every state of pool.pml with Spin, then checks that the search notices a missing
# safeguard. Usage: check.sh [long]
set -eu
case ${1:-} in
'' | long) ;;
*) echo "usage: $0 [long]" >&2 && exit 2 ;;
esac
model=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)/pool.pml
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM
cd "$scratch"
cp "$model" .

fail() {
    cat log >&2
    echo "FAIL: $*" >&2
    exit 1
}

# search OPTIMISATION WORKERS PRODUCERS CAPACITY TASKS CONTROL [SPIN-OPTION]
search() {
    name="workers $2, producers $3, capacity $4, tasks $5+1, $6${7:+, ${7#-D}}"
    spin -DWORKERS="$2" -DPRODUCERS="$3" -DCAPACITY="$4" -DTASKS="$5" -DCONTROL="$6" \
        ${7:+"$7"} -a pool.pml >log 2>&1 || fail "$name: spin failed"
    cc "$1" -w -DSAFETY -DNOFAIR -DCOLLAPSE -DMEMLIM=2048 -o pan pan.c >log 2>&1 || fail "$name: cc failed"
    ./pan -n -m100000 -w24 >log 2>&1 || fail "$name: the search failed"
    states=$(awk '/states, stored/ { printf "%d", $1 }' log)
}

holds() {
    search -O1 "$@"
    grep -q 'errors: 0$' log || fail "$name"
    # Spin also reports no errors when it gives up early.
    if grep -Eq 'not completed|too small|out of memory|MEMLIM' log; then
        fail "$name: the search is incomplete"
    fi
    echo "ok: $name: no error in $states states"
}

breaks() {
    search -O0 "$@"
    grep -Eq '^pan:1: (assertion violated|invalid end state)' log || fail "$name: no error found"
    echo "ok: $name: error found after $states states"
}

holds 2 1 2 2 PAUSE
holds 2 1 2 2 RESIZE
holds 2 1 1 2 CLOSE
holds 2 1 2 3 NOTHING
if [ "${1:-}" = long ]; then
    holds 2 1 2 3 PAUSE
    holds 2 2 1 2 CLOSE
    holds 2 2 1 2 NOTHING
    holds 3 1 1 1 NOTHING
fi
breaks 2 1 2 2 NOTHING -DNO_SECOND_LOOK
breaks 2 1 1 2 NOTHING -DNO_PRODUCER_RECHECK
breaks 2 1 2 3 NOTHING -DNO_PASS_ON
breaks 2 1 2 2 PAUSE -DNO_WAKE_ON_RESUME
breaks 2 1 2 2 RESIZE -DNO_LEFTOVERS
