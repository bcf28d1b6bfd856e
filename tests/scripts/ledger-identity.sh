#!/bin/bash
# Which jobs a ledger takes for the same: through edits, moves, batches and a migration.
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# shellcheck source=tests/scripts/ledger-lib.sh
. "$(dirname "$0")/ledger-lib.sh"
# shellcheck source=tests/format-1/jobs.sh
. "$source/tests/format-1/jobs.sh"

both_another_directory_is_asked_about() {
    new_ledger
    mkdir one two three
    (cd one && run touch ::: made)
    cd two
    refuses 'add --same-jobs' run touch ::: made
    said /one
    gives 0 run --new-jobs touch ::: made
    rm made
    gives 0 run touch ::: made # the answer is remembered
    cd ../three
    gives 0 run --same-jobs touch ::: made
    gives 0 run touch ::: made
    cd ..
    same "$(echo ./*/made) $(count .succeeded)" './one/made 2'
}

sqlite_a_project_moves_with_its_ledger() {
    mkdir -p old/work
    (cd old/work && prints a weir run --ledger ../ledger.db echo ::: a)
    mv old new
    cd new/work
    prints b weir run --ledger ../ledger.db echo ::: a b
}

both_only_the_values_in_use_make_a_job() {
    new_ledger
    printf '%s\n' lr,note 1,first 2,second >table
    prints '1|2' run -k --table table echo {lr}
    printf '%s\n' extra,note,LR x,edited,2 y,first,1 z,new,3 >table
    prints 3 run --table table echo {LR}
    prints '' run --table table --columns note echo {lr}
    same "$(count .total)" 3
}

both_named_columns_follow_the_table() {
    new_ledger
    printf '%s\n' lr,note 1,a 1,b >table
    prints '1|1' run --table table echo {lr}
    prints '' run --table table --columns note echo {lr}
    same "$(column .note)" 'a|b'
    printf '%s\n' lr,note 1,new 1,a 1,edited >table
    prints 1 run --table table --columns note echo {lr}
    prints '' run --table table echo {lr}
    same "$(column .note)" 'new|a|edited'
}

both_an_unused_column_goes_nowhere() {
    new_ledger
    printf '%s\n' user,password,team ann,hunter2,red >table
    gives 1 run --table table --columns team --tag --results saved --joblog log --shell 'echo {user}; env; false'
    {
        cat out err log
        find saved
        weir status "$ledger"
        weir results "$ledger"
        if [ "$engine" = sqlite ]; then cat "$ledger"; else sql 'SELECT * FROM weir_configs, weir_results'; fi
    } >seen
    same "$(grep -ac hunter2 seen)" 0
    same "$(column '.user, .team')" 'ann|red'
}

both_a_number_is_for_good() {
    new_ledger
    gives 0 run true ::: another command
    gives 0 run --shell 'echo {} >out.{#}' ::: a b
    gives 0 run --shell 'echo {} >out.{#}' ::: z a b
    same "$(cat out.1 out.2 out.3 | xargs)" 'a b z'
}

both_a_value_runs_once_however_it_is_batched() {
    new_ledger
    prints 'a b|c d' run -k -n2 echo ::: a b c d
    prints z run -n2 echo ::: z a b c d
    prints 'y a' run -n3 echo ::: d y a c b a z
    prints x run echo ::: a b c d x y z
}

both_a_failed_batch_is_resumed_whole() {
    new_ledger
    local job=(-k -n2 sh -c 'echo "$@"; [ "$1" != c ] || [ -e fixed ]' sh)
    gives 1 run "${job[@]}" ::: a b c d
    touch fixed
    prints 'c d|z' run --resume-failed "${job[@]}" ::: z a b c d
}

both_a_value_has_the_state_of_its_latest_batch() {
    new_ledger
    local job=(-n2 sh -c 'echo "$@"; [ ! -e broken ]' sh)
    gives 0 run "${job[@]}" ::: a b
    prints '' run "${job[@]}" ::: a
    said 'nothing ran'
    touch broken
    gives 1 run --rerun "${job[@]}" ::: a
    rm broken
    prints a run --resume-failed "${job[@]}" ::: a
}

both_two_lists_at_once_do_not_share_a_value() {
    new_ledger
    local job=(--resume-failed -n2 sh -c '[ -e fixed ] && echo "$@" >>ran' sh)
    gives 1 run "${job[@]}" ::: a b
    touch fixed
    mkfifo input
    run "${job[@]}" <input 2>err &
    exec 3>input
    printf '%s\n' x y a >&3
    eventually test -s ran
    run "${job[@]}" ::: a b 3>&-
    exec 3>&-
    ends_with 2 $!
    said "has just put 'a'"
    same "$(paste -sd'|' ran)" 'x y|a b'
}

