#include "cli/input/rows.h"

#include <ctype.h>

struct column {
    double sum;
    bool had_blank;
};

static bool cell_is_blank(const char *cell)
{
    while (*cell == ' ' || *cell == '\t')
        cell++;
    return *cell == '\0';
}

/* Only a plain decimal counts, so that 3rd and inf do not. strtod would take a third of the time
 * that reading a table does, to be more exact than a total needs. */
static bool read_number(const char *cell, double *number)
{
    while (*cell == ' ')
        cell++;
    double value = 0, scale = *cell == '-' ? -1 : 1;
    const char *digits = cell + (*cell == '-' || *cell == '+'), *at = digits;
    for (bool is_fraction = false; (*at >= '0' && *at <= '9') || (*at == '.' && !is_fraction);
         at++) {
        scale *= is_fraction ? 0.1 : 1;
        value = *at == '.' ? value : value * 10 + (*at - '0');
        is_fraction |= *at == '.';
    }
    char *end = (char *)at;
    *number = at > digits && (*at == 'e' || *at == 'E') ? strtod(cell, &end) : value * scale;
    return at > digits && cell_is_blank(end);
}

/* In lower case, without the spaces and colon around it. */
static void read_label(const char *cell, char *label, size_t size)
{
    cell += strspn(cell, " \t");
    size_t len = strnlen(cell, size - 1);
    *(char *)mempcpy(label, cell, len) = '\0';
    while (len > 0 && strchr(" \t:", label[len - 1]))
        label[--len] = '\0';
    while (len-- > 0)
        label[len] = (char)(label[len] == ' ' ? '_' : tolower((unsigned char)label[len]));
}

static bool is_unit(const char *cell)
{
    char label[24];
    read_label(cell, label, sizeof label);
    const size_t len = strlen(label);
    if (len > 2 && strchr("([", *label) && strchr(")]", label[len - 1])) {
        label[len - 1] = '\0';
        return is_unit(label + 1);
    }
    char *rest = label;
    for (const char *part; (part = strsep(&rest, "/"));)
        if (!is_one_of(part,
                       "- – — 1 % ‰ # ° °c °f k s sec secs seconds ms us µs μs ns min mins minutes "
                       "h hr hrs hours d days weeks years yr m cm mm km µm μm um nm ft in mi "
                       "m2 m3 m² m³ g kg mg µg ng lb lbs t l ml µl mol mmol b kb mb gb tb kib "
                       "mib gib bits bytes bp hz khz mhz ghz v mv a ma w kw kwh j kj n pa "
                       "kpa mpa hpa bar psi db rpm deg rad ppm px pcs count units unit "
                       "percent usd eur gbp $ € £ ¥"))
            return false;
    return true;
}

/* A row of units has no number in it. One unit among other words is not enough, unless it is in
 * brackets: `m` could be a size, and `a` and `b` names. */
static bool holds_units(const struct strings *cells)
{
    size_t units = 0, blanks = 0, others = 0;
    bool is_plain = false; /* that one of them is a unit */
    for (size_t i = 0; i < strings_len(cells); i++) {
        const char *cell = strings_at(cells, i);
        double number;
        if (read_number(cell, &number))
            return false;
        if (cell_is_blank(cell)) {
            blanks++;
        } else if (is_unit(cell)) {
            units += strchr("([", *cell) ? 2 : 1;
            is_plain |= strlen(cell) > 1 || !isalpha((unsigned char)*cell);
        } else {
            others++;
        }
    }
    return strings_len(cells) > 1 && units > others && (units > 1 || blanks > 0) &&
           (is_plain || cell_is_blank(strings_at(cells, 0)));
}

static bool is_close(double a, double b)
{
    const double gap = a > b ? a - b : b - a;
    return b != 0 && gap <= 1e-6 * (b < 0 ? -b : b);
}

/* Sum and Mean are also ordinary values, and some totals have no label, so those need more signs.
 */
static bool holds_totals(struct row_history *history, const struct strings *cells)
{
    struct column *columns = buffer_items(&history->columns, struct column);
    char label[24] = "";
    bool adds_up = false, has_new_blank = false;
    for (size_t i = 0; i < strings_len(cells); i++) {
        const char *cell = strings_at(cells, i);
        double number;
        if (cell_is_blank(cell)) {
            has_new_blank |= !columns[i].had_blank;
            columns[i].had_blank = true;
        } else if (read_number(cell, &number)) {
            adds_up |= history->rows > 1 && is_close(number, columns[i].sum);
            columns[i].sum += number;
        } else if (!*label && isalpha((unsigned char)cell[strspn(cell, " ")]) &&
                   strlen(cell) < 20) {
            read_label(cell, label, sizeof label);
        }
    }
    if (history->rows++ == 0)
        return false;
    if (is_one_of(label, "total totals subtotal sub-total grand_total totale totaal gesamt "
                         "gesamtsumme summe"))
        return strings_len(cells) > 1;
    if (is_one_of(label, "sum average avg mean all overall"))
        return has_new_blank || (adds_up && is_one_of(label, "sum all overall"));
    return adds_up && has_new_blank && !*label && cell_is_blank(strings_at(cells, 0));
}

bool header_is_data(const struct strings *names)
{
    double number;
    for (size_t i = 0; i < strings_len(names); i++) /* pandas calls its columns 0, 1, 2 */
        if (read_number(strings_at(names, i), &number) &&
            (number != (double)i || strcmp(strings_at(names, 0), "0") != 0))
            return true;
    return false;
}

const char *row_oddity(struct row_history *history, const struct strings *cells)
{
    if (strncmp(strings_at(cells, 0), "```", 3) == 0)
        return "a code fence";
    if (history->rows == 0 && holds_units(cells))
        return "a row of units";
    for (size_t i = 0; history->rows == 0 && i < strings_len(cells); i++)
        text_add(&history->columns, (const char *)&(struct column){0}, sizeof(struct column));
    return holds_totals(history, cells) ? "a row of totals" : NULL;
}
