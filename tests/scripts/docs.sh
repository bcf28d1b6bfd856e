#!/bin/bash
# Every snippet of the manual is compiled or run, from a directory with the files that they mention.
#
# In Markdown, a block marked c is built and run, and one marked sh is run; sql goes to both
# databases. In a man page, an example is C if it has an #include, and shell otherwise.
# Programs that the snippets name have stand-ins.
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/scripts/postgres.sh
. "$source/tests/scripts/postgres.sh"
grep -q DWITH_SQLITE=1 "$build/Makefile" && have_postgres || exit 77
postgres_start 'fsync = off'
export PGHOST=$pg_dir PGUSER=weir PATH=$PATH:$pg_bin LD_LIBRARY_PATH=$build/.libs
createdb sweeps

stand_in() {
    printf '#!/bin/sh\n%s\n' "$2" >"$scratch/bin/$1"
    chmod +x "$scratch/bin/$1"
}
# shellcheck disable=SC2016 # the stand-ins' own variables
{
    stand_in convert 'cp "$1" "$2"'
    stand_in pkg-config "echo -I$source/include -L$build/.libs -lweir-ledger -lweir"
}

extract() {
    awk -v man="${1##*.}" '
        function open_block(kind) { file = sprintf("snippet-%03d.%s", ++count, kind) }
        /^(```|\.EE)$/ && file { file = ""; next }
        /^```[a-z]+$/ { open_block(substr($0, 4)); next }
        /^\.EX$/ { getline; open_block(/#include/ ? "c" : "sh") }
        file && man ~ /^[0-9]$/ { gsub(/\\-/, "-"); gsub(/\\\(aq/, "\047"); gsub(/\\e/, "\\") }
        file { print >file }' "$1"
}

run_snippet() {
    case $1 in
    *.c)
        cp "$1" hello.c
        # shellcheck disable=SC2046 # several words
        cc -Wall -Werror hello.c -o hello $(pkg-config)
        ./hello a.log
        ;;
    *.sh) bash -e "$1" ;;
    *.sql)
        sqlite3 -bail sweep.db <"$1"
        psql -v ON_ERROR_STOP=1 -f "$1" sweeps
        ;;
    *.console) bash -n "$1" ;; # these install or test weir itself, which is how we got here
    *) complain "a snippet that nothing checks: $(cat "$1")" ;;
    esac
}

check_page() {
    extract "$1"
    printf '#!/bin/sh\necho "{\\"loss\\": 0.5}"\n' | tee ready >train
    chmod +x train ready
    printf 'lr,seed\n0.1,1\n0.01,2\n' >configs.csv
    weir run --ledger postgresql:///sweeps --same-jobs true ::: 1
    local snippet
    for snippet in snippet-*; do
        [ -e "$snippet" ] || continue
        rm -f ./*.gz
        touch a.log b.log a.jpg
        echo "$snippet"
        run_snippet "$snippet"
    done
}

for page in "$source"/README "$source"/docs/*.md "$source"/docs/man/*; do
    eval "page_$(basename "$page" | tr -c 'a-zA-Z0-9\n' _)() { check_page '$page'; }"
done

page_examples_are_quoted_exactly() {
    extract "$source/docs/processes.md"
    cmp snippet-002.c "$source/docs/examples/gzip-all.c"
}

page_flags_are_in_the_manual_and_the_completion() {
    local flag
    for flag in $(weir run --help | sed '1,/^Input/d' | grep -oE -- '--[a-z-]+' | sort -u); do
        grep -qF -- "${flag//-/\\-}" "$source/docs/man/weir.1" || complain "weir(1) lacks $flag"
        # shellcheck source=src/cli/completion.bash
        . "$source/src/cli/completion.bash"
        COMP_WORDS=(weir run "$flag") COMP_CWORD=2
        _weir
        [[ " ${COMPREPLY[*]} " == *" $flag "* ]] || complain "the completion lacks $flag"
    done
}

page_demo() { "$source/docs/demo.sh" "$build" | grep -F 'no-such-file'; }

run_tests page_
conclude
