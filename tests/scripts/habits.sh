#!/bin/bash
# Habits from GNU parallel and xargs, checked against the real tools.
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
parallel --version 2>/dev/null | grep -q GNU || exit 77
export PARALLEL_HOME=$scratch/parallel PARALLEL=--will-cite PARALLEL_SHELL=/bin/bash
mkdir "$PARALLEL_HOME"

# Both get the same arguments, and the file `input` on stdin.
agrees_with() {
    local tool=$1
    shift
    touch input
    "$tool" "$@" <input >theirs
    [ -s theirs ]
    weir run "$@" <input | diff - theirs
}

test_input_flags() {
    printf '1\n2 2\n3\n' | tee input >numbers
    agrees_with parallel -k echo
    agrees_with parallel -k -n2 echo
    agrees_with parallel -k -n0 echo hello
    agrees_with parallel -k -a numbers -a numbers echo
    agrees_with parallel -k -a numbers echo ::: x y
    agrees_with parallel -k -n2 echo ::: a b ::: 1 2 3
    agrees_with parallel -k echo ::: a b c :::+ 1 2 ::: x y
    agrees_with parallel -k echo ::: a b c ::::+ numbers :::: numbers
    printf 'a\nb\0c\0' >input
    agrees_with parallel -k -0 echo
}

test_templates() {
    agrees_with parallel -k echo {} {.} {/} {//} {/.} {#} ::: a/b.c.d /x.y a/ d.e/f a. plain
    agrees_with parallel -k -j1 echo {2} {1/.} {-1} {%} {} ::: d/a.c ::: x y
    agrees_with parallel -k -I @ echo @ {} {.} ::: a.b
    agrees_with parallel -k --dry-run echo ::: plain 'two words'
    agrees_with parallel -k --tag seq ::: 1 2 ::: 3
    agrees_with parallel -k --line-buffer seq ::: 2 3
    agrees_with parallel -j1 -u seq ::: 2 3
}

test_xargs_flags() {
    seq 5 | tee input >numbers
    agrees_with xargs -P1 -n2 -r echo
    agrees_with xargs -P1 -a numbers -I % echo before % after%
    printf 'a b\0c\nd\0' >input
    agrees_with xargs -P1 -0 -n1 echo
}

test_retries_count_every_try() {
    printf '#!/bin/sh\necho >>"$1"; wc -l <"$1"; exit 1\n' >fail
    chmod +x fail
    parallel --retries 3 ./fail ::: one >theirs || true
    gives 1 weir run --retries 3 ./fail ::: two
    diff out theirs
    diff one two
}

test_halt() {
    printf '#!/bin/sh\necho "$1"; exit "$1"\n' >finish
    chmod +x finish
    for when in now,fail=1 soon,fail=2; do
        parallel -j1 --halt $when ./finish ::: 0 1 0 2 0 >theirs || true
        gives 1 weir run -j1 --halt $when ./finish ::: 0 1 0 2 0
        diff out theirs
    done
}

test_joblog_and_results() {
    printf '#!/bin/sh\ncase $1 in a*) echo hi ;; b) exit 3 ;; c) exec sleep 60 ;; esac\n' >job
    chmod +x job
    parallel -j1 --joblog theirs --results their.d ./job ::: 'a/ b' b >/dev/null || true
    gives 1 weir run -j1 --joblog ours --results our.d ./job ::: 'a/ b' b
    # Apart, so that a busy machine cannot time the other jobs out.
    parallel --timeout 1 --joblog +theirs --results their.d ./job ::: c || true
    gives 1 weir run --timeout 1 --joblog +ours --results our.d ./job ::: c
    diff <(cut -f 1,2,5- ours) <(cut -f 1,2,5- theirs)
    diff -r -x seq our.d their.d
    same "$(grep -cP '\t\d{10}\.\d{3}\t +\d+\.\d{3}\t' ours)" 3
    # It can take over from our log.
    same "$(parallel -k --resume --joblog ours echo ::: a b c)" c
}

# ---- Whole command lines, from tests/habits.txt ----

# shellcheck disable=SC2317 # the command lines call it
shout() { echo "$1!"; }
export -f shout

make_fixture() {
    mkdir -p "$1/d/e" "$1/to"
    cd "$1"
    printf 'b\na\nc\n' >a.txt
    printf '>one|x\n>two|y\n' >b.txt
    echo spaced >'c d.txt'
    echo deep >d/e/f.tar.gz
    printf 'a.txt\nb.txt\n' >names
    seq 5 >numbers
    printf 'a\n\nc\n' >gaps
    printf 'x,1\ny,2\n' >pairs
    printf '#!/bin/sh\nfor word; do printf "[%%s]" "$word"; done; echo\n' >show
    echo 'echo bare "$@"' >bare
    chmod +x show bare
}

# outcome DIRECTORY LINE: what can be seen of it.
outcome() (
    make_fixture "$1"
    if bash -c "$2" 2>../"$1".err; then echo succeeded; else echo "failed with $?" >../"$1".status && echo failed; fi
    find . -type f -print0 | sort -z | xargs -0 cksum
    find . -type d | sort
)

# compare KIND LINE
compare() {
    local kind=$1 line=$2 ours='weir run'
    [ "$kind" != bash ] || ours+=' --bash'
    [ "$kind" != shell ] || ours+=' --shell'
    rm -rf ours* theirs* fresh
    outcome ours "$(sed -E "s/(^|\| )(parallel|xargs) /\1$ours /" <<<"$line")" >ours.seen
    outcome theirs "$line" >theirs.seen
    case $kind in
    same | bash | shell) diff ours.seen theirs.seen ;;
    refused)
        same "$(cat ours.status) $(wc -l <ours.err)" 'failed with 2 1' && ! grep unrecognized ours.err &&
            outcome fresh false | diff - ours.seen && [ ! -e theirs.status ]
        ;;
    *) ! cmp -s ours.seen theirs.seen && grep -qF "| $kind |" "$source/docs/command.md" ;;
    esac
}

test_no_silent_difference_is_missing_from_the_manual() {
    local kind line count=0 status=0
    while IFS=$'\t' read -r -u 3 kind line; do
        count=$((count + 1))
        compare "$kind" "$line" || complain "not $kind: $line" "$(cat ours.err)" || status=1
    done 3< <(grep -v -e '^#' -e '^$' "$source/tests/habits.txt")
    [ $count -ge 100 ] && [ $status = 0 ]
}

run_tests test_
conclude
