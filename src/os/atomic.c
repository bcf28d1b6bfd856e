#include "os/atomic.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Commands of membarrier(2), whose header is not part of every libc. */
enum { PRIVATE_EXPEDITED = 1 << 3, REGISTER_PRIVATE_EXPEDITED = 1 << 4 };

static bool is_registered;

/* Once a process has a second thread, registering takes tens of milliseconds. */
__attribute__((constructor)) static void register_for_fences(void)
{
    is_registered = syscall(SYS_membarrier, REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

bool os_can_fence_all_threads(void)
{
    return is_registered;
}

bool os_fence_all_threads(void)
{
    return syscall(SYS_membarrier, PRIVATE_EXPEDITED, 0, 0) == 0;
}

char *os_alloc_aligned(size_t size)
{
    size = (size + OS_CACHE_LINE - 1) / OS_CACHE_LINE * OS_CACHE_LINE;
    char *memory = aligned_alloc(OS_CACHE_LINE, size);
    return memory ? memset(memory, 0, size) : NULL;
}
