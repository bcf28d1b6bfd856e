#!/bin/bash
# weir run: signals, readers that stall or leave, and being killed.
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# shellcheck disable=SC2094 # cmp only reads
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"

test_a_reader_that_leaves_stops_the_jobs() {
    local mode status
    for mode in --group --line-buffer -u; do
        rm -f pid
        status=0
        weir run -j2 "$mode" --shell 2>err < <(
            echo 'echo $$ >pid; exec sleep 60'
            yes 'until [ -s pid ]; do sleep 0.01; done; echo a' || true
        ) | head -n 1 >out || status=$?
        same "$status $(cat out err)" '141 a'
        is_gone "$(cat pid)"
    done
}

test_sigterm_stops_the_jobs_and_is_raised_again() {
    mkfifo input
    weir run -j1 --shell <input >out 2>err &
    local runner=$! status=0
    exec 3>input
    printf '%s\n' 'echo early; sleep 60 & echo $! >pid; wait' 'touch ran' >&3
    eventually test -s pid
    kill -TERM $runner
    wait $runner || status=$?
    same "$status $(cat out)" '143 early'
    is_gone "$(cat pid)"
    [ ! -e ran ]
}

test_a_stuck_summary_can_be_interrupted() {
    mkfifo full
    exec 3<>full
    dd if=/dev/zero of=full oflag=nonblock 2>/dev/null || true
    weir run --joblog log true ::: a b :::+ 1 2>full 3>&- &
    local runner=$! status=0
    # shellcheck disable=SC2317 # called by eventually
    ends() { is_gone "$runner" || ! kill -TERM "$runner"; }
    eventually has_lines 2 log
    eventually ends
    wait $runner || status=$?
    same $status 143
}

test_an_ignored_sigchld_loses_no_status() {
    gives 1 env --ignore-signal=CHLD weir run --shell ::: true 'exit 4'
    said '1 of 2 jobs failed: exit 4'
}

# Fills a pipe that nobody reads, as descriptor 3.
block_fifo() {
    mkfifo "$1"
    exec 3<>"$1"
    dd if=/dev/zero of="$1" oflag=nonblock 2>/dev/null || true
}

test_a_slow_reader_times_no_job_out() {
    # Each job has ended before the reader takes a byte.
    weir run -j8 --timeout 60 --retries 2 --joblog log --shell 'sleep 0.0{}; head -c 300000 /dev/zero' ::: 1 2 3 4 5 6 7 8 |
        (eventually has_lines 9 log && wc -c >out)
    same "$(cat out)" 2400000
    ! instrumented || return 0
    # Too much to keep, so the job is stalled, for longer than its timeout.
    local mode
    for mode in --line-buffer -u; do
        rm -f pid
        weir run "$mode" --timeout 2 --shell 'echo $$ >pid; yes {} | head -c 100000000' ::: "$(printf %999s x)" |
            (eventually test -s pid && eventually grep -q '^State:.T' "/proc/$(cat pid)/status" && sleep 2.1 && wc -c >out)
        same "$(cat out)" 100000000
    done
}

