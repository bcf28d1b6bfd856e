#!/bin/bash
# weir run: how values get into a command, and that they stay text there.
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# shellcheck disable=SC2094 # cmp only reads
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"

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
    refuses 'use $(seq' weir run --bash 'echo {1..{}}' ::: 3
    refuses 'right after a $' weir run -I@ sh -c 'echo "$@"' sh @ ::: 1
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
    prints "su -s /bin/sh me -c \"echo 'a;b'\"" weir run --dry-run su -s /bin/sh me -c 'echo {}' ::: 'a;b'
}

test_a_script_is_never_taken_for_the_shells_options() {
    prints v weir run --shell -- '-x{} 2>/dev/null || echo {}' ::: v
    prints v weir run --bash -- '+x{} 2>/dev/null || echo {}' ::: v
}

test_a_word_that_only_names_a_shell_is_no_script() {
    mkdir zsh src
    touch zsh/a zsh/b
    gives 0 weir run tar -C ./zsh -czf {}.tgz {} ::: a b
    same "$(echo ./*.tgz) $(tar -tzf b.tgz)" './a.tgz ./b.tgz b'
    echo bash >'x (1)'
    prints 1 weir run grep bash -c ./{} ::: 'x (1)'
    prints "gcc -o sh -c 'src/a b.c'" weir run --dry-run gcc -o sh -c src/{} ::: 'a b.c'
    prints 'a;b' weir run nice -n 5 timeout -s KILL 60 env X=1 sh -c 'echo {}' ::: 'a;b'
}

# After a program that we do not know, or one that drops the environment, it is pasted if it is plain.
test_a_script_behind_another_program_takes_plain_values() {
    printf '#!/bin/sh\nexec env -i "$@"\n' >wrapper
    chmod +x wrapper
    local wrapper
    for wrapper in ./wrapper 'env -i'; do
        # shellcheck disable=SC2086 # several words
        gives 1 weir run -k $wrapper sh -c 'echo {}' ::: a/b.c 'a; touch ran'
        same "$(cat out)" a/b.c
        said 'sh -c '\''cmd "$1"'\'' sh {}'
    done
    [ ! -e ran ]
}

test_what_only_bash_reads_is_refused_under_shell() {
    local script
    touch s.fq
    for script in 'false {} &> {}.log && rm {}' 'echo {}_R{1,2}.fq' 'echo -e {}' 'echo $RANDOM {}' \
        'if [[ -e {} ]]; then rm {}; fi' 'cat {} |& wc' 'cat <<<{}' 'diff <(sort {}) {}' 'echo {1..3} {}' \
        'v={}; echo ${v/a/b}' 'v={}; echo ${v:1}' 'a=(1 {})' 'v+={}' '[ {} == a ] || rm {}' 'source x; rm {}' \
        '((1)) || rm {}' "printf \$'a' {}" 'echo "a\tb" {}' 'cat {} >& log' 'set -o pipefail; rm {}' \
        'x=$(<{}); rm {}' 'function f { rm {}; }' 'rm [^a]{}' 'read -n1 x; rm {}' 'echo $((2**3)) {}'; do
        refuses 'use --bash' weir run --shell "$script" ::: s.fq
    done
    refuses 'line 2: the script has &>' weir run --shell -a <(printf 'true\nfalse &>log && rm s.fq\n')
    printf 'touch ran\nfalse &>log && rm s.fq\n' >list
    refuses 'input, line 2' weir run --shell <list
    [ -e s.fq ] && [ ! -e ran ]
    prints 'a,b {1,2} 1 x' weir run --shell 'RANDOM=1; echo "a,b" '\''{1,2}'\'' $RANDOM ${u:-x} 2>&1 # &> {}
        : {} | awk "{print \$1, \$2}" >&2' ::: v
}

