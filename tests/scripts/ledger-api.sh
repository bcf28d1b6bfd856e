#!/bin/bash
# Runs the ledger's C tests, with a PostgreSQL cluster for them if there can be one.
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/scripts/postgres.sh
. "$source/tests/scripts/postgres.sh"
if have_postgres; then
    postgres_start 'max_connections = 100'
    export WEIR_TEST_POSTGRES=$pg_dir PATH=$PATH:$pg_bin
fi
launcher tests/check-ledger
check-ledger
