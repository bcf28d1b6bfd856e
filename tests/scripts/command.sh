#!/bin/bash
# weir run, without a ledger or a terminal.
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# shellcheck disable=SC2094 # cmp only reads
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"

test_sources_combine() {
    printf '1\n2\n' >numbers
    prints 'a 1|a 2|b 1|b 2' weir run -k echo ::: a b :::: numbers
    prints 'a 1 x|b 2 x' weir run -k echo ::: a b c :::+ 1 2 ::: x
    said 'differ in length'
    prints 'a 1|b 2' weir run -k echo ::: a b ::::+ numbers
    prints '1 1|1 2|2 1|2 2' weir run -k -a numbers -a - echo < <(cat numbers)
    prints 'a b|c' weir run -k -n2 echo ::: a b c
    prints 'hi|hi' weir run -n0 echo hi ::: a b
    prints 'a|b c' weir run -k -0 echo < <(printf 'a\0b c')
    prints 'one|two' weir run -k --shell <<<$'echo one\nx=two; echo $x'
}

test_empty_input_runs_nothing() {
    prints '' weir run echo ran
    prints '' weir run echo ran :::
    prints '' weir run echo ran ::: a :::
    prints '' weir run --table - echo {lr}
}

test_placeholders() {
    prints 'd.e/f.tar f.tar.gz d.e f.tar 1 1' weir run echo {.} {/} {//} {/.} {#} {%} ::: d.e/f.tar.gz
    prints '.rc .rc|a/.b .b|a/.b .b|.. ..' weir run -k echo {.} {/.} ::: .rc a/.b a/.b.c ..
    prints 'y x y' weir run echo {2} {1/.} {-1} ::: d/x.c ::: y
    prints 'v {} v' weir run -I @ echo @ {} {.} ::: v
    prints '[xa][by]' weir run -n2 printf '[%s]' x{}y ::: a b
    prints '{print $1} ${HOME} {a,b} [0-9]{3} v' weir run echo '{print $1}' '${HOME}' '{a,b}' '[0-9]{3}' ::: v
    prints '0' weir run --shell 'echo $(({%} - {#}))' ::: v
    refuses '{3} is in the command, but each job has 1 value' weir run echo {3} ::: v
}

# shellcheck disable=SC2094 # both ends only read the file
test_hostile_values_arrive_as_they_are() {
    printf '%s\0' "it's" 'a  "b"' '$(touch ran)' '`touch ran`' '{}' '{%}' '*' '-n' $'\xff\xfe' \
        "'; touch ran; '" '"; touch ran; "' $'two\nlines' "back\\" '' '$HOME' >values
    local script
    for script in 'printf "%s\0" {}' 'printf "%s\0" "{}"' "printf '%s\\0' '{}'" 'printf "%s\0"' \
        'x="$(case x in y) ;; (z) ;; *) printf %s. {} ;; esac)"; printf "%s\0" "${x%.}"' \
        'f() { for v in {}; do if true; then printf "%s\0" "$v" | cat; fi; done; }; f' \
        'x=$(printf "%s." "{}"); printf "%s\0" "${x%.}" # {}'; do
        weir run -0k --shell "$script" <values | cmp - values
        [[ $script != *{}* ]] || weir run -0k sh -c "$script" <values | cmp - values
    done
    weir run -0k env X=1 bash -o pipefail -ec 'printf "%s\0" {}' <values | cmp - values
    weir run -0k printf '%s\0' <values | cmp - values
    weir run -0k --dry-run --shell 'printf "%s\0" {}' <values | sh | cmp - values
    [ ! -e ran ]
}

test_forms_that_would_run_a_value_are_refused() {
    refuses 'use expr' weir run --shell 'echo $(( {} + 1 ))' ::: 1
    refuses 'use $(...)' weir run --shell 'echo `echo {}`' ::: 1
    refuses 'eval' weir run --shell 'true && eval echo "$(echo {})"' ::: 1
    refuses 'another shell' weir run --shell 'nice bash -c "echo {}"' ::: 1
    local script
    for script in 'case x in x) eval {} ;; esac' 'case x in (x) eval {} ;; esac' 'f() { eval {}; }' \
        'function f { eval {}; }' $'true && \\\n eval {}' $'bash \\\n -c "echo {}"'; do
        refuses 'would run it' weir run bash -c "$script" ::: 1
    done
    refuses 'use [ ]' weir run bash -c '[[ {} -eq 1 ]]' ::: 1
    refuses 'here-document' weir run --shell $'cat <<E\n{}\nE' ::: 1
    refuses 'variable first' weir run --shell 'echo ${x:-{}}' ::: 1
    refuses 'with no command' weir run sh -c {} ::: true
    refuses 'with no command' weir run sh -c ::: true
    refuses 'put {} where' weir run --shell 'echo;' ::: true
    refuses 'put {} where' weir run --shell eval ::: true
    refuses 'fish' weir run fish -c 'echo {}' ::: 1
    prints 'eval 1' weir run --shell 'echo eval $(sh -c '\''echo "$1"'\'' sh {})' ::: 1
}

