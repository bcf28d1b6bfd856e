# shellcheck shell=bash
# shellcheck disable=SC2016,SC1083 # scripts and {placeholders} are meant literally
# The runs that made sqlite.sql and postgres.sql, with weir 0.1.0 and a `run` that names the ledger.
# Each job prints its key. Those with the value `late` failed, for want of the file `ready`.
format_1_jobs() {
    local job='echo "$WEIR_JOB_KEY" {#}; echo >>started; case "$*" in *late*) test -e ready ;; esac'
    printf '%s\n' 'Note,LR,Run Name' "${note-first},0.1,é" "second,0.1,é" ',"a""b\c",日本' 'x,late,y' >table
    run "$@" --table table sh -c "$job" sh {LR} '{Run Name}'
    run "$@" --table table sh -c "$job" sh {2}
    run "$@" -n2 sh -c "$job" sh {} ::: a b c late e
    run "$@" sh -c "$job" repeats {} ::: a b a a late
    run "$@" sh -c "$job" unused {1} ::: a late ::: 1 2
    printf '%s\0' $'two\nlines\t' '"\ /' $'\xff\xfe' 'ü😀' | run "$@" -0 sh -c "$job; printf %s \"\$1\"" bytes {}
}
