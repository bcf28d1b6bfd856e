#include "ledger/libpq.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

struct libpq libpq;
static char failure[256];

static void load(void)
{
    void *library = dlopen("libpq.so.5", RTLD_NOW);
    if (!library) /* where it was when we were built, which the loader may not search */
        library = dlopen(LIBPQ_DIRECTORY "/libpq.so.5", RTLD_NOW);
#define LIBPQ_FIND(name) &&(libpq.name = (__typeof__(name) *)dlsym(library, #name))
    if (!(library LIBPQ_FUNCTIONS(LIBPQ_FIND)))
        snprintf(failure, sizeof failure, "%s", dlerror());
}

const char *libpq_load(void)
{
    /* Not pthread_once, whose ordering Helgrind cannot see. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool has_tried;
    pthread_mutex_lock(&lock);
    if (!has_tried)
        load();
    has_tried = true;
    pthread_mutex_unlock(&lock);
    return *failure ? failure : NULL;
}
