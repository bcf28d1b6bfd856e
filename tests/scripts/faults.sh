#!/bin/bash
# The fault sweep: tests/faults.c for the libraries, and the same here for the command.
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/scripts/postgres.sh
. "$source/tests/scripts/postgres.sh"
launcher tests/check-faults
launcher tests/faulty-weir
if have_postgres; then
    postgres_start 'fsync = off'
    export WEIR_TEST_POSTGRES=$pg_dir
fi
exec 3>&1

test_the_libraries() { check-faults >&3 2>&1; }

# sweep ARGUMENT...: with any one call failing, it either does its work or says that it has not.
sweep() {
    local call=0 misses=0 status step=1
    [ -n "${WEIR_TEST_LONG-}" ] || ! instrumented || step=7
    faulty-weir "$@" >wanted
    while [ $misses -lt 3 ]; do
        call=$((call + step)) status=0
        rm -rf fired new.db* kept
        WEIR_FAULT=$call timeout 60 "$scratch/bin/faulty-weir" "$@" >out 2>err || status=$?
        [ -e fired ] || misses=$((misses + 1))
        case $status in
        0) cmp -s out wanted || complain "fault $call: a false success" ;;
        1 | 2) [ -s err ] || complain "fault $call: exit $status without a word" ;;
        *) complain "fault $call: exit $status" "$(cat err)" ;;
        esac
    done
    echo "$(((call - 3 * step) / step)) faults in weir $1" >&3
}

test_run() {
    printf 'a,b\n1,x\n300000,y\n' >table
    sweep run -k --tag --table table --timeout 1m --joblog log --results kept --shell 'seq {a} | tail -c 1200000'
}

test_run_with_a_ledger() {
    grep -q DWITH_SQLITE=1 "$build/Makefile" || return 0
    sweep run -k --ledger new.db echo ::: a b a
    weir run --ledger full.db echo ::: '{"n": 1}' b
    sweep results full.db
    sweep status full.db
}

under_valgrind && exit 77 # the sanitizers find the same leaks in a fraction of the time
run_tests test_
conclude
