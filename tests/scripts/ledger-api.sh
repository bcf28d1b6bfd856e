#!/bin/bash
# Runs the ledger's C tests, with a PostgreSQL cluster for them if there can be one.
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/scripts/postgres.sh
. "$source/tests/scripts/postgres.sh"
if have_postgres; then
    postgres_start
    export WEIR_TEST_POSTGRES=$pg_dir PATH=$PATH:$pg_bin
fi
launcher "tests/check-${1:-ledger}"
"check-${1:-ledger}"
