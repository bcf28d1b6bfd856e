# shellcheck shell=bash
# The frame of the ledger's tests. Those named both_* run on each database.
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/scripts/postgres.sh
. "$source/tests/scripts/postgres.sh"

new_ledger() {
    ledger=$PWD/ledger.db
    [ "$engine" = sqlite ] || ledger=$(postgres_database)
}
run() { weir run --ledger "$ledger" "$@"; }
sql() {
    if [ "$engine" = sqlite ]; then sqlite3 -cmd '.timeout 20000' "$ledger" "$1"; else psql -XAtqc "$1" "$ledger"; fi
}
count() { weir status --json "$ledger" | jq -r "[$1] | join(\" \")"; }
count_is() { [ "$(count "$1")" = "$2" ]; }
# shellcheck disable=SC2034 # for the tests
readonly hold='echo {} >>started; until [ -e go ]; do sleep 0.01; done; echo {}'

column() { weir results --json "$ledger" | jq -r "$1" | paste -sd'|'; }

# ends_with STATUS PID
ends_with() {
    local status=0
    wait "$2" || status=$?
    same "$status" "$1"
}

run_on_each_database() {
    if grep -q DWITH_SQLITE=1 "$build/Makefile"; then
        engine=sqlite
        run_tests both_ 'on SQLite'
        run_tests sqlite_
    fi
    if have_postgres; then
        engine=postgres
        postgres_start 'max_connections = 100'
        run_tests both_ 'on PostgreSQL'
        run_tests on_postgres_
    fi
    conclude
}
