#!/bin/bash
# Layout, static analysis, the compiler's own checks, and the direction of includes.
set -eu -o pipefail
cd "$(dirname "$0")/../.."
mapfile -t c_files < <(find src tests bench docs -name '*.c' | sort)
mapfile -t other_files < <(find include src tests bench -name '*.h' -o -name '*.cpp' | sort)
mapfile -t scripts < <(find . -name build -prune -o -name build-aux -prune -o -name '*.sh' -print)
read -ra flags <<<"-std=c11 -D_GNU_SOURCE=1 -DWITH_SQLITE=1 -DWITH_LIBPQ=1 -DLIBPQ_DIRECTORY=\"\" -DPACKAGE_VERSION=\"0\" \
    -Iinclude -Isrc -Ibench $(pkg-config --cflags libpq glib-2.0 | sed 's/-I/-isystem /g')"

clang-format --dry-run --Werror "${c_files[@]}" "${other_files[@]}"
shellcheck -x bootstrap .ci/run src/cli/completion.bash "${scripts[@]}"

warnings=(-Wall -Wextra -Wconversion -Wshadow -Wvla -Werror -fsyntax-only)
gcc "${flags[@]}" "${warnings[@]}" -DWEIR_DEBUG src/{os,pool,job,process}/*.c
printf '%s\n' "${c_files[@]}" | xargs -P "$(nproc)" -n 16 gcc "${flags[@]}" "${warnings[@]}" -fopenmp
gcc -std=c11 -pedantic -Wpadded "${warnings[@]}" -Iinclude -x c include/weir.h include/weir-ledger.h
[ "$(uname -m)" != x86_64 ] || gcc -m32 -Wpadded "${warnings[@]}" -Iinclude -x c include/weir-ledger.h
printf '%s\n' "${c_files[@]}" | xargs -P "$(nproc)" -I % clang-tidy --quiet % -- "${flags[@]}" 2>&1 |
    { grep -v ' generated\.$' || true; }

# Each layer includes only itself and those named after it.
for layers in base 'os base' 'pool os base' 'job pool os base' 'process job pool os base' \
    'ledger base' 'cli base'; do
    if grep -rn '#include "' "src/${layers%% *}" | grep -vE "\"(${layers// /|})/"; then
        echo "These includes point the wrong way."
        exit 1
    fi
done
for layer in pool job process; do
    if grep -rn "#include \"$layer/" src | grep -v "^src/$layer/" | grep -v "$layer/$layer.h"; then
        echo "Only $layer.h is for other layers."
        exit 1
    fi
done
if grep -rnE '<sys/(epoll|eventfd|timerfd|syscall|prctl)\.h>|"/proc' src/pool src/job src/process; then
    echo "Linux's own calls belong in src/os."
    exit 1
fi
for layers in common 'input common' 'template common' 'output common' 'ledger template common' \
    'options ledger output template input common' 'run options ledger output template input common'; do
    if grep -rn '#include "cli/' "src/cli/${layers%% *}" | grep -vE "\"cli/(${layers// /|})/"; then
        echo "These includes point the wrong way."
        exit 1
    fi
done
for page in docs/man/*; do
    ! man --warnings -l "$page" 2>&1 >/dev/null | grep . || exit 1
done
echo "lint: clean"
