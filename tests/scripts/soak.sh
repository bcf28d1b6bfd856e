#!/bin/bash
# soak.sh soak: a billion tasks, ten million jobs and 200,000 children, on all CPUs and then on one.
# soak.sh repeat: the Check suites 50 times over, beside a busy loop for each CPU.
set -eu
if [ "$1" = soak ]; then
    export CK_RUN_CASE=soak WEIR_SOAK=${ROUNDS:-100}
    tests/check-property
    taskset -c "$(taskset -cp $$ | grep -oE '[0-9]+$')" tests/check-property
    exit
fi

shift
loads=()
trap '((${#loads[@]} == 0)) || kill "${loads[@]}"' EXIT
for _ in $(seq "${LOADS:-$(nproc)}"); do
    timeout 4h sh -c 'while :; do :; done' &
    loads+=($!)
done
for round in $(seq "${FIRST:-1}" "${ROUNDS:-50}"); do
    printf '%s\n' "$@" | WEIR_TEST_SEED=$round xargs -P 4 -I % sh -c '% >%.log 2>&1 || { cat %.log; exit 255; }'
    echo "round $round passed"
done
