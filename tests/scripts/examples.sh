#!/bin/bash
# The programs in docs/examples.
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
for example in "$source"/docs/examples/*.c; do
    launcher "docs/examples/$(basename "$example" .c)"
done

test_fanout() {
    seq 40 | tee list | xargs -I % sh -c 'echo % >%'
    gives 1 fanout < <(cat list && echo missing)
    said 'failed: missing: exit 1'
    same "$(sha256sum -c out | grep -c OK)" 40
}

test_gather() {
    gives 0 gather
    same "$(cut -d' ' -f3 out | paste -sd' ')" '1 2 6 24 120 720 5040 40320 362880'
}

test_sort() {
    prints '200000 of 200000 in place' quicksort
}

test_pi() {
    prints 3.1415926536 pi
}

test_payout() {
    gives 0 payout
    # A bill's timeout is one second, which a checker can use up.
    under_valgrind || same "$(paste -sd'|' out)" 'bill 42: timed out|99 approved, 490 paid in bonuses'
    grep -q 'bill 42: timed out' out
}

test_pipeline() {
    seq -f 'line %g' 200000 >text
    pipeline <text | cmp - <(tr '[:lower:]' '[:upper:]' <text)
}

test_event_loop() {
    gives 0 event-loop < <(printf '10000\n%.0s' {1..30} && echo 100)
    same "$(sort -n out | uniq -c | xargs)" '1 100: 25 30 10000: 1229'
}

test_gzip_all() {
    seq 1000 | tee a >b
    gives 1 gzip-all a missing b
    said 'missing: exit 1'
    zcat a.gz | cmp - <(seq 1000)
    [ -e b.gz ]
}

test_gzip_all_stops_on_ctrl_c() {
    mkdir bin
    printf '#!/bin/sh\necho $$ >>pids; exec sleep 60\n' >bin/gzip
    chmod +x bin/gzip
    PATH=$PWD/bin:$PATH gzip-all 1 2 3 4 5 6 2>err &
    local program=$! status=0 pid
    eventually has_lines 4 pids
    kill -INT $program
    wait $program || status=$?
    same "$status $(grep -c cancelled err) $(wc -l <pids)" '1 6 4'
    while read -r pid; do is_gone "$pid"; done <pids
}

test_sweep() {
    grep -q DWITH_SQLITE=1 "$build/Makefile" || return 0
    sweep sweep.db >one &
    sweep sweep.db >two
    wait $!
    same "$(sort -u one two | wc -l) $(cat one two | wc -l)" '40 40'
    same "$(weir results sweep.db | sed -n 2p | cut -d, -f1-3)" '0.01,0.4457,succeeded'
}

run_tests test_
conclude
