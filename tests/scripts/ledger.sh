#!/bin/bash
# The ledger through the command: sharing a list, and each job once.
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# shellcheck source=tests/scripts/ledger-lib.sh
. "$(dirname "$0")/ledger-lib.sh"

# Stores that many $hold jobs, which are in the file `list`, and leaves them all pending.
load_pending() {
    seq "$1" >list
    weir run --ledger "$ledger" -j1 -a list --shell "$hold" 2>/dev/null &
    eventually test -e started
    eventually count_is '.pending + .running' "$1"
    kill -TERM $!
    wait $! || true
    sql 'UPDATE weir_state SET state = 0'
    touch go
}

both_32_runners_start_together() {
    new_ledger
    local pids=() pid
    seq 300 >list
    for _ in $(seq 32); do
        run -a list --shell 'echo {} >>started' 2>>errors &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    sort -n started | cmp - list
    same "$(sql 'SELECT count(*), max(runs) FROM weir_status')" '300|1'
    same "$(sed '/of this list/d' errors)" ''
}

both_identity_is_content() {
    new_ledger
    prints 'a|b|a' run -k echo ::: a b a
    prints '' run echo ::: a b a
    said '3 succeeded'
    prints 'new|a' run -k --resume echo ::: new a b a a
    prints 'x a' run echo x ::: a
    prints $'\xff' run echo ::: $'\xff'
    run --shell ': {}; echo $WEIR_JOB_KEY' ::: k >key
    same "$(sql "SELECT config FROM weir_configs WHERE key = '$(cat key)'")" '{"1":"k"}'
}

both_a_runner_runs_only_its_own_list() {
    new_ledger
    gives 1 run -j1 --halt soon,fail=1 --shell ::: false 'touch theirs' 'echo mine'
    sql "UPDATE weir_job SET config = '{\"1\":\"touch planted\"}', command = 'touch planted'"
    prints mine run --resume-failed --shell ::: 'echo mine'
    [ ! -e theirs ]
    [ ! -e planted ]
    same "$(count '.pending, .failed, .succeeded')" '1 1 1'
}

both_failures_run_again_only_when_asked() {
    new_ledger
    local job=(--shell 'echo {} >>started; test -e {}' ::: . fixed)
    gives 1 run "${job[@]}"
    said 'repeat the command with --resume-failed'
    gives 1 run --resume "${job[@]}"
    gives 1 run --resume-failed "${job[@]}"
    weir status "$ledger" | grep -E 'exit 1: .* 1=fixed'
    touch fixed
    gives 0 run --resume-failed "${job[@]}"
    same "$(sort started | xargs)" '. fixed fixed fixed'
}

both_an_interrupt_hands_back_what_has_not_started() {
    new_ledger
    weir run --ledger "$ledger" -j2 --shell "$hold" ::: 1 2 3 4 5 2>err &
    eventually has_lines 2 started
    same "$(sql "SELECT count(*) FROM weir_status WHERE state = 'running' AND pid = $!")" 2
    weir status "$ledger" | grep -E "pid $!, for [0-9]+s"
    kill -TERM $!
    local status=0
    wait $! || status=$?
    same $status 143
    said 'with --resume'
    same "$(count '.pending, .cut_short, .runners')" '3 2 0'
    touch go
    gives 1 run -k --shell "$hold" ::: 1 2 3 4 5
    same "$(xargs <out)" '3 4 5'
    prints '1|2' run -k --resume --shell "$hold" ::: 1 2 3 4 5
}

both_resume_takes_over_from_a_runner_that_dies_meanwhile() {
    new_ledger
    weir run --ledger "$ledger" -j1 --shell "$hold" ::: 1 2 &
    local victim=$!
    eventually has_lines 1 started
    weir run --ledger "$ledger" --resume -j1 --shell "$hold" ::: 1 2 >out &
    eventually has_lines 2 started
    kill -KILL $victim
    eventually count_is '.cut_short' 1
    touch go
    wait $!
    same "$(xargs <out)" '2 1'
}

