#!/bin/bash
# A ledger tells the truth when runners, disks and servers fail around it.
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# shellcheck source=tests/scripts/ledger-lib.sh
. "$(dirname "$0")/ledger-lib.sh"

# ---- Signals and claims ----

both_a_signal_that_reaches_the_jobs_first_cuts_them_short() {
    new_ledger
    weir run --ledger "$ledger" -j4 --shell 'echo $$ >>pids; exec sleep {}' ::: 60 61 62 63 &
    eventually has_lines 4 pids
    # shellcheck disable=SC2046 # one word for each pid
    kill -TERM $(cat pids)
    eventually test ! -e "/proc/$(tail -n 1 pids)" # weir has seen that one end
    kill -TERM $!
    ends_with 143 $!
    same "$(count '.cut_short, .failed')" '4 0'
}

both_under_a_supervisor_a_job_that_catches_the_signal_is_cut_short_too() {
    new_ledger
    SLURM_JOB_ID=1 weir run --ledger "$ledger" --shell 'trap "exit 1" TERM; : {}; echo $$ >pid; while :; do sleep 0.01; done' ::: 1 &
    eventually test -s pid
    kill -TERM "$(cat pid)"
    eventually test ! -e "/proc/$(cat pid)"
    kill -TERM $!
    ends_with 143 $!
    same "$(count '.cut_short, .failed')" '1 0'
}

both_a_kill_cuts_short_only_the_jobs_that_ran() {
    new_ledger
    seq 5000 >list
    weir run --ledger "$ledger" -j2 -a list --shell 'echo {} >>started' &
    eventually has_lines 600 started
    kill -KILL $!
    ends_with 137 $!
    eventually count_is .running 0
    gives 0 run true ::: 'takes in what the dead runner knew'
    [ "$(count .cut_short)" -le 4 ]
    same "$(column 'select(.state == "pending")."1"' | tr '|' '\n' | grep -cxFf started)" 0
    same "$(column 'select(.state == "succeeded")."1"' | tr '|' '\n' | grep -cvxFf started)" 1
}

both_claims_follow_real_starts() {
    new_ledger
    seq 100 >list
    weir run --ledger "$ledger" -j64 --delay 300ms -a list --shell "$hold" >/dev/null &
    eventually has_lines 3 started
    local claimed
    claimed=$(count .running)
    [ "$claimed" -le $(($(wc -l <started) + 2)) ]
    kill -TERM $!
    ends_with 143 $!
}

both_a_poller_gives_up_its_slot() {
    new_ledger
    gives 0 timeout 60 weir run --ledger "$ledger" -j2 --again-on 75,50ms \
        --shell '[ {} != 20 ] || touch last; [ -e last ] || exit 75' ::: $(seq 20)
    same "$(count .succeeded)" 20
}

both_kills_from_outside_make_no_suspects() {
    new_ledger
    local job=(--resume -j8 --shell 'echo {} >>started; until [ -e go ]; do sleep 0.01; done' ::: {1..8}) round
    for round in 1 2 3; do
        weir run --ledger "$ledger" "${job[@]}" &
        eventually has_lines $((8 * round)) started # all at once
        if ((round < 3)); then kill -KILL $!; else touch go; fi
        ends_with $((round < 3 ? 137 : 0)) $!
    done
}

both_a_job_may_lock_what_it_likes() {
    new_ledger
    gives 0 run python3 -c 'import fcntl, sys; fcntl.lockf(open(sys.argv[1], "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)' ::: /dev/null
}

on_postgres_a_runner_stopped_while_loading_holds_nobody_up() {
    new_ledger
    seq 400000 >list
    weir run --ledger "$ledger" -j1 -a list --shell "$hold" >/dev/null &
    local round
    eventually test -e started
    for round in 1 2 3 4 5; do
        kill -STOP $!
        prints "$round" timeout 60 weir run --ledger "$ledger" echo ::: "$round"
        kill -CONT $!
        count .total
    done
    kill -TERM $!
    ends_with 143 $!
}