test_bash_has_pipefail_and_exported_functions() {
    touch s.fq
    gives 1 weir run --bash 'false {} &> {}.log && rm {}' ::: s.fq
    gives 1 weir run --bash 'false | cat; [[ $? = 0 ]] && rm {}' ::: s.fq
    [ -e s.fq ]
    prints 'a b_R1.fq a b_R2.fq' weir run --bash 'echo {}_R{1,2}.fq' ::: 'a b'
    prints '1|2' weir run -k --bash <<<$'echo $((2**0))\n[[ a ]] && echo 2'
    # shellcheck disable=SC2317 # the jobs call it
    greet() { echo "hello $1"; }
    export -f greet
    prints 'hello a;b' weir run greet ::: 'a;b'
    prints 'hello a' weir run --bash 'greet {} | cat' ::: a
    refuses 'an exported function' weir run --shell greet ::: a
}

test_placeholders_that_we_lack_are_refused() {
    touch log.1 log.2 log.3
    refuses '{= $_++ =} is a placeholder of GNU parallel' weir run -j1 mv log.{} log.'{= $_++ =}' < <(seq 3 -1 1)
    same "$(echo log.*)" 'log.1 log.2 log.3'
    local form
    for form in '{..}' '{...}' '{/..}' '{+/}' '{+.}' '{##}' '{%.gz}' '{#pre}' '{/a/b}' '{:-x}' '{:1:2}' \
        '{^^}' '{1..}' '{1%.gz}' '{1= s/a{2}// =}' '{0}' '{1 .}' '{uniq}'; do
        refuses 'of GNU parallel' weir run echo "$form.bam" ::: a
        refuses 'of GNU parallel' weir run --bash "echo $form.bam" ::: a
        prints "$form a" weir run --literal echo "$form" ::: a
    done
    refuses '{f..} is a placeholder' weir run --table - echo {f..} <<<$'f\na.b.c'
    refuses 'write {#}' weir run --shell 'echo {} >out.$PARALLEL_SEQ' ::: a
    prints '{:.2f} {% if %} {1..3} {,3} a' weir run echo '{:.2f}' '{% if %}' '{1..3}' '{,3}' ::: a
}

test_replace_means_what_it_does_to_xargs() {
    touch a b tmp.lock
    gives 0 weir run -I% rm -f tmp.lock <<<$'a\nb'
    [ -e a ] && [ -e b ] && [ ! -e tmp.lock ]
    echo ab >a
    prints ab weir run -I% grep -E 'a{1}b' % <<<a
    prints ab weir run -I{} grep -E 'a{1}b' {} <<<a
    refuses 'xargs leaves {.} alone' weir run -I% echo % {.} <<<a.b
    prints 'a.b {.}' weir run --literal -I% echo % {.} <<<a.b
    refuses 'xargs leaves {1} alone' weir run -I% grep -E 'a{1}b' % ::: a
    prints '[a]' weir run --replace echo [{}] <<<a
    prints '[a]' weir run -i echo [{}] <<<a
    prints '[a]' weir run --replace % echo [%] <<<a
    prints '[a]' weir run --replace=X echo [X] <<<a
    refuses 'could be the text to replace' weir run --replace cp {} cp.bak <<<a
}

test_a_file_is_never_taken_for_an_option() {
    echo precious >victim
    echo line >./-ovictim
    prints 'line|precious' weir run -k sort ::: -ovictim victim
    prints line weir run --shell 'sort "{}"' ::: -ovictim
    prints line weir run --shell 'v={}; sort "$v"' ::: -ovictim
    prints line weir run sh -c 'sort "$1"' sh ::: -ovictim
    prints 'precious|line' weir run -n2 cat ::: victim -ovictim
    same "$(cat victim)" precious
    prints './-ovictim.bak x-ovictim -- -ovictim' weir run echo {}.bak x{} -- {} ::: -ovictim
    prints '-O2' weir run printf '%s\n' ::: -O2
}

# guarded PLAIN HOSTILE ARGUMENT...: the first value's job runs, and the second's fails unrun.
guarded() {
    local plain=$1 hostile=$2
    shift 2
    gives 0 weir run -0 "$@" < <(printf %s "$plain")
    gives 1 weir run -0 "$@" < <(printf %s "$hostile")
    said 'would be syntax'
    [ ! -e ran ] || complain "$*: it ran"
    # The value really is hostile there.
    weir run -0 --trust-values "$@" < <(printf %s "$hostile") >/dev/null 2>&1 || true
    rm ran || complain "$*: $hostile does nothing"
}

