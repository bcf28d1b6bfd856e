#!/bin/sh
# Usage, from a build directory: fuzz.sh RUNS
set -eu
source=$(cd "$(dirname "$0")/../.." && pwd)
fuzzer=$PWD/tests/fuzzer
(cd "$source/src" && clang -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -D_GNU_SOURCE -I../include -I. -o "$fuzzer" ../tests/fuzz/parsers.c os/cpu.c os/fd.c \
    cli/input/*.c cli/template/*.c cli/common/number.c \
    cli/common/path.c cli/common/problem.c cli/common/text.c -lcsv)

scratch=$(mktemp -d -p "$([ -w /dev/shm ] && echo /dev/shm || echo /tmp)")
trap 'rm -rf "$scratch"' EXIT
for parser in template shell duration list table cgroup; do
    (cd "$scratch" && WEIR_FUZZ=$parser setarch -R "$fuzzer" -seed="${WEIR_TEST_SEED:-1}" -runs="$1" \
        -max_len=400 -dict="$source/tests/fuzz/words" -artifact_prefix="$fuzzer-" >log 2>&1) ||
        { tail -n 40 "$scratch/log" && exit 1; }
    echo "$parser: $(tail -n 1 "$scratch/log")"
done
