#!/bin/bash
# Breaks locking and ordering on purpose, one line at a time, and checks that a test notices.
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
make -s dist && tar -xf weir-*.tar.gz -C "$scratch" && cd "$scratch"/weir-*/ && mkdir build && cd build || exit 1

# Most mutants hang, so time limits are short. The same run must pass without the mutation.
suite_passes() {
    SUITES=$2 CK_RUN_CASE=${2/stop/pidfd} CK_TIMEOUT_MULTIPLIER=0.15 ../tests/scripts/variant.sh "$1" >log 2>&1
}

# mutant WHAT FILE SED-SCRIPT VARIANT SUITE
mutant() {
    suite_passes "$4" "$5" || { cat log && exit 1; }
    cp "../src/$2" original
    sed -i -E "$3" "../src/$2"
    local verdict=caught
    if cmp -s original "../src/$2"; then
        verdict='NOT APPLIED'
    elif suite_passes "$4" "$5"; then
        verdict=SURVIVED
    elif ! grep -q '^FAIL' log; then
        verdict='DID NOT BUILD'
    fi
    cp original "../src/$2"
    echo "$verdict: $1 ($(grep -m 1 -oE ':[EF]:\w+:\w+' log | cut -d: -f4))"
    if [ "$verdict" = caught ]; then passed=$((passed + 1)); else failed=$((failed + 1)); fi
}

mutant 'the tail is published without release' pool/ring.h \
    's/store_release\(ring->tail/store_relaxed(ring->tail/' tsan pool
mutant 'workers take from the ring with no lock' pool/ring.c '/os_(un)?lock\(&ring->take_lock/d' clang pool
mutant 'a worker sleeps without a second look' pool/idle.c '/the second look, which/d' clang pool
mutant 'a woken worker does not wake the next' pool/worker.c '/^ +pass_on\(self/s/pass_on/(void)/' clang pool
mutant 'planned jobs do not keep the pool open' job/life.c 's/ && sched->planned == 0//' clang job
mutant 'a lender goes on without its slot' job/wait.c 's/while \(own && /while (false \&\& /' clang starve
mutant 'a signal does not wait for spawns in flight' process/inbox.c \
    's/inbox->spawning \+ inbox->live == 0 && !inbox->signals/inbox->live == 0 \&\& !inbox->signals/' clang stop
conclude
