#!/bin/sh
# Builds the tree another way, beside the present build, and runs tests there.
# Usage, from a build directory: variant.sh NAME
set -eu
source=$(cd "$(dirname "$0")/../.." && pwd)
name=$1
library='pool cpu for job wait group property spawn output stop starve host fork'
options='--disable-shared --disable-bench'
cc=gcc flags='-O1 -g' wrapper=''
ledger='ledger ledger-failures ledger-identity ledger-reading ledger-api'
command='stopping values command input examples terminal'
scripts="faults $ledger $command"
checker=$name

case $name in
valgrind)
    checker=valgrind scripts='ledger-api stopping values command input examples'
    wrapper='valgrind -q --error-exitcode=9 --fair-sched=yes --leak-check=full'
    # Valgrind takes a second to start the command, so it gets one test of each part.
    parts='sources_combine|failures|spilled|json|retries|sigterm|placeholders$'
    export ONLY="${ONLY:-$parts|fanout|gather|payout|pipeline|event|gzip|sweep}"
    ;;
helgrind)
    checker=valgrind flags="$flags -DWEIR_HELGRIND" scripts='ledger-api examples'
    wrapper='valgrind -q --error-exitcode=9 --fair-sched=yes --tool=helgrind --history-level=approx'
    wrapper="$wrapper --suppressions=$source/tests/helgrind.supp"
    ;;
tsan)
    flags="$flags -fsanitize=thread"
    wrapper='setarch -R' # older runtimes cannot cope with today's address randomisation
    ;;
asan)
    flags="$flags -fsanitize=address,undefined -fno-sanitize-recover=all"
    wrapper='setarch -R'
    ;;
coverage)
    flags='-O0 --coverage -fprofile-update=atomic' scripts="$ledger $command"
    ;;
clang) checker='' cc=clang flags=-O2 scripts='' ;;
musl | 32-bit)
    checker='' flags='-O2 -Werror' scripts=''
    if [ "$name" = musl ]; then cc=musl-gcc; else flags="$flags -m32"; fi
    options="$options --without-sqlite --without-libpq --without-jansson --without-csv"
    options="$options CHECK_CFLAGS=-I$source/tests/port CHECK_LIBS=-lc"
    ;;
*) exit 2 ;;
esac

mkdir -p "variants/$name"
cd "variants/$name"
# shellcheck disable=SC2086 # several options
[ -f Makefile ] || "$source/configure" --quiet $options CC=$cc CFLAGS="$flags" >/dev/null
find . -name '*.gcda' -delete
tests=
[ -n "${SUITES-}" ] || for script in $scripts; do tests="$tests tests/scripts/$script.sh"; done
for suite in ${SUITES:-$library}; do tests="$tests tests/check-$suite"; done
echo "== $name"
WEIR_TEST_CHECKER=$checker WEIR_TEST_WRAPPER=$wrapper VERBOSE=1 TSAN_OPTIONS=halt_on_error=1 \
    make -s -j "$(nproc)" check LOG_COMPILER="$wrapper" TESTS="$tests"
[ "$name" != coverage ] ||
    gcovr --root "$source" --filter "$source/src/" --fail-under-line 90 --output coverage.txt --print-summary .
