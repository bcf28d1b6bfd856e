#include "process/environment.h"

#include "os/atomic.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

size_t strings_count(char *const *strings)
{
    size_t count = 0;
    while (strings && strings[count])
        count++;
    return count;
}

size_t strings_bytes(char *const *strings)
{
    size_t bytes = 0;
    for (; strings && *strings; strings++)
        bytes += strlen(*strings) + 1;
    return bytes;
}

char *strings_copy(char **to, char *text, char *const *from)
{
    for (; from && *from; from++) {
        *to++ = text;
        text = stpcpy(text, *from) + 1;
    }
    *to = NULL;
    return text;
}

static bool is_current(const struct environment *copy)
{
    if (!copy || strings_count(environ) != copy->count)
        return false;
    for (size_t i = 0; i < copy->count; i++)
        if (strcmp(environ[i], copy->vars[i]) != 0)
            return false;
    return true;
}

struct environment *environment_share(struct environment **latest)
{
    if (!is_current(*latest)) {
        const size_t count = strings_count(environ);
        struct environment *copy =
            malloc(sizeof *copy + (count + 1) * sizeof(char *) + strings_bytes(environ));
        if (!copy)
            return NULL;
        OS_ATOMIC(copy->refs);
        atomic_init(&copy->refs, 1);
        copy->count = count;
        strings_copy(copy->vars, (char *)&copy->vars[count + 1], environ);
        environment_unref(*latest);
        *latest = copy;
    }
    atomic_fetch_add(&(*latest)->refs, 1);
    return *latest;
}

void environment_unref(struct environment *environment)
{
    OS_PUBLISH(environment);
    if (environment && atomic_fetch_sub(&environment->refs, 1) == 1) {
        OS_OBSERVE(environment);
        free(environment);
    }
}

/* Applies NAME=value or NAME, and returns the new count. */
static size_t apply(char **vars, size_t count, char *change)
{
    const size_t name = strcspn(change, "=");
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (vars[i][0] != change[0] || strncmp(vars[i], change, name) != 0 || vars[i][name] != '=')
            vars[kept++] = vars[i];
    if (change[name] == '=')
        vars[kept++] = change;
    return kept;
}

char **environment_merge(const struct environment *base, char *const *changes, char *const *extras)
{
    char **vars =
        calloc(base->count + strings_count(changes) + strings_count(extras) + 1, sizeof *vars);
    if (!vars)
        return NULL;
    size_t count = base->count;
    memcpy(vars, base->vars, count * sizeof *vars);
    for (; *changes; changes++)
        count = apply(vars, count, *changes);
    for (; *extras; extras++)
        count = apply(vars, count, *extras);
    vars[count] = NULL;
    return vars;
}

const char *environment_get(char *const *vars, const char *name)
{
    const size_t len = strlen(name);
    for (; *vars; vars++)
        if (strncmp(*vars, name, len) == 0 && (*vars)[len] == '=')
            return *vars + len + 1;
    return NULL;
}
