#!/bin/sh
# Builds the tree another way, beside the present build, and runs tests there.
# Usage, from a build directory: variant.sh NAME
set -eu
source=$(cd "$(dirname "$0")/../.." && pwd)
name=$1
library='pool cpu for job wait group property spawn output stop'
no_peers='--without-glib --without-libuv --without-tbb --without-pthreadpool --disable-openmp'
options="--disable-shared $no_peers"
cc=gcc flags='-O1 -g' suites='' wrapper='' checker=$name

case $name in
valgrind)
    checker=valgrind
    wrapper='valgrind -q --error-exitcode=9 --fair-sched=yes --leak-check=full'
    ;;
helgrind)
    checker=valgrind flags="$flags -DWEIR_HELGRIND"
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
coverage) checker='' flags='-O0 --coverage -fprofile-update=atomic' ;;
clang) checker='' cc=clang flags=-O2 suites=$library ;;
*) exit 2 ;;
esac

mkdir -p "variants/$name"
cd "variants/$name"
# shellcheck disable=SC2086 # several options
[ -f Makefile ] || "$source/configure" --quiet $options CC=$cc CFLAGS="$flags" >/dev/null
set -- -s -j "$(nproc)" check LOG_COMPILER="$wrapper"
# shellcheck disable=SC2086 # one word for each suite
[ -z "${SUITES:-$suites}" ] || set -- "$@" TESTS="$(printf 'tests/check-%s ' ${SUITES:-$suites})"
WEIR_TEST_CHECKER=$checker WEIR_TEST_WRAPPER=$wrapper VERBOSE=1 TSAN_OPTIONS=halt_on_error=1 make "$@"
