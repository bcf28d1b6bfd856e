#include "cli/common/path.h"

#include "cli/common/text.h"

#include <sys/stat.h>
#include <unistd.h>

static int file_error(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0 ? 0 : EACCES;
}

int program_error(const char *name)
{
    if (!*name || strchr(name, '/'))
        return file_error(name);
    const char *search = getenv("PATH");
    struct buffer path = {0};
    int error = ENOENT;
    for (const char *dir = search ? search : "/usr/local/bin:/usr/bin:/bin"; dir && error;) {
        const size_t len = strcspn(dir, ":");
        buffer_clear(&path);
        text_printf(&path, "%.*s%s%s", (int)len, dir, len ? "/" : "", name);
        if (access(path.data, F_OK) == 0)
            error = file_error(path.data);
        dir = dir[len] ? dir + len + 1 : NULL;
    }
    buffer_free(&path);
    return error;
}

const char *exported_function(const char *name)
{
    char variable[256];
    snprintf(variable, sizeof variable, "BASH_FUNC_%s%%%%", name);
    return getenv(variable);
}
