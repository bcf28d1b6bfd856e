#!/bin/bash
# weir run, without a ledger or a terminal.
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# shellcheck disable=SC2094 # cmp only reads
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"

test_usage_errors() {
    refuses 'no command' weir run
    refuses 'must be run' weir walk
    refuses "not 'soon'" weir run --timeout soon true
    refuses '-j takes a number' weir run -j many true
    refuses '--halt takes' weir run --halt now,success=1 true
    refuses 'need --ledger' weir run --resume true
    refuses 'missing: No such file' weir run -a missing true
    refuses 'Is a directory' weir run -a . true
    refuses 'unrecognized option' weir run --frobnicate true
    refuses 'missing/log' weir run --joblog missing/log true ::: 1
    gives 0 weir run --help
    gives 0 weir --help
    weir --version | grep -E '^weir [0-9]'
}

test_failures_are_named_and_summed_up() {
    gives 1 weir run -k --shell <<<$'exit 3\ntrue\nkill -9 $$\nexit 3'
    said "job 1 failed (exit 3): /bin/sh -c 'exit 3'"
    said '3 of 4 jobs failed:'
    said 'exit 3 (2)'
    said 'killed by SIGKILL (1)'
    gives 2 weir run no-such-program ::: 1
    said 'could not start: No such file or directory'
    gives 1 weir run 'echo {} | wc' ::: 1
    said 'add --shell'
    gives 1 weir run --timeout 50ms sleep ::: 60
    said 'timed out'
}

test_jobs_run_together_in_their_slots() {
    mkdir arrived
    weir run -j3 --shell 'touch arrived/{%}; until [ "$(ls arrived | wc -l)" = 3 ]; do sleep 0.01; done' ::: 1 2 3 4 5
    same "$(echo arrived/*)" 'arrived/1 arrived/2 arrived/3'
    prints '' weir run -P1 --shell 'mkdir only && : {} && rmdir only' ::: 1 2 3 4 5 6
    prints '1|2' weir run -k -j0 -j+1 -j-1 -j200% echo ::: 1 2
}

test_retries_polls_and_delays() {
    prints 3 weir run --retries 3 --shell 'echo >>{}; wc -l <{}; [ "$(wc -l <{})" = 3 ]' ::: tries
    prints '' weir run -j1 --again-on 75,10ms --shell <<<$'test -e ready || exit 75\ntouch ready'
    local start=$EPOCHREALTIME
    weir run --delay 0.1 true ::: 1 2 3
    [ $((${EPOCHREALTIME/./} - ${start/./})) -ge 200000 ]
}

test_halting() {
    gives 1 weir run -j1 --halt soon,fail=2 --shell < <(printf 'false\necho a\nfalse\n' && yes 'echo b')
    same "$(cat out)" a
    gives 1 weir run -j2 --halt now,fail=1 --shell <<<$'touch up; sleep 60\nuntil [ -e up ]; do sleep 0.01; done; false'
    said 'halted: 1 job finished, 1 cut short'
    gives 1 weir run -j2 --halt soon,fail=1 --joblog log --shell <<<$'touch on; until grep -q fals[e] log; do sleep 0.01; done; echo kept\nuntil [ -e on ]; do sleep 0.01; done; false'
    same "$(cat out)" kept
}

test_long_lines_stay_whole() {
    local mode script='for l in 1 2 3; do for p in 1 2 3 4; do printf "%25000s" | tr " " {}; done; echo; done'
    for mode in --group --line-buffer '-k --line-buffer'; do
        # shellcheck disable=SC2086 # several options
        weir run -j8 $mode --shell "$script" ::: a b c d e f g h >out
        same "$(tr -s a-h <out | sort | paste -sd '') $(wc -c <out)" "aaabbbcccdddeeefffggghhh 2400024"
    done
}

test_tags_and_streams() {
    gives 0 weir run -k --tag --shell ': {}; printf "x\ny\n"; echo e >&2' ::: 'a b' ::: c
    same "$(cat out err)" $'a b c\tx\na b c\ty\na b c\te'
    prints 'a' weir run -u echo ::: a
}

test_jobs_do_not_eat_the_list() {
    prints '1|2|3' weir run -k -j1 --shell 'cat; echo {}' < <(seq 3)
}

