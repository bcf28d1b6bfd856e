#include "cli/input/table.h"

#include <ctype.h>
#include <inttypes.h>

enum { MOST_TITLE_LINES = 20 };
static const char separators[] = ",\t;|";

/* Until the header is known, a record ends where any separator would end it. */
static enum split split_record(struct table *table, bool knows_dialect)
{
    if (knows_dialect)
        return cells_split(&table->record, table->dialect, &table->cells);
    for (const char *delimiter = separators; *delimiter; delimiter++)
        if (cells_split(&table->record, (struct dialect){*delimiter, true}, &table->cells) !=
            SPLIT_OPEN)
            return SPLIT_WHOLE;
    return SPLIT_OPEN;
}

/* Then two stray quotes, as in "5 in and 6", have more likely joined them than made one cell. */
static bool has_a_row_on_each_line(const struct table *table)
{
    const size_t columns = strings_len(&table->names);
    size_t cells = 1;
    for (const char *at = table->record.data; columns > 1; at++) {
        if ((*at == '\n' || !*at) && (cells != columns || !*at))
            return cells == columns;
        cells = *at == '\n' ? 1 : cells + (*at == table->dialect.delimiter);
    }
    return false;
}

/* Reads lines until no quoted cell is open, and splits them. */
static enum read_outcome read_record(struct table *table, bool knows_dialect,
                                     struct problem *problem)
{
    buffer_clear(&table->record);
    table->record_line = table->lines->number + 1;
    for (bool first = true;; first = false) {
        const char *line;
        size_t len;
        const enum read_outcome outcome = lines_next(table->lines, &line, &len, problem);
        if (outcome == READ_FAILED || (outcome == READ_END && first))
            return outcome;
        if (outcome == READ_END || table->record.len + len > MAX_LINE) {
            problem_set(problem, "%s, line %" PRIu64 ": a quoted cell %s", table->lines->name,
                        table->record_line,
                        outcome == READ_END ? "is never closed"
                                            : "is not closed within the limit of 131071 bytes");
            return READ_FAILED;
        }
        text_add(&table->record, "\n", !first);
        text_add(&table->record, line, len);
        if (!first && !memchr(line, '"', len))
            continue;
        const enum split split = split_record(table, knows_dialect);
        if (split == SPLIT_OPEN)
            continue;
        if (split == SPLIT_WHOLE && (first || !knows_dialect || !has_a_row_on_each_line(table)))
            return READ_ONE;
        problem_set(problem,
                    "%s, line %" PRIu64 ": a quote runs on to line %" PRIu64
                    "; close it, and write \"\" for a quote inside a quoted cell",
                    table->lines->name, table->record_line, table->lines->number);
        return READ_FAILED;
    }
}

/* ---- The header ---- */

static void take_names(struct strings *names, const struct strings *cells)
{
    strings_truncate(names, 0);
    for (size_t i = 0, width = cells_width(cells); i < width; i++)
        cells_push_trimmed(names, strings_at(cells, i), strlen(strings_at(cells, i)));
    for (size_t i = 0; i < names->text.len; i++)
        names->text.data[i] = (char)tolower((unsigned char)names->text.data[i]);
}

static size_t count_named(const struct strings *names, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < strings_len(names); i++)
        count += same_column(strings_at(names, i), name);
    return count;
}

/* The header shows how the file was typed: if it has "a, b", the space is part of no value. */
static bool is_padded(struct table *table, char delimiter)
{
    cells_split(&table->record, (struct dialect){delimiter, false}, &table->cells);
    const size_t width = cells_width(&table->cells);
    for (size_t i = 1; i < width; i++)
        if (*strings_at(&table->cells, i) != ' ')
            return false;
    return width > 1;
}

struct guess {
    size_t found, cells;
};

/* Keeps this line and separator as the header, if they explain more than any before. */
static void consider(struct table *table, char delimiter, const struct strings *wanted,
                     struct guess *best)
{
    struct strings names = {0};
    cells_split(&table->record, (struct dialect){delimiter, true}, &table->cells);
    take_names(&names, &table->cells);
    struct guess guess = {0, strings_len(&table->cells)};
    for (size_t i = 0; i < strings_len(wanted); i++)
        guess.found += count_named(&names, strings_at(wanted, i)) > 0;
    if (guess.found > best->found || (guess.found == best->found && guess.cells > best->cells)) {
        *best = guess;
        take_names(&table->names, &table->cells);
        table->header_line = table->record_line;
        table->dialect = (struct dialect){delimiter, is_padded(table, delimiter)};
    }
    strings_free(&names);
}

