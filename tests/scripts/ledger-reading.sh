#!/bin/bash
# What a ledger tells its readers, and what they leave behind.
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# shellcheck source=tests/scripts/ledger-lib.sh
. "$(dirname "$0")/ledger-lib.sh"

# in_terminal ROWS COLUMNS COMMAND
in_terminal() { script -qec "stty rows $1 cols $2; $3" /dev/null | tr -d '\r'; }

both_a_failure_says_why() {
    new_ledger
    gives 1 run --shell 'seq 5000 >&2; echo "no room for" {} >&2; exit 3' ::: x
    same "$(grep -cxE '[0-9]+' err)" 5000
    weir status "$ledger" | grep -A9 'exit 3' | grep 'no room for x'
    same "$(column '.stderr | length > 4000 and length <= 4096')" true
    sql 'SELECT stderr FROM weir_results' | grep 'no room for x'
}

both_cpu_and_memory_are_stored() {
    new_ledger
    gives 0 run python3 -c $'import sys, time\nheld = b"x" * int(sys.argv[1])\nwhile time.process_time() < 0.2: pass' ::: 90000000
    same "$(column '.cpu_seconds >= 0.19, .peak_bytes > 90000000')" 'true|true'
    same "$(sql 'SELECT count(*) FROM weir_results WHERE cpu_seconds >= 0.19 AND peak_bytes > 90000000')" 1
}

some_results() {
    new_ledger
    gives 1 run --shell 'echo "{\"eval\": {\"loss\": "{}"}}"; [ {} != 2.5 ]' ::: 10 9 2.5 1e-3
}

both_results_are_chosen_and_sorted() {
    some_results
    prints 'eval.loss,state|2.5,failed' weir results --state failed --columns eval.loss,state "$ledger"
    prints 'eval.loss|1e-3|2.5|9|10' weir results --columns eval.loss --sort eval.loss "$ledger"
    prints '1|10|9|1e-3' weir results --state succeeded --columns 1 --sort -eval.loss "$ledger"
    same "$(column .eval.loss)" '10|9|2.5|0.001'
    refuses 'the columns are: 1, eval.loss' weir results --sort loss "$ledger"
    refuses "not 'done'" weir results --state 'done' "$ledger"
}

sqlite_a_terminal_gets_a_table() {
    some_results
    in_terminal 24 80 "weir results --columns 1,state $ledger" >table
    same "$(head -n 3 table)" $'1     state\n10    succeeded\n9     succeeded'
    in_terminal 24 50 "weir results $ledger" >table
    [ "$(wc -L <table)" -le 50 ]
    in_terminal 24 80 "weir results --csv --columns 1,state $ledger" | grep -x 10,succeeded
}

both_numbers_stay_as_written() {
    new_ledger
    gives 0 run echo ::: '{"loss": NaN, "acc": 0.50, "top": -Infinity}' '{"seed": 18446744073709551557, "n": 9007199254740993}'
    prints 'loss,acc,top,seed,n|NaN,0.50,-Infinity,,|,,,18446744073709551557,9007199254740993' \
        weir results --columns loss,acc,top,seed,n "$ledger"
    weir results --json "$ledger" | grep '"seed":18446744073709551557,"n":9007199254740993'
}

both_the_views_are_always_text() {
    new_ledger
    gives 0 run --shell 'printf "a\377b\0c"; printf "\376" >&2; : {}' ::: $'\xfe'
    if [ "$engine" = sqlite ]; then
        python3 -c 'import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute("SELECT * FROM weir_results"))' "$ledger" >out
    else
        sql 'SELECT * FROM weir_results' | iconv -f UTF-8 -t UTF-8 >out
    fi
    grep succeeded out
}

both_watching_waits_for_the_ledger_and_fits_the_window() {
    new_ledger
    in_terminal 10 40 "echo \$\$ >watcher; exec weir status --watch '$ledger'" >/dev/null &
    eventually test -s watcher
    weir run --ledger "$ledger" -j30 --shell "$hold" ::: $(seq 30) >/dev/null &
    local runner=$!
    eventually has_lines 30 started
    script -qfec "stty rows 10 cols 40; weir status --watch '$ledger'" screen >/dev/null &
    eventually grep -q '30 running' screen
    is_gone "$(cat watcher)" && false
    touch go
    wait $runner
    wait
    python3 - <<'END'
frames = open("screen").read().split("Script done")[0].split("\033[H\033[J")[1:]
assert frames[0].startswith("30 jobs"), frames[0]
for frame in frames:
    lines = frame.strip("\n").splitlines()
    assert len(lines) < 10 and max(map(len, lines)) <= 40, frame
END
}

sqlite_the_file_alone_is_whole_after_the_last_runner() {
    new_ledger
    weir run --ledger "$ledger" -j1 --shell "$hold" ::: 1 2 >/dev/null &
    local runner=$!
    eventually test -e started
    weir status --watch --json "$ledger" >watched &
    eventually test -s watched
    cp "$ledger" early.db
    touch go
    wait $runner
    cp "$ledger" late.db
    wait $!
    prints '' weir run --ledger late.db --shell "$hold" ::: 1 2
    refuses 'copied or moved while in use' weir run --ledger early.db --shell "$hold" ::: 1 2
    same "$(xargs <started)" '1 2'
}

sqlite_a_reader_needs_no_room_and_leaves_nothing() {
    mkdir project
    gives 0 weir run --ledger project/ledger.db true ::: 1
    rm -f project/ledger.db-*
    local as=() ledger=project/ledger.db
    [ "$(id -u)" != 0 ] || as=(setpriv --bounding-set -dac_override)
    same "$(count .succeeded) $(column .state) $(ls project)" '1 succeeded ledger.db'
    instrumented || (ulimit -f 0 && weir status "$ledger") | grep '1 succeeded'
    chmod a-w project "$ledger"
    "${as[@]}" weir results "$ledger" | grep succeeded
    chmod u+w project
}

sqlite_colleagues_share_a_ledger() {
    [ "$(id -u)" = 0 ] && ! instrumented || return 0
    as() { (umask 002 && exec setpriv --reuid "$1" --regid 61000 --clear-groups env LD_LIBRARY_PATH="$PWD" ./weir "${@:2}"); }
    cp -P "$build"/.libs/{weir,libweir*.so*} .
    chgrp 61000 .
    chmod 2775 .
    as 61001 run --ledger ledger.db -j1 --shell "$hold" ::: 1 >first &
    eventually test -e started
    weir status ledger.db | grep '1 running'
    as 61002 status ledger.db | grep '1 running'
    prints b as 61002 run --ledger ledger.db echo ::: b
    touch go
    wait $!
    weir results ledger.db >/dev/null
    prints c as 61001 run --ledger ledger.db echo ::: b c
}

both_large_outputs_after_small_ones_take_little_memory() {
    ! instrumented || return 0
    new_ledger
    peak() { python3 -c 'import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)' "$@"; }
    { yes 1 | head -n 1500 || true; yes 1048576 | head -n 160 || true; } >list
    head -c 1048576 <(yes) >text
    [ "$(peak weir run --ledger "$ledger" -a list head -c {} text)" -lt 80 ]
    [ "$(peak weir results "$ledger")" -lt 80 ]
}

run_on_each_database
