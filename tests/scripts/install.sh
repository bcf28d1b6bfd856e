#!/bin/bash
# What a user gets: builds from a tarball and from a clone, used from outside through pkg-config.
# shellcheck disable=SC2046 # pkg-config prints several words
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"

# install_from DIRECTORY OPTION...
install_from() {
    prefix=$PWD/prefix
    (cd "$1" && ./configure --quiet --prefix="$prefix" CFLAGS=-O0 "${@:2}" && make -s -j "$(nproc)" install)
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib
}

links_both_ways() {
    cp "$source/docs/examples/gather.c" .
    cc gather.c -o shared $(pkg-config --cflags --libs weir)
    cc -static gather.c -o static $(pkg-config --cflags --libs weir)
    ./shared | grep '9! = 362880'
    ./static | grep '9! = 362880'
    same "$(objdump -p "$prefix/lib/libweir.so" | awk '/NEEDED/ && !/ld-linux|pthread/ {print $2}')" libc.so.6
}

# The header, the version script and the library's symbols are one list.
exports_its_header() {
    local name=$1 script=$2
    cc -fsyntax-only -aux-info declared -I"$prefix/include" -x c "$prefix/include/$name.h"
    grep "/$name.h:" declared | grep -oP 'weir_\w+(?<!_fn)(?= \()' | sort >in_header
    [ -s in_header ]
    grep -oE 'weir_\w+' "$source/$script" | sort | diff in_header -
    nm -D --defined-only "$prefix/lib/lib$name.so" | awk '$2 != "A" {sub(/@.*/, "", $3); print $3}' | sort | diff in_header -
    same "$(nm -g --defined-only "$prefix/lib/lib$name.a" | awk 'NF == 3 && $3 !~ /^weir_/')" ''
    local function
    while read -r function; do
        grep -qw "$function" "$prefix/share/man/man3/$name.3" || complain "$name(3) lacks $function"
    done <in_header
}

# A user's ThreadSanitizer build, against a library that was built without it.
finds_only_real_races() {
    cat >races.c <<'END'
#include <weir.h>
static weir_pool *pool;
static long cells[2000];
static int bump_job(weir_job *self, void *cell) { ++*(long *)cell; return 0; }
static void bump(void *cell) { ++*(long *)cell; }
static void bump_range(size_t i, size_t end, void *unused) { while (i < end) cells[i++]++; }
static void bump_all(void *unused) { for (int i = 0; i < 2000; i++) cells[i]++, weir_submit(pool, bump, &cells[i]); }
int main(int argc, char **argv)
{
    weir_job *job;
    weir_group *group;
    weir_pool_create(&pool, WEIR_POOL_OPTS(.workers = 2));
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 200; i++, weir_job_release(job)) {
            weir_start(pool, bump_job, cells, NULL, &job);
            if (argc > 1) cells[0]++;
            weir_job_wait(job, WEIR_FOREVER);
            cells[0]++;
        }
        weir_group_create(&group, pool, NULL);
        for (int i = 0; i < 2000; i++)
            weir_start(pool, bump_job, &cells[i], WEIR_JOB_OPTS(.group = group), NULL);
        weir_group_destroy(group);
        weir_for(pool, 2000, bump_range, NULL);
        weir_fork_join(pool, bump, cells, bump, cells + 1);
        bump_all(NULL);
        weir_pool_drain(pool, WEIR_FOREVER);
        weir_submit(pool, bump_all, NULL);
        weir_pool_drain(pool, WEIR_FOREVER);
        weir_spawn(pool, WEIR_COMMAND(.argv = WEIR_ARGV("echo"), .capture = true), NULL, &job);
        weir_job_wait(job, WEIR_FOREVER);
        cells[0] += weir_job_result(job)->out[0];
        weir_job_release(job);
    }
    return weir_pool_destroy(pool);
}
END
    cc -g -fsanitize=thread races.c -o races $(pkg-config --cflags --libs weir)
    gives 0 setarch -R ./races
    gives 66 setarch -R ./races with-a-race
}

test_from_a_tarball() {
    make -s -C "$build" dist
    tar -xf "$build"/weir-*.tar.gz
    install_from weir-*/ --without-{tbb,glib,concurrentqueue}
    links_both_ways
    exports_its_header weir src/weir.sym
    exports_its_header weir-ledger src/ledger/weir-ledger.sym
    cp "$source/docs/examples/sweep.c" .
    cc sweep.c -o sweep $(pkg-config --cflags --libs weir-ledger)
    same "$(./sweep sweep.db | wc -l)" 40
    prints 'a' "$prefix/bin/weir" run echo ::: a
    "$prefix/bin/weir-bench" --quick --json tasks/ring16 | jq -es 'length == 8 and all(.median > 0)'

    finds_only_real_races

    cat >user.cpp <<'END'
#include <weir-ledger.h>
int main()
{
    weir_pool *pool;
    weir_pool_create(&pool, WEIR_POOL_OPTS(.workers = 2, .processes = 1));
    weir_spawn(pool, WEIR_COMMAND(.argv = WEIR_ARGV("echo", "C++")), WEIR_JOB_OPTS(.attempts = 2), nullptr);
    return weir_pool_destroy(pool);
}
END
    c++ -std=c++20 -Wall -pedantic -Werror user.cpp -o user $(pkg-config --cflags --libs weir)
    prints C++ ./user
}

test_the_library_alone_from_a_clone() {
    git -C "$source" rev-parse 2>/dev/null || return 0 # this is a tarball
    git clone -q "$source" clone
    (cd clone && autoreconf -i 2>/dev/null)
    install_from clone --without-{check,sqlite,libpq,jansson,csv,glib,libuv,tbb,pthreadpool,concurrentqueue}
    links_both_ways
    same "$(git -C clone status --porcelain)" ''
}

run_tests test_
conclude