test_only_a_shells_own_c_option_takes_a_script() {
    prints '-c a.c' weir run flock lock echo -c {}.c ::: a
    prints '-c a.c' weir run --shell 'flock -w 60 lock echo -c {}.c' ::: a
    prints './script -c a.json' weir run --dry-run ./script -c {}.json ::: a
    prints 'runuser -u me -- cc -c a.c' weir run --dry-run runuser -u me -- cc -c {}.c ::: a
    prints 'a;b' weir run flock -w 60 lock -c 'echo {}' ::: 'a;b'
    prints 'a;b' weir run flock lock sh -c 'echo {}' ::: 'a;b'
    gives 0 weir run --dry-run su -s /bin/sh me -c 'echo {}' ::: a
    grep -q '^WEIR_1=a su' out
}

test_lists_as_people_save_them() {
    local text
    for text in 'a\nb c\n' 'a\r\nb c\r\n' '\xef\xbb\xbfa\nb c' '\n\na\n \n\r\nb c\n\n'; do
        prints '[a][b c]' weir run -k printf '[%s]' < <(printf %b "$text")
    done
    prints $'[\xef\xbb\xbfa\r|][]' weir run -0k printf '[%s]' < <(printf '\xef\xbb\xbfa\r\n\0\0')
    refuses 'line 1: this is UTF-16' weir run echo < <(printf '\xff\xfea\0\n\0')
    refuses 'line 2: a NUL byte; use -0' weir run echo < <(printf 'a\nb\0c\0')
    refuses 'line 1: a carriage return' weir run echo < <(printf 'a\rb\r')
}

test_tables_as_people_save_them() {
    local text
    for text in 'lr,run name\n0.1,a b\n2,"c,;""d"""\n' \
        '\xef\xbb\xbfLR ; Run_Name\r\n0.1; a b\r\n;\r\n2;"c,;""d"""' \
        'sep=;\n"lr";"run name";;\n0.1;a b;;\n2;"c,;""d""";;\n' \
        'note\tlr\trun name\r\t0.1\ta b\r"x\ry"\t2\tc,;"d"\r' \
        'Sweep, March 2027, draft\n\n,lr,run name\n0,0.1,a b\n1,2,"c,;""d"""\n'; do
        printf %b "$text" >table
        prints '0.1 a b {print}|2 c,;"d" {print}' weir run -k --table table echo {lr} '{Run Name}' {print}
    done
    printf 'a,b\nd/x.c,2\n' >table
    prints 'd/x.c 2 s' weir run --table table echo ::: s
    prints 's x' weir run --table - echo {3} {a/.} ::: s <table
}

test_bad_tables_name_the_cause_and_run_nothing() {
    bad() {
        printf %b "$1" >table
        refuses "$2" weir run --table table touch ran "${3:-{a\}}"
        [ ! -e ran ]
    }
    bad 'a,b\n1,2\n\n3\n' 'line 4: 1 cell, but the header on line 1 has 2'
    bad 'a,b\n1,2,3\n' 'line 2: 3 cells'
    bad 'Title\na,b\n1,2\n' 'if that line is a title' {1}
    bad 'Title\na\tb\n1\t2\n' 'line 2: a separator, but the header on line 1 has none' {1}
    bad 'Title\na;b\n1;2\n' 'if that line is a title' {}
    bad 'a,b\n1,"x\n2,"y"\n' 'line 2: a quote runs on to line 3'
    bad 'a,Price (USD)\n1,2\n' 'write {2} for that column' '{Price (USD)}'
    bad 'a,b\n1,2\n' 'line 1: no column for {c}; the columns are: a, b' {c}
    bad 'a,A\n1,2\n' 'more than one column for {a}'
    bad 'a,b\n1,"2\n3,4\n' 'line 2: a quoted cell is never closed'
    bad 'a,b\n1,2\na,b\n' 'line 3: the header comes again'
    bad '\xff\xfea\0,\0b\0\n\0' 'UTF-16'
}

test_overlong_input_is_refused_at_once() {
    refuses 'line 2: longer than the limit' weir run echo < <(echo a && tr '\0' x </dev/zero)
    same "$(cat out)" a
    refuses 'line 3: a quoted cell is not closed within' weir run --table - echo < <(printf 'a\n1\n"' && yes)
    under_valgrind || prints 131072 weir run sh -c 'echo "$1" | wc -c' sh < <(printf '%131071s' x)
}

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
    gives 1 weir run no-such-program ::: 1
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

run_tests test_
conclude
