# shellcheck shell=bash
# A private PostgreSQL cluster in $scratch, which listens on a socket there and runs as an
# unprivileged user. lib.sh stops it at exit.
: "${scratch:?}"
pg_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
[ -x "$pg_bin/initdb" ] || pg_bin=$(dirname "$(command -v initdb)")
pg_dir=$scratch/postgres
pg_as=
[ "$(id -u)" != 0 ] || pg_as='setpriv --reuid 65534 --regid 65534 --clear-groups'

have_postgres() { [ -x "$pg_bin/initdb" ] && grep -q DWITH_LIBPQ=1 "${build:?}/Makefile"; }

# postgres_start [SETTING]...
postgres_start() {
    mkdir "$pg_dir"
    [ -z "$pg_as" ] || chown 65534 "$pg_dir"
    cat >"$scratch/bin/test-pg-ctl" <<END
#!/bin/sh
cd / && exec ${pg_enter-} $pg_as "$pg_bin/pg_ctl" -s -w -D "$pg_dir/data" -l "$pg_dir/log" "\$@"
END
    chmod +x "$scratch/bin/test-pg-ctl"
    (cd / && $pg_as "$pg_bin/initdb" -N -A trust -U weir -E UTF8 -D "$pg_dir/data" >/dev/null)
    printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$pg_dir'" "$@" \
        >>"$pg_dir/data/postgresql.conf"
    test-pg-ctl start
}

postgres_stop() { [ ! -e "$pg_dir/data/postmaster.pid" ] || test-pg-ctl -m immediate stop; }

# Makes a database, and prints its URL.
postgres_database() {
    local name=test_$RANDOM$RANDOM
    "$pg_bin/createdb" -h "$pg_dir" -U weir "$name"
    echo "postgresql://weir@/$name?host=$pg_dir"
}