stand_ins() {
    mkdir bin
    printf '#!/bin/sh\ncase $1 in -oProxyCommand=*) exec sh -c "${1#*=}" ;; esac\nshift\nexec bash -c "$*"\n' >bin/ssh
    printf '#!/bin/sh\ncase $1 in --wrap) exec sh -c "$2" ;; --wrap=*) exec sh -c "${1#*=}" ;; esac\nexec sh "$@"\n' >bin/sbatch
    chmod +x bin/*
    PATH=$PWD/bin:$PATH
}

test_a_value_is_never_code_for_another_interpreter() {
    stand_ins
    local shell='a; touch ran'
    guarded 'd/a b (1).txt' '"); open("ran", "w"); ("' python3 -c 'print("{}")'
    guarded 1.5e+3 'open("ran","w")' python3 -uc 'print({})'
    guarded d/a.txt "$shell" python3 -c 'import os; os.system("echo {}")'
    guarded "it's" '"; system("touch ran"); "' awk 'BEGIN{print "{}"}'
    guarded 'a b' '@{[ system q(touch ran) ]}' perl -e 'print "{}"'
    guarded 'a b' '/; system "touch ran"; s/a/' perl -e 's/x/{}/'
    guarded a 'touch ran|' perl -ne print
    echo x >file
    guarded 'd/a b' 'touch ran|e;#' sed 's|x|{}|' file
    guarded d/a.txt "$shell" ssh host echo
    guarded me@host.example '-oProxyCommand=touch ran' ssh {} true
    guarded 'a b' "'; touch ran; '" ssh host "echo '{}'"
    guarded a "$shell" sbatch --wrap 'echo {}'
    guarded a "$shell" sbatch '--wrap=echo {}'
    guarded 'a b' "'; select writefile('ran', ''); select '" sqlite3 :memory: "select '{}'"
    guarded a "$shell" --shell 'ssh host echo {}'
    guarded a "$shell" --shell 'v={}; w=$v; ssh host echo "$w"'
    guarded 'a b' '"); open("ran", "w"); ("' --shell 'python3 -c "print(\"{}\")"'
    guarded a '"); open("ran", "w"); ("' --shell $'v={}; python3 <<END\nprint("$v")\nEND'
    guarded a "$shell" --shell 'echo echo {} | sh'
    guarded a "$shell" --shell 'for x in {}; do echo "echo $x"; done | cat | bash'
    guarded a "$shell" --shell 'echo echo {} >job.sh; sbatch job.sh'
    guarded a "$shell" --shell 'v={}; eval "echo $v"'
    guarded a "$shell" --shell $'v={}; cat <<END | sbatch\necho $v\nEND'
    guarded a "$shell" --shell 'echo echo {} | ssh host bash -s'
    guarded a "$shell" --shell '{ echo :; echo echo {}; } | tee job.sh; sh "$PWD/job.sh"'
    guarded a "$shell" --shell 'echo echo X | sed "s/X/{}/" | sbatch'
    guarded a "$shell" --shell 'f() { echo "echo $1"; }; f {} | sh'
    guarded a "$shell" --shell 'S=sh; $S -c "echo {}"'
    guarded a "$shell" --shell 'echo {} | xargs -I@ sh -c "echo @"'
    guarded a "$shell" awk -v f={} 'BEGIN { system("echo " f) }'
    printf '#!/bin/sh\nshift\nexec "$@"\n' >bin/within && chmod +x bin/within
    guarded a "$shell" within box ssh host echo
    gives 1 weir run --shell 'printf "{}: done"' ::: 50%d
    gives 1 weir run awk -v f={} 'BEGIN { print f }' ::: 'C:\new'
    prints 'b c' weir run awk '$1 == "x" || $(NF) == "|" { print "{}" }' file ::: 'b c'
    prints '3 evaluating b c' weir run python3 -c 'print(7 // 2, "evaluating {}")' ::: 'b c'
    guarded a "$shell" sh -c 'eval "echo $1"' sh
    guarded a "$shell" --shell 'f() { sh -c "echo $1"; }; f {}'
    gives 1 weir run --halt now,fail=1 -j1 ssh host echo ::: a "$shell" b
    same "$(cat out)" a
    gives 1 weir run --dry-run ssh host echo ::: "$shell"
    said 'job 1 would fail'
}

test_a_value_is_never_a_subscript_for_bash() {
    local script
    for script in 'declare -i n={}' 'a[{}]=1' 'printf -v {} x' 'read {} <<<x' 'x=(1); unset {}' '[ -v {} ] || :' \
        'echo >&{}' 'n={}; echo $((n+1))' 'n={}; [[ $n -eq 1 ]] || :' 'n={}; s=abc; echo ${s:n}' \
        'n={}; echo ${a[n]}' 'n={}; echo ${!n}' 'n={}; let n+1' 'for n in {}; do ((n)) || :; done' \
        'f() { local -i n=$1; }; f {}' 'echo {} | { read -r n; echo $((n)); }' 'RANDOM={}' \
        ': {}; echo $((_))' 'n={}; trap '\''echo $((n))'\'' EXIT' 'a=([{}]=1)' 'test -v {} || :'; do
        guarded n1 'x[$(touch ran)]' --bash "n1=1; $script"
    done
    guarded 1 'x[$(touch ran)]' bash -c 'echo $(($1 + 1))' bash
    # shellcheck disable=SC2317 # the jobs call it
    add() { echo $(($1 + 1)); }
    export -f add
    guarded 1 'x[$(touch ran)]' add
    seq 8 >'r$1.fq'
    prints '2|y' weir run --bash 'echo $(($(wc -l <{}) / 4)); [[ -s {} && $(wc -l <{}) -gt 1 ]] && echo y' ::: 'r$1.fq'
    guarded 1 'x[$(touch ran)]' --bash 'echo $(($(echo {})))'
    # Where no value can get to them, such constructs cost nothing.
    prints '3 $(x)' weir run --bash 'n=2; eval "$(echo :)"; printf "%s %s" $((n + 1)) {}' ::: '$(x)'
}

test_words_meant_for_a_shell_or_for_us_are_refused() {
    touch v1 v2 keep
    refuses 'put options before' weir run rm ::: v1 v2 --dry-run
    refuses 'put options before' weir run rm ::: --dry-run v1
    refuses 'put options before' weir run rm ::: v1 -j4
    refuses 'put options before' weir run rm :::: - --timeout=5 <<<v1
    local word
    for word in '&&' '||' ';' '|' '&' '>' '>>' '2>&1' '>{}.out' '<' '{};' '$HOME/x' '$(basename {})' \
        '> {}.out' '| wc' '<keep' '{}>x' 'x;' '{.}_$(date)' '--to=$HOME/{}'; do
        refuses 'add --shell' weir run rm -f {} "$word" touch keep ::: v1
    done
    refuses 'add --shell' weir run gzip -c '<' ::: v1
    refuses 'add --shell' weir run grep x {} '>' out ::: v1
    ls v1 v2 keep
    printf '>a|b\n' >v1
    prints 1 weir run grep -c '>' ::: v1
    prints b weir run cut -d '|' -f2 ::: v1
    prints v1 weir run -I% find % -exec echo {} ';' <<<v1
    prints 1 weir run expr {} '<' 2 ::: 1
    prints '--sep | a' weir run echo --sep '|' {} ::: a
    prints 'a && b' weir run -q echo {} '&&' b ::: a
    prints '--fast|--verbose' weir run -k printf '%s\n' ::: --fast --verbose
}

test_commands_are_shown_ready_to_paste() {
    prints "/bin/sh -c \"wc -l < 'a b.txt'\"" weir run --dry-run --shell 'wc -l < {}' ::: 'a b.txt'
    gives 1 weir run --shell 'printf "[%s]" {} >>got; false' ::: $'it\'s\n$HOME'
    bash -c "$(sed -n 's/^weir: job 1 failed (exit 1): //p' err)" || true
    same "$(cat got)" $'[it\'s\n$HOME][it\'s\n$HOME]'
    gives 0 weir run --dry-run --shell 'x=; echo $x{} "$x{}" {}>file' ::: 2
    sh out
    same "$(cat file)" '2 2 2'
    gives 0 weir run -t echo ::: 'a b'
    same "$(cat err out)" $'echo \'a b\'\na b'
}

# Seeded values, made of the pieces that are syntax somewhere.
hostile_values() {
    local pieces=("'" '"' "\\" '$(touch ran)' '`touch ran`' '; touch ran;' '| touch ran' $'\n' ' ' $'\t' '$HOME' '${x'
        '{}' '{1}' '*' '?' '~' '#' '!' '&' '>ran' '<(touch ran)' 'x[$(touch ran)]' '"); system("touch ran' '%s' '\n' '\c'
        '@{[`touch ran`]}' / . '=' ',' a 1 é $'\xff' $'\r' $'\e[2J')
    local count piece
    RANDOM=${WEIR_TEST_SEED:-1}
    for ((count = 0; count < $1; count++)); do
        for ((piece = RANDOM % 4; piece >= 0; piece--)); do printf %s "${pieces[RANDOM % ${#pieces[@]}]}"; done
        printf '\0'
    done
}

test_no_value_is_run_or_changed_by_any_form() {
    stand_ins
    local count=60 form
    ! instrumented || count=8
    [ -z "${WEIR_TEST_LONG-}" ] || count=1000
    hostile_values $count >values
    # shellcheck disable=SC2317 # the jobs call it
    show() { printf '%s\0' "$1"; }
    export -f show
    while read -r form; do
        eval "weir run -0k $form" <values | cmp - values || complain "$form"
        eval "weir run -0k --dry-run $form" <values | bash | cmp - values || complain "--dry-run $form"
    done <<'END'
printf '%s\0'
printf '%s\0' {}
-I@ printf '%s\0' @
-n7 printf '%s\0'
show
--shell 'printf "%s\0"'
--shell 'printf "%s\0" {}'
--shell 'printf "%s\0" "{}"'
--shell "printf '%s\0' '{}'"
-n7 --shell 'printf "%s\0" {}'
--shell 'v={}; trap '\''printf "%s\0" "$v"'\'' EXIT'
--shell 'echo x{} | tail -c +2 | head -c -1; printf "\0"'
--bash 'show {} | cat'
--bash 'v={}; cat <<<"$v" | head -c -1; printf "\0"'
--shell 'printf %s {} | ssh host xargs -0 printf "%s\\\\0"'
--bash 'ssh host printf "%s\\\\0" "$(printf %q {})"'
-I{} sh -c 'printf "%s\0" {}'
timeout 60 bash -ec 'printf "%s\0" "{}"'
sh -c 'printf "%s\0" "$1"' sh {}
env V={} awk 'BEGIN { printf "%s%c", ENVIRON["V"], 0 }'
env V={} sbatch --wrap 'printf "%s\0" "$V"'
perl -e 'print "$ARGV[0]\0"' -- {}
python3 -Sc 'import os, sys; os.write(1, os.fsencode(sys.argv[1]) + b"\0")' {}
END
    # In code, each job either prints its value or is not run.
    tr -d '\377' <values >text
    while read -r form; do
        eval "weir run -0k --json $form" <text >records || true
        same "$(jq -s 'map(select(.stdout != .inputs."1" and .cause != "unsafe value")) | length' records)" 0 ||
            complain "$form"
        [ "$(grep -c '"succeeded"' records)" -gt 0 ] || instrumented
    done <<'END'
python3 -SXutf8 -c 'print("{}", end="")'
awk 'BEGIN { printf "%s", "{}" }'
perl -e 'print "{}"'
perl -e "print '{}'"
ssh host printf %s
ssh host 'printf %s "{}"'
sbatch --wrap "printf %s '{}'"
--bash 'v={}; eval "printf %s $v"'
--bash 'v={}; n=1; printf %s "$v" "${v:n*999}"'
END
    [ ! -e ran ]
}

run_tests test_
conclude