test_output_follows_slow_input() {
    local line mode
    for mode in --group -k -u; do
        coproc weir run "$mode" echo
        local to=${COPROC[1]} pid=$COPROC_PID
        for word in one two; do
            echo $word >&"$to"
            read -r -t 60 line <&"${COPROC[0]}"
            same "$line" $word
        done
        exec {to}>&-
        wait "$pid"
    done
}

test_line_buffer_shows_lines_before_the_job_ends() {
    weir run --line-buffer --shell 'echo {}; until [ -e seen ]; do sleep 0.01; done' ::: a |
        (read -r && touch seen && cat)
}

test_keeping_order_needs_bounded_memory() {
    local size=100000000
    ! instrumented || size=3000000
    # The first job ends last, and reports the runner's peak memory.
    {
        echo 'until [ "$(wc -l <log)" = 13 ]; do sleep 0.05; done; grep VmHWM /proc/$PPID/status >peak'
        yes "head -c $size /dev/zero" | head -n 12 || true
    } >list
    same "$(weir run -k -j3 --joblog log --shell <list | wc -c)" $((12 * size))
    instrumented || [ "$(tr -dc 0-9 <peak)" -lt 32768 ]
}

test_spilled_output_comes_back_intact() {
    seq 700000 >big
    weir run -k --results kept --shell ': {}; cat big' ::: 1 2 3 | cmp - <(cat big big big)
    cmp big kept/1/2/stdout
}

test_failed_writes_are_errors() {
    under_valgrind || TMPDIR=missing refuses 'cannot keep a job'\''s output in missing' weir run seq ::: 700000
    gives 2 sh -c 'weir run echo ::: a >/dev/full'
    said 'No space left'
    gives 2 sh -c 'weir run echo ::: a >&-'
}

test_few_descriptors_slow_it_down_and_no_more() {
    ! under_valgrind || return 0
    ulimit -n 40
    seq 60 | weir run -k -j60 --results kept --shell 'sleep 0.02; echo {}' | cmp - <(seq 60)
    same "$(cat kept/1/*/stdout | wc -l)" 60
}

test_results_never_collide_or_escape() {
    gives 0 weir run --results a/kept -j1 echo ::: ../x .. '' same same
    same "$(find a -name 'stdout*' | sort | paste -sd' ')" \
        'a/kept/1/..\_x/stdout a/kept/1/\../stdout a/kept/1/\empty/stdout a/kept/1/same/stdout a/kept/1/same/stdout.5'
    gives 0 weir run --results a/kept echo again ::: same
    same "$(cat a/kept/1/same/stdout)" 'again same'
}

test_json_records() {
    gives 1 weir run -k --json --shell 'printf "%s\377" {}; echo e >&2; exit {#}' ::: 'a"b' $'\xff'
    same "$(jq -ac '[.job, .inputs, .state, .exit_code, .stdout, .stderr]' out | paste -sd' ')" \
        '[1,{"1":"a\"b"},"failed",1,"a\"b\ufffd","e\n"] [2,{"1":[255]},"failed",2,"\ufffd\ufffd","e\n"]'
    printf '\342\202\254%.0s' $(seq 500000) >euros
    weir run --json cat ::: euros | jq -j .stdout | cmp - euros
}

test_jobs_get_the_descriptors_that_we_were_given() {
    prints a weir run cat ::: <(echo a)
    weir run --shell 'echo {} >&3' ::: a 3>log
    same "$(cat log)" a
    under_valgrind || same "$(weir run --results kept --joblog log ls ::: /proc/self/fd)" "$(ls /proc/self/fd)"
    mkdir a
    printf 'all: x y\nx y:\n\t@touch $@; until [ -e x -a -e y ]; do sleep 0.01; done\n' >a/Makefile
    printf 'all:\n\t+weir run --timeout 60 $(MAKE) -C ::: a\n' >Makefile
    gives 0 env -u MAKEFLAGS make -s -j4
    same "$(cat err)" ''
}

test_a_script_needs_no_first_line() {
    echo 'echo "got $1"' >bare
    chmod +x bare
    prints 'got a' weir run ./bare ::: a
}