both_a_stopped_owner_keeps_its_claims() {
    new_ledger
    weir run --ledger "$ledger" --lease 3s --shell "$hold" ::: 1 >first &
    eventually has_lines 1 started
    # Stopped in a commit, it would hold up the others until it was continued.
    until kill -STOP $! && eventually grep -q '^State:.T' /proc/$!/status && flock -n "$PWD/ledger.db-lock" true; do
        kill -CONT $!
    done
    eventually lease_is_over
    prints '' run --resume --shell "$hold" ::: 1
    kill -CONT $!
    touch go
    wait $!
    same "$(cat started first | xargs)" '1 1'
}
lease_is_over() { [ "$(sql 'SELECT max(expires) FROM weir_runner')" -lt "${EPOCHREALTIME/./}" ]; }

both_a_stale_result_is_refused() {
    new_ledger
    local script='if mkdir first; then until [ -e go ]; do sleep 0.01; done; echo old; else echo {}; fi'
    weir run --ledger "$ledger" --lease 1h --shell "$script" ::: new >stale 2>notes &
    eventually test -d first
    # To the others it now looks like a runner on another machine whose lease has run out.
    sql "UPDATE weir_runner SET place = 'elsewhere', expires = 1"
    prints new run --resume --shell "$script" ::: new
    touch go
    wait $!
    grep 'does not count' notes
    same "$(cat stale)$(sql 'SELECT output FROM weir_results')" new
}

both_a_job_that_kills_its_runner_fails_after_three_crashes() {
    new_ledger
    local job=(--resume -j3 --shell 'echo {} >>started; [ {} != 2 ] || kill -KILL $PPID; sleep 0.05' ::: 1 2 3 4 5 6)
    for _ in 1 2 3; do gives 137 run "${job[@]}"; done
    gives 1 run "${job[@]}"
    same "$(count '.succeeded, .failed, .failed_jobs[0].cause')" '5 1 its runner died three times'
    same "$(grep -c 2 started)" 3
}

# Each job holds a lock while it lives, so a second live run shows.
both_sigkill_at_random_moments() {
    new_ledger
    local kills=200 status round one two
    ! instrumented || kills=20
    RANDOM=${WEIR_TEST_SEED:-1}
    seq $((kills * 12)) >list
    mkdir locks
    local job=(-a list -j3 --shell 'exec 9>locks/{}; flock -n 9 || echo {} >>twice; echo {} >>started; sleep 0.004; echo {}')
    for ((round = 0; round < kills; round += 2)); do
        if ((round == kills / 2)); then
            same "$(sort started | uniq -d)" '' # nobody has asked yet
            job=(--resume "${job[@]}")
        fi
        weir run --ledger "$ledger" "${job[@]}" >>reported &
        one=$!
        weir run --ledger "$ledger" "${job[@]}" >>reported &
        two=$!
        eventually test -e started
        sleep "0.0$((RANDOM % 6))$((RANDOM % 10))"
        kill -KILL $one || true
        sleep "0.00$((RANDOM % 10))"
        kill -KILL $two || true
        wait $one $two || true
    done 2>/dev/null
    status=0
    run "${job[@]}" >>reported || status=$?
    [ "$status" -le 1 ]
    [ ! -e twice ]
    same "$(count '.pending, .running, .cut_short')" '0 0 0'
    same "$(sql "SELECT count(*) FROM weir_status WHERE state = 'failed' AND crashes <> 3")" 0
    same "$(sort reported | uniq -d)" ''
    sql "SELECT output FROM weir_results WHERE state = 'succeeded'" | grep . | sort >stored
    same "$(sort reported | comm -23 - stored)" ''
}

both_a_runner_hoards_nothing() {
    new_ledger
    # Quick jobs make it claim ahead, and then they turn slow.
    local script='[ {} -le 200 ] || { echo {} >>started; until [ -e go ]; do sleep 0.01; done; }'
    seq 300 >list
    weir run --ledger "$ledger" -j2 -a list --shell "$script" &
    eventually has_lines 2 started
    eventually count_is '.succeeded, .running, .pending' '200 2 98'
    touch go
    wait $!
    same "$(sort -u started | wc -l) $(sql 'SELECT max(runs) FROM weir_status')" '100 1'
}

sqlite_keeping_order_holds_claims_back() {
    new_ledger
    # Behind the first job, the others' values soon fill the window.
    { echo first && seq -f '%0100000g' 400; } >list
    weir run --ledger "$ledger" --lease 1s -k -j2 -a list --shell '[ {} != first ] || until [ -e go ]; do sleep 0.01; done' &
    eventually count_is '.running, .total, .succeeded > 20' '1 401 true'
    eventually has_run_for_a_while
    same "$(count '.pending > 100')" true
    touch go
    wait $!
    same "$(count .succeeded)" 401
}
has_run_for_a_while() { [ "$(sql 'SELECT expires - since FROM weir_runner')" -gt 2500000 ]; }

