#include "cli/common/number.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static double take_unit(const char **text)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (strncasecmp(*text, units[i].name, strlen(units[i].name)) == 0) {
            *text += strlen(units[i].name);
            return units[i].ns;
        }
    }
    return **text ? 0 : 1e9;
}

bool parse_duration(const char *text, weir_ns *duration)
{
    double total = 0;
    do {
        char *end;
        const double number = strtod(text, &end);
        if (end == text || end > text + strspn(text, "0123456789."))
            return false; /* a sign, an exponent, "inf" */
        text = end;
        const double unit = take_unit(&text);
        if (unit == 0)
            return false;
        total += number * unit;
    } while (*text);
    *duration = total >= 9e18 ? WEIR_FOREVER : total > 0 && total < 1 ? 1 : (weir_ns)(total + 0.5);
    return true;
}

bool parse_count(const char *text, size_t most, size_t *count)
{
    char *end;
    const unsigned long long number = strtoull(text, &end, 10);
    *count = (size_t)number;
    return isdigit((unsigned char)*text) && !*end && number <= most;
}
