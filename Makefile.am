ACLOCAL_AMFLAGS = -I build-aux
WARNINGS = -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
AM_CPPFLAGS = -D_GNU_SOURCE=1 -D_FILE_OFFSET_BITS=64 -I$(srcdir)/include -I$(srcdir)/src \
	$(SQLITE_CFLAGS) $(LIBPQ_CFLAGS) $(JANSSON_CFLAGS) $(CHECK_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fvisibility=hidden -fno-plt $(WARNINGS)
AM_CXXFLAGS = -std=c++17 -pthread -Wall -Wextra

bin_PROGRAMS =
noinst_PROGRAMS =
EXTRA_DIST = LICENSE bootstrap .ci/run .clang-format .clang-tidy

# ---- libweir ----

include_HEADERS = include/weir.h
pkgconfig_DATA = weir.pc
lib_LTLIBRARIES = libweir.la
noinst_LTLIBRARIES = src/libcore.la
EXTRA_DIST += src/weir.sym

src_libcore_la_SOURCES = $(CORE_SOURCES)
CORE_SOURCES = \
	src/weir.c \
	src/base/buffer.h src/base/clock.h src/base/heap.h src/base/list.h src/base/opts.h \
	src/base/temp.h \
	src/job/accept.c src/job/alloc.c src/job/circle.c src/job/counts.c src/job/group.c \
	src/job/handle.c src/job/holds.c src/job/internal.h src/job/job.h src/job/life.c \
	src/job/limit.h src/job/members.c src/job/needs.c src/job/result.c src/job/sched.c \
	src/job/sleepers.c src/job/timer.c src/job/timer.h src/job/wait.c \
	src/os/atomic.c src/os/atomic.h src/os/child.c src/os/child.h src/os/cpu.c src/os/cpu.h \
	src/os/debug.h src/os/fd.c src/os/fd.h src/os/fpu.h src/os/lock.c src/os/lock.h \
	src/os/parker.c src/os/parker.h src/os/poller.c src/os/poller.h src/os/proc.c src/os/proc.h \
	src/os/thread.c src/os/thread.h \
	src/pool/deque.c src/pool/deque.h src/pool/fork.c src/pool/fork.h src/pool/guest.c \
	src/pool/idle.c src/pool/internal.h src/pool/loop.c src/pool/pace.c src/pool/pace.h \
	src/pool/pool.c src/pool/pool.h src/pool/reduce.c src/pool/ring.c src/pool/ring.h \
	src/pool/run.h src/pool/state.c src/pool/submit.c src/pool/threads.c src/pool/worker.c \
	src/process/child.c src/process/command.c src/process/environment.c \
	src/process/environment.h src/process/inbox.c src/process/internal.h src/process/launch.c \
	src/process/lookup.c src/process/outcome.c src/process/output.c src/process/process.c \
	src/process/process.h src/process/reaper.c src/process/spawn.c src/process/state.c \
	src/process/terminal.c src/process/tree.c src/process/tree.h

libweir_la_SOURCES =
libweir_la_LIBADD = src/libcore.la
libweir_la_LDFLAGS = -version-info 1:0:1 -Wl,--version-script=$(srcdir)/src/weir.sym
EXTRA_libweir_la_DEPENDENCIES = src/weir.sym

# ---- libweir-ledger ----

include_HEADERS += include/weir-ledger.h
pkgconfig_DATA += weir-ledger.pc
lib_LTLIBRARIES += libweir-ledger.la
noinst_LTLIBRARIES += src/libledger.la
EXTRA_DIST += src/ledger/weir-ledger.sym

src_libledger_la_SOURCES = \
	src/ledger/callbacks.c src/ledger/claim.c src/ledger/commit.c src/ledger/count.c \
	src/ledger/dbthread.c src/ledger/dbthread.h src/ledger/journal.c src/ledger/journal.h \
	src/ledger/key.c src/ledger/key.h src/ledger/ledger.c src/ledger/ledger.h src/ledger/list.c \
	src/ledger/liveness.c src/ledger/liveness.h src/ledger/load.c src/ledger/local_list.c \
	src/ledger/local_list.h src/ledger/location.c src/ledger/location.h src/ledger/pace.c \
	src/ledger/runners.c src/ledger/schema.c src/ledger/sql.c src/ledger/sql.h \
	src/ledger/store.c src/ledger/store.h src/ledger/txn.c src/ledger/walk.c src/ledger/work.c \
	src/ledger/work.h
if HAVE_SQLITE
src_libledger_la_SOURCES += src/ledger/sqlite.c src/ledger/lockfile.c src/ledger/lockfile.h \
	src/ledger/dbfile.c src/ledger/dbfile.h
endif
if HAVE_LIBPQ
src_libledger_la_SOURCES += src/ledger/postgres.c src/ledger/libpq.c src/ledger/libpq.h \
	src/ledger/connect.c src/ledger/connect.h
endif
src_libledger_la_LIBADD = $(SQLITE_LIBS) $(DL_LIBS)

libweir_ledger_la_SOURCES =
libweir_ledger_la_LIBADD = src/libledger.la libweir.la
libweir_ledger_la_LDFLAGS = -version-info 1:0:1 \
	-Wl,--version-script=$(srcdir)/src/ledger/weir-ledger.sym
EXTRA_libweir_ledger_la_DEPENDENCIES = src/ledger/weir-ledger.sym

# Visibility does nothing for an archive, where names such as pool_create would clash with a user's.
install-exec-hook:
	for lib in $(lib_LTLIBRARIES:.la=); do archive='$(DESTDIR)$(libdir)'/$$lib.a; \
	  test -f "$$archive" || continue; \
	  $(CC) $(CFLAGS) -r -nostdlib -Wl,--whole-archive "$$archive" -o $$lib.o && \
	  $(OBJCOPY) --wildcard -G 'weir_*' -G '__x86.*' $$lib.o && \
	  rm "$$archive" && $(AR) rcs "$$archive" $$lib.o && rm $$lib.o || exit; \
	done

# ---- weir ----

if BUILD_COMMAND
bin_PROGRAMS += weir
completiondir = $(datadir)/bash-completion/completions
completion_DATA = completion/weir
endif
COMMAND_SOURCES = \
	src/cli/main.c \
	src/cli/common/json.c src/cli/common/json.h src/cli/common/number.c src/cli/common/number.h \
	src/cli/common/path.c src/cli/common/path.h src/cli/common/problem.c \
	src/cli/common/problem.h src/cli/common/text.c src/cli/common/text.h \
	src/cli/input/cells.c src/cli/input/cells.h src/cli/input/input.c src/cli/input/input.h \
	src/cli/input/lines.c src/cli/input/lines.h src/cli/input/rows.c src/cli/input/rows.h \
	src/cli/input/source.c src/cli/input/source.h src/cli/input/table.c src/cli/input/table.h \
	src/cli/ledger/batches.c src/cli/ledger/batches.h src/cli/ledger/identity.c \
	src/cli/ledger/identity.h src/cli/ledger/reading.c src/cli/ledger/reading.h \
	src/cli/ledger/results.c src/cli/ledger/runner.c src/cli/ledger/runner.h \
	src/cli/ledger/sheet.c src/cli/ledger/sheet.h src/cli/ledger/status.c \
	src/cli/options/flags.c src/cli/options/flags.h src/cli/options/help.c \
	src/cli/options/options.c src/cli/options/options.h \
	src/cli/output/joblog.c src/cli/output/joblog.h src/cli/output/json_record.c \
	src/cli/output/json_record.h src/cli/output/printer.c src/cli/output/printer.h \
	src/cli/output/report.h src/cli/output/results.c src/cli/output/results.h \
	src/cli/output/spool.c src/cli/output/spool.h src/cli/output/tally.c src/cli/output/tally.h \
	src/cli/output/writer.c src/cli/output/writer.h \
	src/cli/run/descriptors.c src/cli/run/dry_run.c src/cli/run/feed.c src/cli/run/feed.h \
	src/cli/run/guardian.c src/cli/run/guardian.h src/cli/run/internal.h src/cli/run/job.c \
	src/cli/run/queue.c src/cli/run/queue.h src/cli/run/run.c src/cli/run/run.h \
	src/cli/run/signals.c src/cli/run/stop.c src/cli/run/sweep.c src/cli/run/sweep.h \
	src/cli/template/bashisms.c src/cli/template/expand.c src/cli/template/guard.c \
	src/cli/template/guard.h src/cli/template/habits.h src/cli/template/hazards.c \
	src/cli/template/hazards.h src/cli/template/internal.h src/cli/template/operators.c \
	src/cli/template/placeholder.c src/cli/template/placeholder.h src/cli/template/programs.c \
	src/cli/template/programs.h src/cli/template/script.c src/cli/template/script.h \
	src/cli/template/template.c src/cli/template/template.h
weir_SOURCES = $(COMMAND_SOURCES)
weir_LDADD = libweir-ledger.la libweir.la $(JANSSON_LIBS) -lcsv

completion/weir: src/cli/completion.bash
	$(AM_V_GEN)$(MKDIR_P) completion && cp $(srcdir)/src/cli/completion.bash $@
EXTRA_DIST += src/cli/completion.bash
CLEANFILES = completion/weir tests/fuzzer

# ---- The manual and the examples ----

dist_man_MANS = docs/man/weir.1 docs/man/weir.3 docs/man/weir-ledger.3
dist_doc_DATA = README docs/architecture.md docs/changelog.md docs/command.md docs/ledger.md \
	docs/library.md docs/performance.md docs/performance.svg docs/processes.md docs/testing.md
EXTRA_DIST += docs/demo.sh bench/publish.sh

noinst_PROGRAMS += docs/examples/fanout docs/examples/gather docs/examples/payout \
	docs/examples/pipeline docs/examples/event-loop docs/examples/gzip-all docs/examples/sweep \
	docs/examples/quicksort docs/examples/pi
LDADD = libweir.la
docs_examples_sweep_LDADD = libweir-ledger.la libweir.la

# ---- weir-bench ----

if BUILD_BENCH
bin_PROGRAMS += weir-bench
endif
weir_bench_SOURCES = \
	bench/bench.h bench/helpers.c bench/ledgers.c bench/ledgers.h bench/main.c \
	bench/measure.c bench/plan.c bench/recursions.h bench/report.c \
	bench/peers/textbook.c bench/peers/weir.c \
	bench/scenarios/calls.c bench/scenarios/children.c bench/scenarios/command.c \
	bench/scenarios/footprint.c bench/scenarios/futures.c bench/scenarios/hash.c \
	bench/scenarios/latency.c bench/scenarios/loops.c bench/scenarios/spawn.c \
	bench/scenarios/recursive.c bench/scenarios/tasks.c bench/scenarios/timers.c
weir_bench_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/bench $(GLIB_CFLAGS) $(LIBUV_CFLAGS) $(TBB_CFLAGS)
weir_bench_CFLAGS = $(AM_CFLAGS) $(OPENMP_CFLAGS)
weir_bench_LDFLAGS = $(OPENMP_CFLAGS)
weir_bench_LDADD = libweir-ledger.la libweir.la $(SQLITE_LIBS) $(LIBPQ_LIBS) \
	$(JANSSON_LIBS) $(GLIB_LIBS) $(LIBUV_LIBS) $(TBB_LIBS)
if HAVE_SQLITE
weir_bench_SOURCES += bench/scenarios/sqlite.c
endif
if HAVE_LIBPQ
weir_bench_SOURCES += bench/scenarios/postgres.c
endif
if HAVE_GLIB
weir_bench_SOURCES += bench/peers/glib.c
endif
if HAVE_LIBUV
weir_bench_SOURCES += bench/peers/libuv.c
endif
if HAVE_OPENMP
weir_bench_SOURCES += bench/peers/openmp.c
endif
if HAVE_PTHREADPOOL
weir_bench_SOURCES += bench/peers/pthreadpool.c
weir_bench_LDADD += -lpthreadpool
endif
if HAVE_CONCURRENTQUEUE
weir_bench_SOURCES += bench/peers/moodycamel.cpp
endif
if HAVE_TBB
weir_bench_SOURCES += bench/peers/tbb.cpp
endif
if HAVE_CXX_PEER
weir_bench_LINK = $(CXXLINK) $(weir_bench_LDFLAGS)
else
weir_bench_LINK = $(LINK) $(weir_bench_LDFLAGS)
endif

# ---- Tests ----

SUITES = tests/check-pool tests/check-cpu tests/check-for tests/check-job tests/check-wait \
	tests/check-group tests/check-property tests/check-spawn tests/check-output tests/check-stop \
	tests/check-starve tests/check-host tests/check-fork tests/check-scale
SCRIPT_SUITES = tests/scripts/ledger.sh tests/scripts/faults.sh tests/scripts/ledger-failures.sh \
	tests/scripts/ledger-identity.sh tests/scripts/ledger-reading.sh tests/scripts/ledger-api.sh \
	tests/scripts/stopping.sh tests/scripts/habits.sh tests/scripts/values.sh \
	tests/scripts/command.sh tests/scripts/input.sh tests/scripts/examples.sh \
	tests/scripts/terminal.sh tests/scripts/docs.sh
TEST_EXTENSIONS = .sh
TESTS =
if HAVE_CHECK
check_LTLIBRARIES = tests/libsupport.la tests/libchecked.la
check_PROGRAMS = $(SUITES) tests/check-ledger tests/check-terminal tests/check-faults
if BUILD_COMMAND
check_PROGRAMS += tests/faulty-weir
TESTS += $(SCRIPT_SUITES)
endif
TESTS += $(SUITES)
endif

tests_libsupport_la_SOURCES = tests/support.c tests/support.h tests/spawning.c tests/spawning.h
# The library with its assertions. Linking it this way also lets tests make its calls fail.
tests_libchecked_la_SOURCES = $(CORE_SOURCES)
tests_libchecked_la_CPPFLAGS = $(AM_CPPFLAGS) -DWEIR_DEBUG
tests_libchecked_la_LIBTOOLFLAGS = --tag=disable-shared
TEST_LIBS = tests/libsupport.la tests/libchecked.la $(CHECK_LIBS)
tests_check_pool_SOURCES = tests/pool.c
tests_check_pool_LDADD = $(TEST_LIBS)
tests_check_cpu_SOURCES = tests/cpu.c
tests_check_cpu_LDADD = $(TEST_LIBS)
tests_check_for_SOURCES = tests/for.c
tests_check_for_LDADD = $(TEST_LIBS) -lm
tests_check_job_SOURCES = tests/job.c
tests_check_job_LDADD = $(TEST_LIBS)
tests_check_wait_SOURCES = tests/wait.c
tests_check_wait_LDADD = $(TEST_LIBS)
tests_check_group_SOURCES = tests/group.c
tests_check_group_LDADD = $(TEST_LIBS)
tests_check_property_SOURCES = tests/property.c
tests_check_property_LDADD = $(TEST_LIBS)
tests_check_spawn_SOURCES = tests/spawn.c
tests_check_spawn_LDADD = $(TEST_LIBS)
tests_check_output_SOURCES = tests/output.c
tests_check_output_LDADD = $(TEST_LIBS)
tests_check_stop_SOURCES = tests/stop.c
tests_check_stop_LDADD = $(TEST_LIBS)
tests_check_starve_SOURCES = tests/starve.c
tests_check_starve_LDADD = $(TEST_LIBS)
tests_check_host_SOURCES = tests/host.c
tests_check_host_LDADD = $(TEST_LIBS)
tests_check_fork_SOURCES = tests/fork.c
tests_check_fork_LDADD = $(TEST_LIBS) -lm
tests_check_scale_SOURCES = tests/scale.c
tests_check_scale_LDADD = $(TEST_LIBS)
tests_check_scale_LDFLAGS = -Wl,--wrap=os_park,--wrap=os_unpark
tests_check_terminal_SOURCES = tests/terminal.c
tests_check_terminal_LDADD = $(TEST_LIBS)
tests_check_ledger_SOURCES = tests/ledger.c
tests_check_ledger_LDADD = src/libledger.la $(TEST_LIBS)

INJECT = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=aligned_alloc \
	-Wl,--wrap=memfd_create,--wrap=timerfd_create,--wrap=pthread_create,--wrap=posix_spawn,--wrap=pipe2,--wrap=eventfd \
	-Wl,--wrap=epoll_create1,--wrap=epoll_ctl,--wrap=write,--wrap=pwrite64 \
	-Wl,--wrap=sqlite3_prepare_v2,--wrap=sqlite3_step,--wrap=dlsym
tests_check_faults_SOURCES = tests/faults.c tests/inject.c tests/inject.h
tests_check_faults_LDADD = src/libledger.la $(TEST_LIBS)
tests_check_faults_LDFLAGS = $(INJECT)
tests_faulty_weir_SOURCES = $(COMMAND_SOURCES) tests/inject.c
tests_faulty_weir_LDADD = src/libledger.la tests/libchecked.la $(JANSSON_LIBS) -lcsv
tests_faulty_weir_LDFLAGS = $(INJECT)

SCRIPTS_DIR = $(abs_srcdir)/tests/scripts
EXTRA_DIST += \
	tests/fuzz/parsers.c tests/fuzz/words tests/helgrind.supp tests/format-1 \
	tests/model/check.sh tests/model/pool.pml tests/port/check.h \
	tests/scripts/command.sh tests/scripts/docs.sh tests/scripts/examples.sh \
	tests/scripts/faults.sh tests/scripts/fuzz.sh tests/scripts/habits.sh \
	tests/scripts/install.sh tests/scripts/ledger-api.sh tests/scripts/ledger.sh \
	tests/scripts/lib.sh tests/scripts/lint.sh tests/scripts/mutate.sh \
	tests/scripts/partition.sh tests/scripts/postgres.sh tests/scripts/soak.sh \
	tests/scripts/terminal.sh tests/scripts/variant.sh tests/scripts/values.sh \
	tests/scripts/input.sh tests/scripts/stopping.sh tests/habits.txt \
	tests/scripts/ledger-lib.sh tests/scripts/ledger-failures.sh \
	tests/scripts/ledger-identity.sh tests/scripts/ledger-reading.sh tests/scripts/slurm.sh
AM_DISTCHECK_CONFIGURE_FLAGS = --disable-bench

check-valgrind check-helgrind check-tsan check-asan check-coverage check-clang check-musl check-32-bit:
	@$(SCRIPTS_DIR)/variant.sh $(@:check-%=%)

lint:
	$(SCRIPTS_DIR)/lint.sh

check-all:
	$(MAKE) -j "$$(nproc)" check VERBOSE=1
	@grep -hE '^[0-9]+%: Checks|^[0-9]+ passed|^[0-9]+ faults' tests/*.log tests/scripts/*.log
	$(MAKE) lint check-tsan check-asan check-valgrind check-helgrind check-coverage
	$(MAKE) check-clang check-musl $$(test "$$(uname -m)" != x86_64 || echo check-32-bit)
	$(srcdir)/tests/model/check.sh
	$(SCRIPTS_DIR)/fuzz.sh 30000
	$(SCRIPTS_DIR)/install.sh
	./weir-bench --quick > bench.log && tail -n 1 bench.log
	$(MAKE) -s -j "$$(nproc)" distcheck TESTS='$(DIST_SUITES) $(SUITES)'

# Every suite has just run, so the tarball repeats those that read other files of the tree.
DIST_SUITES = tests/scripts/docs.sh tests/scripts/examples.sh tests/scripts/habits.sh \
	tests/scripts/ledger-identity.sh tests/scripts/command.sh

check-long: all $(check_PROGRAMS)
	$(MAKE) -s -j "$$(nproc)" distcheck
	$(srcdir)/tests/model/check.sh long
	$(SCRIPTS_DIR)/fuzz.sh 3000000
	$(SCRIPTS_DIR)/mutate.sh
	WEIR_TEST_LONG=1 $(SCRIPTS_DIR)/variant.sh asan
	$(SCRIPTS_DIR)/partition.sh || test $$? = 77
	$(SCRIPTS_DIR)/slurm.sh || test $$? = 77
	$(SCRIPTS_DIR)/soak.sh soak
	$(SCRIPTS_DIR)/soak.sh repeat $(SUITES)

distclean-local:
	rm -rf variants bench.log

.PHONY: check-valgrind check-helgrind check-tsan check-asan check-coverage check-clang check-musl \
	check-32-bit lint check-all check-long