both_a_run_without_batches_gives_way_to_one_with_them() {
    new_ledger
    mkfifo input
    weir run --ledger "$ledger" echo <input >first 2>notes &
    exec 3>input
    echo x >&3
    eventually test -s first
    prints 'a b' run -n2 echo ::: x a b 3>&-
    echo a >&3
    exec 3>&-
    ends_with 2 $!
    grep 'into batches' notes
    prints '' run echo ::: x a b
    same "$(cat first)" x
}

both_a_clock_that_was_put_back_hides_no_job() {
    new_ledger
    gives 1 run test -e ::: a
    sql 'UPDATE weir_state SET ended = ended + 3600000000'
    touch a
    gives 0 run --resume-failed test -e ::: a
    sql 'UPDATE weir_state SET ended = ended + 3600000000'
    rm a
    gives 1 run --rerun test -e ::: a
}

both_it_says_when_nothing_ran_and_reruns_on_request() {
    new_ledger
    echo old >version
    prints 'old a|old b' run -k --shell 'echo "$(cat version)" {}' ::: a b
    echo new >version
    prints '' run --shell 'echo "$(cat version)" {}' ::: a b
    grep -E 'nothing ran.* on 20[0-9-]{8} [0-9:]{5}.*--rerun' err
    prints 'new b' run --rerun --shell 'echo "$(cat version)" {}' ::: b
    same "$(column '.output | rtrimstr("\n")')" 'old a|new b'
}

both_a_dry_run_lists_what_would_run() {
    new_ledger
    prints 'test -e a' run --dry-run test -e ::: a
    [ ! -e "$ledger" ]
    touch a
    gives 1 run test -e ::: a b
    prints 'test -e c' run --dry-run test -e ::: a b c
    prints 'test -e b|test -e c' run --dry-run --resume-failed test -e ::: a b c
    prints 'test -e a|test -e b' run --dry-run --rerun test -e ::: a b
    same "$(count '.total, .succeeded, .failed')" '2 1 1'
}

# ---- Format 1 ----

old_ledger() {
    new_ledger
    if [ "$engine" = sqlite ]; then
        sqlite3 "$ledger" <"$source/tests/format-1/sqlite.sql" >/dev/null
    else
        psql -Xq -v ON_ERROR_STOP=1 -f "$source/tests/format-1/postgres.sql" "$ledger" >/dev/null
    fi
}
format() { sql 'SELECT version FROM weir_format'; }
stored() { weir results --json "$ledger" | jq -c '[.key, .state, .output]'; }

both_format_1_is_read_unchanged() {
    old_ledger
    local before
    before=$([ "$engine" != sqlite ] || cksum "$ledger")
    same "$(count '.succeeded, .failed')" '18 6'
    same "$(stored | wc -l) $(format)" '24 1'
    same "$([ "$engine" != sqlite ] || cksum "$ledger")" "$before"
}

both_format_1_keeps_its_results_and_keys() {
    old_ledger
    stored >before
    note=edited format_1_jobs >ran || true
    same "$(format) $(cat ran)" '2 '
    stored | cmp - before
    touch ready
    format_1_jobs --resume-failed >ran
    same "$(cut -d' ' -f1 ran | sort)" "$(jq -r 'select(.[1] == "failed")[0]' before | sort)"
    same "$(count '.succeeded, .total')" '24 24'
}

sqlite_format_1_still_opens() {
    new_ledger
    sqlite3 "$ledger" <"$source/tests/format-1/small.sql"
    gives 1 run --shell 'echo {}; test {} != b' ::: a b a c
    same "$(cat out) $(count '.succeeded, .failed')" 'c 3 1'
}

both_a_migration_refuses_under_an_old_runner() {
    old_ledger
    sql "INSERT INTO weir_runner VALUES (99, 'elsewhere', 'node2', 7, 1, 9000000000000000000)"
    refuses 'still at work' run true ::: a
    same "$(format)" 1
    sql 'UPDATE weir_runner SET expires = 1 WHERE id = 99'
    prints a run echo ::: a
}

# Each round has a ledger in format 1 again, and gives the migration a little longer.
both_a_migration_survives_sigkill() {
    local delay step=150
    ! instrumented || step=2500
    for ((delay = 0; ; delay += step + delay / 4)); do
        rm -f ledger.db*
        old_ledger
        stored >before
        timeout -s KILL "$((delay / 100000)).$(printf %05d $((delay % 100000)))1" \
            weir run --ledger "$ledger" sh -c 'echo "$WEIR_JOB_KEY" {#}; echo >>started; case "$*" in *late*) test -e ready ;; esac' \
            repeats {} ::: a b a a && break
        stored | cmp - before
        format_1_jobs >ran 2>/dev/null || true
        [ ! -e started ]
    done
    stored | cmp - before
}

run_on_each_database
