#!/bin/bash
# Runs the terminal tests, with the command on the PATH. Valgrind cannot stop for Ctrl-Z.
# shellcheck source=tests/scripts/lib.sh
. "$(dirname "$0")/lib.sh"
! under_valgrind || exit 77
launcher tests/check-terminal
check-terminal
