#!/bin/bash
# Three runners and PostgreSQL, each in a network namespace of its own. Links are cut and healed and
# the server is restarted. No reported result may be lost, and none accepted twice. Needs root.
# shellcheck disable=SC2016 # scripts are meant literally
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/scripts/postgres.sh
. "$source/tests/scripts/postgres.sh"
[ "$(id -u)" = 0 ] && have_postgres || exit 77
hub=weir-$$-hub jobs=${JOBS:-3000}
remove_namespaces() { for name in hub 1 2 3; do ip netns delete "weir-$$-$name"; done; }
trap 'clean_up; remove_namespaces' EXIT

ip netns add "$hub"
for n in 1 2 3; do
    ip netns add "weir-$$-$n"
    ip -n "$hub" link add "to$n" type veth peer name eth0 netns "weir-$$-$n"
    ip -n "$hub" address add "10.77.$n.1/24" dev "to$n"
    ip -n "weir-$$-$n" address add "10.77.$n.2/24" dev eth0
    ip -n "$hub" link set "to$n" up
    ip -n "weir-$$-$n" link set eth0 up
done
pg_enter="ip netns exec $hub" postgres_start "listen_addresses = '*'"
echo 'host all all 10.77.0.0/16 trust' >>"$pg_dir/data/pg_hba.conf"
test-pg-ctl reload
ledger="postgresql://weir@/postgres?host=$pg_dir"
exec 3>&1

# With a host name of its own, a runner is judged by its lease. Each run of a job prints its own pid,
# and holds a lock while it lives.
runner() {
    ip netns exec "weir-$$-$1" unshare -u sh -c 'echo "$0" >/proc/sys/kernel/hostname; exec "$@"' "node$1" \
        weir run --ledger "postgresql://weir@10.77.$1.1/postgres" --lease 3s --resume -j4 -a list --shell \
        'exec 9>locks/{}; flock -n 9 || echo {} >>twice; echo {} >>started
         if [ $(({#} % 100)) = 0 ]; then sleep 3; else sleep 0.1; fi; echo {} $$' >>reported 2>>notes
}

test_cuts_and_restarts() {
    seq "$jobs" >list
    mkdir locks
    RANDOM=${WEIR_TEST_SEED:-1}
    local pids=() n cuts=0 restarts=0 pid
    for n in 1 2 3; do
        runner $n &
        pids+=($!)
    done
    eventually has_lines 50 reported
    while ! has_lines $((jobs * 9 / 10)) reported && [ $cuts -lt 60 ]; do
        n=$((RANDOM % 3 + 1)) cuts=$((cuts + 1))
        ip -n "$hub" route add blackhole "10.77.$n.2/32" # silence, and not a refusal
        sleep $((RANDOM % 2 ? 1 : 6))
        ip -n "$hub" route delete blackhole "10.77.$n.2/32"
        sleep 1
        if ((cuts % 4 == 0)); then
            test-pg-ctl -m immediate restart
            restarts=$((restarts + 1))
        fi
    done
    for pid in "${pids[@]}"; do wait "$pid" || [ $? = 1 ]; done
    runner 1 || [ $? = 1 ]

    psql -XAtc "SELECT output FROM weir_results WHERE state = 'succeeded'" "$ledger" | grep . | sort >stored
    sort reported | diff - stored
    same "$(cut -d' ' -f1 stored | uniq -d)" ''
    [ ! -e twice ]
    same "$(weir status --json "$ledger" | jq '.succeeded + .failed')" "$jobs"
    echo "$jobs jobs, $cuts cuts, $restarts restarts: $(wc -l <started) starts, $(wc -l <stored) results" \
        "reported and stored, $(grep -c 'does not count' notes) runs refused" >&3
}

run_tests test_
conclude