static bool check_wanted(const struct table *table, const struct strings *wanted,
                         struct problem *problem)
{
    for (size_t i = 0; i < strings_len(wanted); i++) {
        const size_t count = count_named(&table->names, strings_at(wanted, i));
        if (count == 1)
            continue;
        struct buffer all = {0};
        for (size_t column = 0; column < strings_len(&table->names); column++) {
            text_append(&all, column ? ", " : "");
            text_printable(&all, strings_at(&table->names, column));
        }
        problem_set(problem, "%s, line %" PRIu64 ": %s column for {%s}; the columns are: %s",
                    table->lines->name, table->header_line, count ? "more than one" : "no",
                    strings_at(wanted, i), all.data);
        buffer_free(&all);
        return false;
    }
    return true;
}

bool table_open(struct table *table, struct lines *lines, const struct strings *wanted,
                struct problem *problem)
{
    *table = (struct table){
        .lines = lines, .dialect.delimiter = ',', .header_is_certain = strings_len(wanted) > 0};
    struct guess best = {0, 0};
    for (int tried = 0; tried < MOST_TITLE_LINES;) {
        const enum read_outcome outcome = read_record(table, false, problem);
        if (outcome == READ_FAILED)
            return false;
        if (outcome == READ_END)
            break;
        const char *text = table->record.data;
        if (text[strspn(text, " \t,;|\"")] == '\0' ||
            (strlen(text) == 5 && strncmp(text, "sep=", 4) == 0))
            continue; /* an empty row, or Excel's note of the separator */
        for (const char *delimiter = separators; *delimiter; delimiter++)
            consider(table, *delimiter, wanted, &best);
        if (best.found == strings_len(wanted))
            break;
        tried++;
    }
    return table->header_line == 0 || check_wanted(table, wanted, problem);
}

/* ---- The rows ---- */

static bool repeats_header(const struct table *table)
{
    for (size_t i = 0; i < strings_len(&table->names); i++)
        if (!same_column(strings_at(&table->cells, i), strings_at(&table->names, i)))
            return false;
    return strings_len(&table->names) > 1;
}

enum read_outcome table_next(struct table *table, struct strings *values, struct problem *problem)
{
    const enum read_outcome outcome = read_record(table, true, problem);
    if (outcome != READ_ONE)
        return outcome;
    if (cells_width(&table->cells) == 0)
        return READ_BLANK;

    const size_t columns = strings_len(&table->names), width = cells_width(&table->cells);
    if (width > columns || strings_len(&table->cells) < columns) {
        problem_set(
            problem,
            "%s, line %" PRIu64 ": %zu cell%s, but the header on line %" PRIu64 " has %zu%s",
            table->lines->name, table->record_line, width, width == 1 ? "" : "s",
            table->header_line, columns,
            table->header_is_certain ? ""
                                     : "; if that line is a title, remove it or name a {column}");
        return READ_FAILED;
    }
    /* A title has no separator to go by, so each row below it would pass for one cell. */
    if (columns == 1 && !table->header_is_certain &&
        strpbrk(strings_at(&table->cells, 0), "\t;|")) {
        problem_set(problem,
                    "%s, line %" PRIu64 ": a separator, but the header on line %" PRIu64
                    " has none; if that line is a title, remove it or name a {column}",
                    table->lines->name, table->record_line, table->header_line);
        return READ_FAILED;
    }
    if (repeats_header(table)) {
        problem_set(problem, "%s, line %" PRIu64 ": the header comes again; remove it",
                    table->lines->name, table->record_line);
        return READ_FAILED;
    }
    strings_truncate(&table->cells, columns);
    strings_append_all(values, &table->cells);
    return READ_ONE;
}

void table_close(struct table *table)
{
    strings_free(&table->names);
    strings_free(&table->cells);
    buffer_free(&table->record);
}