spooled() { stat -Lc '%b %B' "/proc/$1"/fd/* 2>/dev/null | awk '{sum += $1 * $2} END {print int(sum / 2^20)}'; }
has_spooled() { [ "$(spooled "$1")" -ge "$2" ]; }

test_waiting_output_takes_bounded_disk() {
    ! instrumented || return 0
    local mode runner
    for mode in --group -k --line-buffer --again-on=75,50ms; do
        rm -f pipe
        mkfifo pipe
        [[ $mode != --again* ]] || local ask='! mkdir {} 2>/dev/null || exit 75; '
        weir run -j2 "$mode" --shell "${ask-}"'yes "$(printf %999s {})" | head -c 10000000' < <(seq 40) >pipe &
        runner=$!
        exec 3<pipe
        eventually has_spooled $runner 55
        sleep 0.5 # the test is that nothing more comes
        [ "$(spooled $runner)" -lt 130 ]
        same "$(wc -c <&3)" 400000000
        wait $runner
    done
}

test_a_stopped_reader_holds_up_no_signal() {
    block_fifo pipe
    weir run -j2 --shell <<<$'echo more\ntrap "touch asked; exit" TERM; touch up; sleep 60 & wait' >pipe 2>err 3>&- &
    local runner=$! status=0
    eventually test -e up
    kill -TERM $runner
    wait $runner || status=$?
    same $status 143
    [ -e asked ]
    said 'nothing is reading the output'
}

readonly saver='trap "touch asked; until [ -e go ]; do sleep 0.01; done; touch saved; exit" TERM; touch up; sleep 60 & wait'

test_a_signal_gives_the_jobs_as_long_as_they_need() {
    weir run --shell ::: "$saver" &
    local runner=$! status=0
    eventually test -e up
    kill -TERM $runner
    eventually test -e asked
    sleep 2.5 # the test is that the grace of a timeout passes
    touch go
    wait $runner || status=$?
    same $status 143
    [ -e saved ]
}

test_a_second_signal_or_the_grace_ends_the_wait() {
    local grace runner status
    for grace in '' 50ms; do
        rm -f up asked
        weir run ${grace:+--grace $grace} --shell ::: "$saver" &
        runner=$! status=0
        eventually test -e up
        kill -TERM $runner
        while [ -z "$grace" ] && sleep 0.2 && kill -TERM $runner 2>/dev/null; do :; done
        wait $runner || status=$?
        same $status 143
    done
    [ ! -e saved ]
    rm -f asked
    (eventually test -e asked && sleep 2.5 && touch go) &
    gives 1 weir run --timeout 1 --grace 1h --shell ::: "$saver"
    [ -e saved ]
}

# Every process that has this test's directory as its own, but for the test itself.
survivors() {
    local here=$PWD/jobs
    find /proc -mindepth 2 -maxdepth 2 -name cwd -lname "$here" 2>/dev/null | cut -d/ -f3 || true
}
none_survives() { [ -z "$(survivors)" ]; }

test_no_process_survives_sigkill_at_a_random_moment() {
    local kills=200 round runner scripts=('exec sleep 600' 'timeout 600 sleep 600; :' 'setsid -f sleep 600; sleep 600'
        'trap "" TERM HUP; env -i setsid sleep 600 & wait' 'exec env -i timeout 600 sleep 600')
    ! instrumented || kills=10
    RANDOM=${WEIR_TEST_SEED:-1}
    mkdir jobs
    for ((round = 0; round < kills; round++)); do
        # As a shell with job control would, half of the rounds kill its whole group.
        (cd jobs && exec setsid weir run -j400 --shell "${scripts[round % 5]} # {}"$'\n: {}' < <(cd / && seq 400)) &
        runner=$!
        sleep "0.0$((RANDOM % 6))$((RANDOM % 10))"
        if ((round % 2)); then kill -KILL -- -$runner; else kill -KILL $runner; fi
        wait $runner || true
        eventually none_survives
    done 2>/dev/null
}

test_a_job_that_succeeded_keeps_its_daemons() {
    mkdir jobs
    (cd jobs && exec weir run -j3 --joblog ../log --shell ::: \
        'setsid -f sleep 600; env -i setsid -f sleep 600; env -i timeout 600 sh -c "touch up; sleep 600" >log 2>&1; :' \
        'until [ -e up ]; do sleep 0.01; done; env -i setsid -f sh -c "echo \$\$ >piped; exec sleep 600"' \
        'setsid -f sh -c "echo \$\$ >marked; exec sleep 600"' \
        'env -i setsid -f sh -c "echo \$\$ >bare; exec sleep 600" >/dev/null 2>&1') &
    eventually has_lines 3 log
    eventually test -s jobs/piped -a -s jobs/marked -a -s jobs/bare
    sleep 0.1 # older than any job that could be in mid-spawn
    kill -KILL $!
    # shellcheck disable=SC2317 # called by eventually
    only_daemons() { [ "$(survivors | sort)" = "$(sort jobs/marked jobs/bare jobs/piped)" ]; }
    eventually only_daemons
    kill "$(cat jobs/marked)" "$(cat jobs/bare)" "$(cat jobs/piped)"
}

test_as_process_1_it_reaps_orphans() {
    ! instrumented && unshare -rpf --mount-proc true 2>/dev/null || return 0
    gives 0 timeout 60 unshare -rpf --kill-child --mount-proc weir run -j1 --shell < <(
        yes '(true &); (true &)' | head -n 20 || true
        echo 'while grep -qs "^State:.Z" /proc/[0-9]*/status; do sleep 0.01; done; echo $PPID'
    )
    same "$(cat out)" 1
}

run_tests test_
conclude