both_jobs_start_as_their_lines_arrive() {
    new_ledger
    local line
    coproc run echo
    local to=${COPROC[1]} pid=$COPROC_PID
    echo one >&"$to"
    read -r -t 60 line <&"${COPROC[0]}"
    same "$line $(count .succeeded)" 'one 1'
    weir status --watch --json "$ledger" >watched {to}>&- &
    eventually test -s watched
    exec {to}>&-
    wait "$pid"
    wait $!
    same "$(jq .runners watched | uniq | xargs)" '1 0'
}

both_results_make_a_safe_sheet() {
    new_ledger
    printf 'Name,Reply\n=1+1,"{""loss"": 0.1, ""state"": ""@x"", ""-c"": [1]}"\n-2.5,+x;y\n' >table
    gives 0 run --table table --columns name printf 'log\n%s\n' {reply}
    gives 0 weir results "$ledger"
    same "$(head -n 1 out)" "name,reply,loss,result.state,'-c,state,cause,exit_code,started,seconds,host,output,output_dropped,command,key,cpu_seconds,peak_bytes,stderr"
    grep -F "'=1+1,\"{\"\"loss" out | grep -F ",0.1,'@x,[1],succeeded,,0,"
    grep -F -- "-2.5,\"'+x;y\",,,,succeeded," out
    same "$(weir results --json "$ledger" | jq -c '[.name, .loss]' | xargs)" '[=1+1,0.1] [-2.5,null]'
}

