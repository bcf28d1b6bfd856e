AC_PREREQ([2.69])
AC_INIT([weir], [0.2.0])
AC_CONFIG_SRCDIR([src/weir.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT
AC_CHECK_TOOL([OBJCOPY], [objcopy])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR
AC_CHECK_FUNCS([posix_spawn_file_actions_addclosefrom_np])

dnl WEIR_OPTIONAL(NAME, name, what it is for, test that sets found=yes)
dnl Used if found; --with-name insists on it, and --without-name leaves it out.
AC_DEFUN([WEIR_OPTIONAL], [
  AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [leave out $3])], [], [with_$2=check])
  found=no
  AS_IF([test "$with_$2" != no], [$4])
  AS_IF([test "$with_$2$found" = yesno], [AC_MSG_ERROR([$2 was asked for and not found])])
  AS_IF([test "$found" = yes], [AC_DEFINE([WITH_$1], [1])], [AC_DEFINE([WITH_$1], [0])])
  AM_CONDITIONAL([HAVE_$1], [test "$found" = yes])
  with_$2=$found
])
AC_DEFUN([WEIR_PACKAGE],
  [WEIR_OPTIONAL([$1], [$2], [$3], [PKG_CHECK_MODULES([$1], [$4], [found=yes], [:])])])
AC_DEFUN([WEIR_LIBRARY],
  [WEIR_OPTIONAL([$1], [$2], [$3], [AC_CHECK_HEADER([$2.h], [AC_CHECK_LIB([$2], [$4], [found=yes])])])])

WEIR_PACKAGE([SQLITE], [sqlite], [SQLite ledgers], [sqlite3 >= 3.35])
WEIR_PACKAGE([LIBPQ], [libpq], [PostgreSQL ledgers], [libpq >= 14])
WEIR_PACKAGE([JANSSON], [jansson], [the weir and weir-bench commands], [jansson >= 2.11])
WEIR_LIBRARY([CSV], [csv], [the weir command], [csv_parse])
WEIR_PACKAGE([CHECK], [check], [the tests], [check >= 0.15])

WEIR_PACKAGE([GLIB], [glib], [GLib as a peer in weir-bench], [glib-2.0])
WEIR_PACKAGE([LIBUV], [libuv], [libuv as a peer in weir-bench], [libuv])
WEIR_LIBRARY([PTHREADPOOL], [pthreadpool], [pthreadpool as a peer in weir-bench],
  [pthreadpool_create])
WEIR_OPTIONAL([TBB], [tbb], [oneTBB as a peer in weir-bench], [
  AC_LANG_PUSH([C++])
  PKG_CHECK_MODULES([TBB], [tbb >= 2021],
    [AC_COMPILE_IFELSE([AC_LANG_PROGRAM([#include <oneapi/tbb/version.h>])], [found=yes])], [:])
  AC_LANG_POP([C++])])
WEIR_OPTIONAL([CONCURRENTQUEUE], [concurrentqueue], [concurrentqueue as a peer in weir-bench], [
  AC_LANG_PUSH([C++])
  AC_CHECK_HEADER([concurrentqueue/blockingconcurrentqueue.h], [found=yes])
  AC_LANG_POP([C++])])
AM_CONDITIONAL([HAVE_CXX_PEER], [test "$with_tbb$with_concurrentqueue" != nono])
AC_OPENMP
AC_ARG_ENABLE([bench], [AS_HELP_STRING([--disable-bench], [leave out weir-bench])])
AM_CONDITIONAL([BUILD_BENCH], [test "$with_jansson" = yes && test "$enable_bench" != no])
AM_CONDITIONAL([HAVE_OPENMP], [test -n "$OPENMP_CFLAGS"])
AM_CONDITIONAL([BUILD_COMMAND], [test "$with_jansson$with_csv" = yesyes])

AS_IF([test "$with_sqlite" = yes], [LEDGER_PACKAGES=sqlite3])
AS_IF([test "$with_libpq" = yes], [
  AC_DEFINE_UNQUOTED([LIBPQ_DIRECTORY], ["$($PKG_CONFIG --variable=libdir libpq)"])
  AC_CHECK_FUNC([dlopen], [], [DL_LIBS=-ldl])])
AC_SUBST([DL_LIBS])
AC_SUBST([LEDGER_PACKAGES])

AC_CONFIG_FILES([Makefile weir.pc:src/weir.pc.in weir-ledger.pc:src/ledger/weir-ledger.pc.in])
AC_OUTPUT

AC_MSG_NOTICE([weir $PACKAGE_VERSION, for $prefix
  ledger:      SQLite $with_sqlite, PostgreSQL $with_libpq
  weir:        needs Jansson ($with_jansson) and libcsv ($with_csv)
  weir-bench:  needs Jansson ($with_jansson); peers: GLib $with_glib, libuv $with_libuv, dnl
oneTBB $with_tbb, pthreadpool $with_pthreadpool, concurrentqueue $with_concurrentqueue
  tests:       need Check ($with_check)])