both_slow_commits_do_not_keep_a_runner_for_ever() {
    new_ledger
    gives 0 run true ::: 1
    if [ "$engine" = sqlite ]; then
        sql 'CREATE VIEW long AS WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 1000000) SELECT max(i) FROM n;
             CREATE TRIGGER slow AFTER UPDATE OF expires ON weir_runner BEGIN SELECT * FROM long; END'
    else
        sql 'CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM pg_sleep(0.21); RETURN NEW; END$$;
             CREATE TRIGGER slow BEFORE UPDATE OF expires ON weir_runner FOR EACH ROW EXECUTE FUNCTION slow()'
    fi
    gives 0 timeout 60 weir run --ledger "$ledger" --lease "$([ "$engine" = sqlite ] && echo 1s || echo 3s)" sleep ::: 0.3
}

both_a_rerun_takes_a_job_that_killed_its_runners() {
    new_ledger
    local job=(--shell '[ -e fixed ] || { kill -KILL $PPID; sleep 9; }; echo {}' ::: a)
    for _ in 1 2 3; do gives 137 run --resume "${job[@]}"; done
    eventually count_is .running 0
    touch fixed
    prints a run --rerun "${job[@]}"
}

# ---- Files and disks ----

sqlite_a_ledger_that_is_taken_away_ends_the_run() {
    new_ledger
    local how
    for how in 'rm ledger.db*' 'mv ledger.db moved.db'; do
        rm -f started go ledger.db*
        weir run --ledger "$ledger" -j1 --shell "$hold" ::: 1 2 3 >out 2>err &
        eventually test -e started
        eval "$how"
        touch go
        ends_with 2 $!
        said 'moved or removed'
        same "$(cat out)" ''
    done
}

can_mount() { unshare -rm true 2>/dev/null; }
with_small_disk() { mkdir -p disk && unshare -rm sh -c 'mount -t tmpfs -o size=1m none disk && exec "$@"' sh "$@"; }

sqlite_jobs_go_on_while_the_disk_is_full() {
    can_mount || return 0
    with_small_disk weir run --ledger disk/ledger.db -j2 --shell \
        'await() { until [ -e "$1" ]; do sleep 0.01; done; }
         if [ {} = 1 ]; then await started; cat /dev/zero >disk/filler; seq 50000
         else touch started; await go; rm disk/filler; fi' \
        ::: 1 2 >out 2>err &
    eventually grep -q 'disk is full' err
    touch go
    wait $!
    same "$(wc -l <out)" 50000
}

both_lost_output_is_a_failure_in_the_ledger_too() {
    can_mount || return 0
    new_ledger
    with_small_disk weir run --ledger "$ledger" --results disk head -c {} /dev/zero ::: 2000000 >/dev/null && false
    TMPDIR=disk with_small_disk weir run --ledger "$ledger" head -c {} /dev/zero ::: 90000000 >/dev/null && false
    same "$(count '.succeeded, .failed + .cut_short')" '0 2'
}

# ---- The server ----

on_postgres_a_reset_stops_the_old_runner() {
    new_ledger
    weir run --ledger "$ledger" -j1 --shell "$hold" ::: old older >stale 2>notes &
    local old=$!
    eventually test -e started
    sql 'DROP SCHEMA public CASCADE; CREATE SCHEMA public'
    weir run --ledger "$ledger" -j1 --shell 'touch waits; until [ -e later ]; do sleep 0.01; done; echo {}' ::: a b >fresh &
    eventually test -e waits
    touch go
    ends_with 2 $old
    grep 'reset' notes
    touch later
    wait $!
    same "$(cat stale started) $(column '.output | rtrimstr("\n")')" 'old a|b'
}