test_a_missing_program_is_named_once() {
    local command
    for command in 'gzpi' 'nice gzpi' '--shell gzpi' './gzpi {}'; do
        # shellcheck disable=SC2086 # several words
        refuses "gzpi' could not start" weir run $command < <(yes)
        same "$(wc -l <err)" 1
    done
    refuses 'the first 20 jobs all lacked a program' weir run --shell 'cd . && gzpi {}' < <(yes)
    [ "$(wc -l <err)" -lt 200 ]
    gives 1 weir run -k {} ::: gzpi echo
    prints a weir run --shell 'gzpi {} 2>/dev/null || echo {}' ::: a
}

test_many_jobs_get_their_descriptors() {
    ! instrumented && [ "$(ulimit -Hn)" -ge 4096 ] || return 0
    ulimit -Sn 1024
    mkfifo gate
    exec 3<>gate
    weir run -P500 sh -c 'ulimit -n >>up; read -r _ <&3' sh < <(seq 500) &
    eventually has_lines 500 up
    seq 500 >&3
    wait $!
    same "$(sort -u up)" 1024
    ulimit -Hn 1024
    gives 0 weir run -P500 true < <(echo 1)
    said 'only about 192 jobs can run at once'
}

test_results_overwrite_nothing() {
    refuses 'takes a directory' weir run --results out.csv echo ::: a
    refuses 'with no placeholder' weir run --results 'out/{}' echo ::: a
    local long
    long=$(printf %230s '' | tr ' ' x)
    gives 0 weir run --results kept --shell 'echo 1 {#}; : {}' ::: same same "${long}a"
    gives 0 weir run --results kept --shell 'echo 2 {#}; : {}' ::: same same "${long}b"
    same "$(cat kept/1/*/stdout* | sort | xargs)" '1 1 1 2 1 3 2 1 2 2 2 3'
    same "$(cat kept/1/xx*/stdout | sort | xargs)" '1 3 2 3'
}

test_borrowed_flags_keep_their_meaning() {
    refuses 'use 1 for no retry' weir run --retries 0 true
    same "$(weir run --dry-run -j75% echo {%} < <(seq 100) | sort -u | wc -l)" $(((3 * $(weir run --dry-run -j100% echo {%} < <(seq 9999) | sort -u | wc -l) + 3) / 4))
    weir run --line-buffer --shell 'printf "{}\r"; until [ -e seen ]; do sleep 0.01; done' ::: half |
        (read -r -d $'\r' && touch seen && cat)
    gives 1 weir run -P1 sh -c 'echo $0; exit $0' <<<$'1\n255\n0'
    same "$(xargs <out)" '1 255'
    said 'add --halt never'
    gives 1 weir run -P1 --halt never sh -c 'echo $0; exit $0' <<<$'1\n255\n0'
    same "$(xargs <out)" '1 255 0'
    prints 0 weir run --process-slot-var=SLOT sh -c 'echo $SLOT' sh ::: a
}

test_every_flag_works_or_says_what_does() {
    prints 'a b' weir run -N2 echo ::: a b
    prints 'echo a' weir run --dryrun --linebuffer --will-cite --bar echo ::: a
    refuses 'use --table' weir run --colsep , echo
    refuses '-n N gives a job N lines' weir run -L1 echo
    refuses 'did you mean --timeout?' weir run --timout 1 echo
    refuses 'did you mean --timeout?' weir run -timeout 1 echo
    refuses '--tag takes no value' weir run --tag=x echo
    refuses '--timeout needs a value' weir run --timeout
    refuses "write 'weir run gzip ...'" weir gzip ::: a
    refuses "did you mean 'weir status'" weir stauts x
    local flag
    for flag in $(xargs --help | grep -oE -- '(^| )(-[0-9A-Za-z]\b|--[a-z-]+)' | sort -u); do
        weir run "$flag" 1 true >out 2>err || true
        ! grep unrecognized err || complain "xargs has $flag"
    done
}

test_waiting_output_minds_the_limit_on_files() {
    ! instrumented || return 0
    ulimit -f 2000
    {
        echo 'until [ "$(wc -l <log)" = 301 ]; do sleep 0.05; done'
        yes 'head -c 30000 /dev/zero' | head -n 300 || true
    } >list
    same "$(weir run -k -j4 --joblog log --shell <list | wc -c)" 9000000
}

run_tests test_
conclude