both_long_output_keeps_its_end() {
    new_ledger
    same "$(run --shell 'head -c {} /dev/zero; printf "\377\n{\"n\": 1}\n"' ::: 3000000 | wc -c)" 3000011
    same "$(weir results --json "$ledger" | jq -c '[.n, .output_dropped]')" '[1,1951435]'
    same "$(sql 'SELECT output_dropped FROM weir_results WHERE output IS NOT NULL')" 1951435
}

both_a_newer_format_is_refused() {
    new_ledger
    gives 0 run true ::: 1
    sql 'UPDATE weir_format SET version = 3'
    refuses 'from a newer weir' run true ::: 2
    refuses 'from a newer weir' weir status "$ledger"
    same "$(sql 'SELECT count(*) FROM weir_job')" 1
}

# Passing over the gaps takes many renewals of so short a lease.
sqlite_a_list_with_many_gaps_ends() {
    new_ledger
    load_pending 20000
    sql 'UPDATE weir_state SET state = 2 WHERE id % 2 = 0 AND id < 20000'
    seq 2 2 20000 >list
    gives 0 timeout 60 weir run --ledger "$ledger" --lease 100ms -a list --shell "$hold"
    same "$(count .succeeded)" 10000
}

sqlite_other_files_are_left_alone() {
    untouched() {
        local before
        before=$(cksum "$1")
        refuses "$2" weir run --ledger "$1" true ::: 1
        same "$(cksum "$1")" "$before"
    }
    seq 1000 >text
    untouched text 'not a weir ledger'
    sqlite3 other.db 'CREATE TABLE t (x)'
    untouched other.db "another program's database"
    same "$(echo *)" 'err other.db out text'
    seq 2000 | weir run --ledger cut.db true
    truncate -s 50000 cut.db
    untouched cut.db 'damaged or truncated'
    refuses 'No such file' weir status missing.db
    refuses 'No such file' weir run --ledger missing/x.db true ::: 1
    refuses 'begins with postgresql://' weir status mysql://user:secret@host/db
    [ ! -e missing.db ]
    same "$(grep -c secret err)" 0
}

sqlite_a_read_only_file_is_named() {
    new_ledger
    gives 0 run true ::: 1
    chmod a-w "$ledger"
    local as=()
    [ "$(id -u)" != 0 ] || as=(setpriv --bounding-set -dac_override)
    refuses 'read-only' "${as[@]}" weir run --ledger "$ledger" touch ::: ran
    [ ! -e ran ]
}

sqlite_a_full_disk_is_named_and_loses_nothing() {
    new_ledger
    seq 60 >list
    local job=(-j1 -a list --shell 'echo {}; head -c 100000 /dev/zero | tr "\0" "\n"')
    if unshare -rm true 2>/dev/null; then
        mkdir disk
        gives 2 unshare -rm sh -c 'mount -t tmpfs -o size=1m none disk && "$@"; s=$?; cp disk/* .; exit $s' \
            sh weir run --ledger disk/ledger.db "${job[@]}"
        said 'the disk is full'
    else
        gives 2 bash -c 'ulimit -f 1000; "$@" | grep .; exit "$PIPESTATUS"' sh weir run --ledger ledger.db "${job[@]}"
        said 'ledger.db: '
    fi
    same "$(grep -c . out)" "$(count .succeeded)"
    gives 0 run --resume "${job[@]}"
    same "$(count .succeeded)" 60
}

sqlite_a_second_host_is_refused() {
    new_ledger
    weir run --ledger "$ledger" --shell "$hold" ::: 1 &
    eventually has_lines 1 started
    local elsewhere=(unshare -ru sh -c 'echo node2 >/proc/sys/kernel/hostname && exec "$@"' sh)
    if "${elsewhere[@]}" true 2>/dev/null; then
        refuses PostgreSQL "${elsewhere[@]}" weir run --ledger "$ledger" touch ::: ran
    else
        elsewhere=()
    fi
    touch go
    wait $!
    prints moved "${elsewhere[@]}" weir run --ledger "$ledger" echo ::: moved
    # Where locks do not cross machines, the lock file's text is all there is to go by.
    printf 'node3 boot' >"$ledger-lock"
    refuses '(node3)' weir status "$ledger"
    touch -d '1 minute ago' "$ledger-lock"
    same "$(count .succeeded)" 2
}

on_postgres_a_restart_loses_and_repeats_nothing() {
    new_ledger
    seq 600 >list
    local pids=() pid mark
    for _ in 1 2; do
        run -j2 -a list --shell 'echo {} >>started; until [ {} -lt "$(cat mark)" ]; do sleep 0.01; done 2>/dev/null; echo {}' >>reported &
        pids+=($!)
    done
    eventually count_is .runners 2
    for mark in 200 400 601; do
        echo $mark >mark
        eventually has_lines $((mark - 150)) started
        test-pg-ctl -m immediate restart
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    sort -n started | cmp - list
    sort -n reported | cmp - list
}

on_postgres_a_runner_that_cannot_renew_stops_its_jobs() {
    new_ledger
    weir run --ledger "$ledger" --lease 1s --shell 'trap "" TERM; echo $$ >pid; exec sleep {}' ::: 60 &
    eventually test -s pid
    test-pg-ctl -m immediate stop
    local status=0 code=0
    eventually is_gone "$(cat pid)" || status=1
    test-pg-ctl start
    wait $! || code=$?
    same "$status $code $(count .cut_short)" '0 1 1'
}

# Statistics taken while every job is in one state make the primary key look as good as the index.
on_postgres_resuming_reads_no_finished_rows() {
    new_ledger
    load_pending 20000
    sql 'VACUUM FULL ANALYZE weir_state'
    sql 'ALTER TABLE weir_state SET (autovacuum_enabled = off); UPDATE weir_state SET state = 2'
    local before
    before=$(rows_read_by_key)
    gives 0 run --resume-failed -a list --shell "$hold"
    [ $(($(rows_read_by_key) - before)) -lt 1000 ]
}
rows_read_by_key() {
    eventually is_alone # a connection publishes its statistics as it ends
    sql "SELECT idx_tup_read FROM pg_stat_user_indexes WHERE indexrelname = 'weir_state_pkey'"
}
is_alone() { [ "$(sql 'SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()')" = 1 ]; }

on_postgres_passwords_stay_out_of_sight() {
    new_ledger
    ledger=${ledger/weir@/weir:hunter2@}
    PGPASSWORD=hunter2 gives 1 run --shell 'env; exit {}' ::: 1
    weir results "$ledger" >>out
    "$pg_bin/pg_dump" "$ledger" >>out
    local url
    for url in 'postgresql://u:hunter2@/db?host=/nowhere' 'postgresql://u:x@hunter2@/db' \
        'postgresql://u:x/hunter2@/db' 'postgresql://u:hunter2%zz@/db' 'postgresql:///db?password=hunter2&bad=1'; do
        weir status "$url" 2>>err && false
    done
    same "$(cat out err | grep -c -e hunter2 -e 68756e74657232)" 0
    refuses 'no weir ledger' weir status "$(postgres_database)"
}

run_on_each_database