on_postgres_a_failover_that_loses_commits_is_noticed() {
    local primary=$PWD/primary standby=$PWD/standby
    # shellcheck disable=SC2086 # a command and its arguments
    control() { (cd / && $pg_as "$pg_bin/pg_ctl" -s -w -D "$1" -l "$1/log" -o "-k $1" "${@:2}"); }
    # shellcheck disable=SC2086
    clone() { mkdir -m 700 "$2" && chown --reference "$pg_dir" "$2" && $pg_as "$pg_bin/pg_basebackup" -N -c fast -h "$1" -U weir -D "$2" "${@:3}"; }
    trap 'control "$PWD/primary" -m immediate stop; control "$PWD/standby" -m immediate stop' EXIT
    clone "$pg_dir" "$primary"
    control "$primary" start
    clone "$primary" "$standby" -R 2>/dev/null
    rm "$standby"/.s.PGSQL.*.lock
    control "$standby" start
    ledger="host=$standby,$primary user=weir dbname=postgres" # the standby comes first, and is passed over
    local job=(-j1 --shell 'echo {} >>started; until [ -e go.{} ]; do sleep 0.01; done; echo {}' ::: 1 2 3 4 5)
    weir run --ledger "$ledger" "${job[@]}" >reported 2>notes &
    touch go.1
    eventually count_is .succeeded 1
    control "$standby" stop
    touch go.2 go.3
    eventually has_lines 4 started
    control "$primary" -m immediate stop
    control "$standby" start
    control "$standby" promote
    prints other run echo ::: other
    touch go.4 go.5
    ends_with 2 $!
    grep 'failover' notes
    same "$(xargs <started)" '1 2 3 4'
    same "$(column 'select(.state == "succeeded") | .output == ."1" + "\n"')" 'true|true'
    trap - EXIT
    control "$standby" -m immediate stop
}

on_postgres_an_outage_is_waited_out_or_named() {
    new_ledger
    weir run --ledger "$ledger" --lease 1h --shell "$hold" ::: patient >first 2>/dev/null &
    local patient=$!
    weir run --ledger "$ledger" --lease 1s --shell 'echo $$ >pid; exec sleep {}' ::: 60 2>/dev/null &
    local hasty=$!
    eventually test -s pid -a -s started
    test-pg-ctl -m immediate stop
    weir run --ledger "$ledger" echo ::: late >second 2>notes &
    { eventually test -s notes && eventually is_gone "$(cat pid)"; } || touch broken
    test-pg-ctl start
    touch go
    wait $patient
    wait $!
    ends_with 1 $hasty
    [ ! -e broken ]
    same "$(cat first second | xargs)" 'patient late'
    column .cause | grep 'out of reach'
}

on_postgres_a_full_server_is_waited_for_and_a_wrong_name_is_not() {
    new_ledger
    refuses 'does not exist' timeout 20 weir run --ledger "${ledger/weir@/nobody@}" true ::: 1
    refuses 'does not exist' timeout 20 weir run --ledger "${ledger/test_/none_}" true ::: 1
    sql "CREATE ROLE crowded LOGIN CONNECTION LIMIT 0; GRANT ALL ON SCHEMA public TO crowded"
    weir run --ledger "${ledger/weir@/crowded@}" echo ::: served >out 2>err &
    eventually grep -q 'too many connections' err
    sql 'ALTER ROLE crowded CONNECTION LIMIT -1'
    wait $!
    same "$(cat out)" served
}

on_postgres_the_ledger_is_in_the_current_schema() {
    new_ledger
    prints a run echo ::: a
    sql 'CREATE SCHEMA second'
    PGOPTIONS='-c search_path=second,public' prints a run echo ::: a
    same "$(sql 'SELECT count(*) FROM second.weir_job UNION ALL SELECT count(*) FROM public.weir_job' | xargs)" '1 1'
    prints '' weir run --ledger "host=$pg_dir user=weir dbname=$(sql 'SELECT current_database()')" echo ::: a
    same "$(echo *)" 'err out'
}

on_postgres_a_bad_url_is_explained() {
    refuses 'invalid URI query parameter: "hots"' weir status 'postgresql://me:hunter2@/db?hots=x'
    cp err all
    refuses 'postgresql://' weir status postgres:/me:hunter2@x
    same "$(cat all err | grep -c hunter2)" 0
    # A socket that nobody answers on.
    python3 -c 'import os, socket, sys; s = socket.socket(socket.AF_UNIX); s.bind(".s.PGSQL.5432"); s.listen(); s.set_inheritable(True); os.execvp(sys.argv[1], sys.argv[1:])' \
        env PGCONNECT_TIMEOUT=2 timeout 8 weir status "postgresql:///db?host=$PWD" 2>err && false
    said 'timeout expired'
}

