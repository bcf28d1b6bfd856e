# shellcheck shell=bash
# The frame of the shell tests. Each function named test_* runs in a subshell and a fresh directory,
# and fails at its first failing command. Run from a build directory; ONLY=PATTERN picks tests.
set -u
build=$PWD
source=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
chmod 755 "$scratch"
passed=0 failed=0
export LC_ALL=C source

clean_up() {
    ! declare -F postgres_stop >/dev/null || postgres_stop
    rm -rf "$scratch"
}
trap clean_up EXIT

# Each program under test gets a launcher, which runs it under the checker if there is one.
# It is bash, because dash would drop exported functions.
mkdir "$scratch/bin"
PATH=$scratch/bin:$PATH
launcher() {
    local program=$build/$1 name=${1##*/}
    [ ! -x "${program%/*}/.libs/$name" ] || program=${program%/*}/.libs/$name
    printf '#!/bin/bash\nLD_LIBRARY_PATH="%s" exec %s "%s" "$@"\n' \
        "$build/.libs" "${WEIR_TEST_WRAPPER-}" "$program" >"$scratch/bin/$name"
    chmod +x "$scratch/bin/$name"
}
launcher weir

instrumented() { [ -n "${WEIR_TEST_CHECKER-}" ]; }
under_valgrind() { [ "${WEIR_TEST_CHECKER-}" = valgrind ]; }

complain() {
    printf '%s\n' "$@" >&2
    return 1
}

same() { [ "$1" = "$2" ] || complain "got:    $1" "wanted: $2"; }

# gives STATUS COMMAND...: runs it, with its output in the files out and err.
gives() {
    local wanted=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    [ "$status" = "$wanted" ] || complain "$*" "exit $status, not $wanted" "$(cat err)"
}

# prints TEXT COMMAND...: it succeeds, and TEXT is its output with the lines joined by |.
prints() {
    local wanted=$1
    shift
    gives 0 "$@"
    same "$(paste -sd'|' out)" "$wanted"
}

said() { grep -qF -- "$1" err || complain "no '$1' in:" "$(cat err)"; }

# refuses TEXT COMMAND...: it exits 2, and says TEXT.
refuses() {
    local text=$1
    shift
    gives 2 "$@"
    said "$text"
}

# For what has no event to wait on.
eventually() {
    local _
    for _ in $(seq 6000); do
        ! "$@" 2>/dev/null || return 0
        sleep 0.01
    done
    complain "never true: $*"
}

has_lines() { [ "$(wc -l <"$2")" -ge "$1" ]; }
is_gone() { ! grep -qsE '^State:\s+[^Z]' "/proc/$1/status"; }

# run_tests PREFIX [LABEL]
run_tests() {
    local test dir
    for test in $(compgen -A function "$1" | grep -E "${ONLY-}"); do
        dir=$(mktemp -d "$scratch/XXXXXX")
        chmod 755 "$dir"
        (
            set -eE -o pipefail
            trap 'echo "at line $LINENO of ${BASH_SOURCE[0]##*/}" >&2' ERR
            cd "$dir"
            "$test"
        ) >"$dir.log" 2>&1 </dev/null
        # shellcheck disable=SC2181 # as a condition, the subshell would ignore set -e
        if [ $? = 0 ]; then
            passed=$((passed + 1))
        else
            failed=$((failed + 1))
            echo "FAILED: $test ${2-}"
            tail -n 25 "$dir.log" | cut -c 1-400
        fi
        rm -rf "$dir"
    done
}

conclude() {
    echo "$passed passed, $failed failed"
    [ "$failed" = 0 ] && [ "$passed" -gt 0 ]
}
