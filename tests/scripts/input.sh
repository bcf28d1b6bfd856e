#!/bin/bash
# weir run: lists and tables, as people save them.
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
    bad 'x.txt,1\ny.txt,2\n' 'line 1: this looks like data' {1}
    bad 'a\tb\n1\t"5 in\n2\tx\n3\t6"\n' 'line 2: a quote runs on to line 4'
    bad 'a,b\n1,2\na,b\n' 'line 3: the header comes again'
    bad '\xff\xfea\0,\0b\0\n\0' 'UTF-16'
}

test_overlong_input_is_refused_at_once() {
    refuses 'line 2: longer than the limit' weir run echo < <(echo a && tr '\0' x </dev/zero)
    same "$(cat out)" a
    refuses 'line 3: a quoted cell is not closed within' weir run --table - echo < <(printf 'a\n1\n"' && yes)
    under_valgrind || prints 131072 weir run sh -c 'echo "$1" | wc -c' sh < <(printf '%131071s' x)
}

test_paired_lines_go_by_their_number() {
    printf 'S1\n\nS3\n' >ids
    printf 'a\nb\n\nd\n' >files
    refuses 'ids, line 2: it is blank, but is paired' weir run -k echo :::: ids ::::+ files
    same "$(cat out)" ''
    refuses 'ids, line 2' weir run --link echo :::: ids ::: a b c
    printf 'a\n\nc\n\n\n' >files
    prints 'S1 a|S3 c' weir run -k echo :::: ids ::::+ files
    same "$(cat err)" ''
    prints 'a 1|b 2|c 1' weir run -k --link echo ::: a b c :::: - <<<$'1\n2'
}

test_rows_that_are_no_jobs_are_refused() {
    mkdir -p work/a work/b
    odd() {
        printf %b "$1" >table
        refuses "$2" weir run --table table rm -r "${3:-work/{dir\}}"
        said --all-rows
        ls -d work/a work/b
    }
    odd 'name,dir\nx,a\ny,\n' 'line 3: column 2 (dir) is empty'
    odd 'name,dir\nx,a\ny,  \n' 'line 3: column 2 (dir) is empty' work/{2}
    odd 'dir,note,size\na,x,17000\nb,y,180\nTotal,,17180\n' 'line 4: this looks like a row of totals'
    odd 'dir,size\na,1\nb,2\nSum,3\n' 'line 4: this looks like a row of totals'
    odd 'dir,size\na,1\nb,2\n,3\n' 'line 4: this looks like a row of totals' {size}
    odd 'dir,size,time\n-,kg,(s)\na,1,2\n' 'line 2: this looks like a row of units'
    odd 'dir,size\nname,[kg]\na,1\n' 'line 2: this looks like a row of units'
    odd '```\ndir\na\n```\n' 'line 4: this looks like a code fence'
    prints '[][Total]' weir run -k --all-rows --table - printf '[%s]' {a} <<<$'a,b\n,1\nTotal,1'
    prints 'mean|sum|m' weir run -k --table - echo {pool} <<<$'pool,lr,note\nmean,1,\nsum,2,\nm,3,x'
    prints 1 weir run --table - echo {id} <<<$'#id\tv\n1\t2'
    prints 'm auto' weir run --table - echo <<<$'size,lr\nm,auto'
}

test_cells_are_read_as_typed() {
    prints '["Hi" she said][ x ][5"]' weir run --table - printf '[%s]' <<<$'a\tb\tc\n"Hi" she said\t x \t5"'
    prints '[ x ]["a" and "b"][c,d]' weir run --table - printf '[%s]' <<<$'a,b,c\n x ,"a" and "b","c,d"'
    prints '[x][y, z]' weir run --table - printf '[%s]' <<<$'a, b\nx, "y, z"'
}

test_a_file_that_is_rewritten_gives_no_other_jobs() {
    printf 'n\n1\n2\n' >table
    prints 'a 1|a 2|b 1|b 2' weir run -k -j1 -a - --table table --shell 'printf "n\n8\n9\n" >table; echo {1} {n}' \
        < <(echo a && eventually grep -q 8 table && echo b)
    # Too large to hold, and much further than weir reads ahead.
    { echo n && seq -f '1%03000g' 1200; } >table
    refuses 'table changed while it was being read' weir run -j1 --table table \
        --shell '[ {#} != 1 ] || tr 01 22 <table 1<>table; echo {n} | tr -s 0 | cut -c 1-2'
    same "$(sort -u out)" 10
}

test_delimiters() {
    prints '[a][ b][]' weir run -k -d, printf '[%s]' < <(printf 'a, b,,')
    prints '[a][][b]' weir run -k -d '\n' printf '[%s]' <<<$'a\n\nb'
    prints '[a][b]' weir run -k -d '\x3b' printf '[%s]' < <(printf 'a;b')
    refuses '-d takes one character' weir run -d ab echo
    refuses 'a NUL byte' weir run -d, echo < <(printf 'a\0b')
}

test_jobs_get_fewer_values_so_that_they_fit() {
    ! instrumented || return 0
    seq -f 'some/long/path/%060g' 60000 >list
    weir run -k -n60000 -a list printf '%s\n' | cmp - list
    head -n 9000 list >part
    weir run -k -n9000 -a part --shell '/usr/bin/printf "%s\n" {}' | cmp - part
    same "$(weir run -n9000 -a part --shell 'printf "%s\n" "{}"' | wc -w)" 9000
    printf '%131071s\n' x >line
    weir run -a line --shell '/usr/bin/printf "%s\n" {}' | cmp - line
}

run_tests test_
conclude