on_postgres_a_pooler_works_and_keeps_no_settings() {
    new_ledger
    local name direct=$ledger
    name=$(sql 'SELECT current_database()')
    mkdir pooler
    chown --reference "$pg_dir" pooler
    printf '%s\n' '[databases]' "$name = host=$pg_dir user=weir" '[pgbouncer]' 'pool_mode = transaction' \
        'default_pool_size = 1' 'auth_type = any' 'listen_port = 5432' "unix_socket_dir = $PWD/pooler" >pooler.ini
    $pg_as /usr/sbin/pgbouncer -q pooler.ini &
    local pooler=$!
    # shellcheck disable=SC2064 # the pid is known now
    trap "kill $pooler" EXIT
    ledger=${direct/$pg_dir/$PWD/pooler}
    local settings="SELECT name, setting FROM pg_settings WHERE source <> 'default'
                    UNION ALL SELECT name, statement FROM pg_prepared_statements"
    eventually sql 'SELECT 1'
    sql "$settings" >before
    seq 200 >list
    run -a list echo >first &
    run -a list echo >second
    wait $!
    sort -n first second | cmp - list
    sql "$settings" | diff before -
}

# ---- All at once ----

# A job notes its start, and then its end. After a kill it may run again, with --resume and only
# then, and only if the ledger did not have it as succeeded.
both_kills_edits_moves_and_restarts_at_random() {
    local rounds=24 round project=$PWD/project.0 flags=() pids pid values=40
    ! instrumented || rounds=6
    [ -z "${WEIR_TEST_LONG-}" ] || rounds=200
    RANDOM=${WEIR_TEST_SEED:-1}
    mkdir "$project"
    cd "$project"
    new_ledger
    [ "$engine" != sqlite ] || ledger=ledger.db
    local job=(-j3 --json --table table --shell 'echo {value} >>started; sleep 0.01; echo {value} >>ended; echo {value}')
    none() { same "$(sed "s/$/ $1, in round $round/")" ''; }
    in_state() { weir results --state "$1" --columns value "$ledger" | sed 1d | sort; }
    printf '%s\n' value 1 >table
    run "${job[@]}"
    for ((round = 1; round <= rounds; round++)); do
        values=$((values + RANDOM % 40))
        seq $values | awk -v seed="$RANDOM" 'BEGIN { srand(seed) } rand() > 0.1 { print rand() "," $1 }' | sort | sed '1i note,value' >table
        flags=()
        [ "$engine" = sqlite ] || flags=(--same-jobs) # a database does not move with the project
        if ((RANDOM % 3 == 0)); then
            mv "$project" "${project%.*}.$round"
            project=${project%.*}.$round
            cd "$project"
        fi
        local final=succeeded,cut-short
        if ((RANDOM % 2)); then flags+=(--resume) final=succeeded; fi
        in_state $final >settled
        : >started
        pids=()
        for _ in 1 2; do
            weir run --ledger "$ledger" "${flags[@]}" "${job[@]}" >>reported 2>>notes &
            pids+=($!)
        done
        sleep "0.$((RANDOM % 2))$((RANDOM % 10))"
        if [ "$engine" = postgres ] && ((RANDOM % 4 == 0)); then test-pg-ctl -m immediate restart; fi
        kill -KILL "${pids[0]}" || true
        ((RANDOM % 2)) || kill -TERM "${pids[1]}" || true
        for pid in "${pids[@]}"; do wait "$pid" || [ $? != 2 ] || complain "$(cat notes)"; done
        eventually count_is .running 0
        sort started | comm -12 - settled | none 'ran again unasked'
        [ $final = succeeded ] || sort started | uniq -d | none 'ran twice'
        in_state succeeded | comm -23 - <(sort -u ended) | none 'succeeded without ending'
        sort started | comm -12 - <(in_state pending) | none 'started, and is pending'
    done
    seq $values | sed '1i value' >table
    run --same-jobs --resume-failed "${job[@]}" >>reported
    same "$(column '.output == .value + "\n"' | tr '|' '\n' | uniq -c | xargs)" "$values true"
    jq -r 'select(.state == "succeeded").stdout' reported | grep . | sort | uniq -d | none 'succeeded twice'
}

run_on_each_database
