#include "cli/input/source.h"

#include <inttypes.h>
#include <stdarg.h>

/* Otherwise a table with no header would lose its first job. */
static bool check_header(const struct source *source, struct problem *problem)
{
    if (source->table.header_is_certain || source->input->all_rows ||
        !header_is_data(&source->table.names))
        return true;
    source_refuse(source, problem,
                  "this looks like data, but --table needs a header; put a line of "
                  "names above it, or add --all-rows if it is one");
    return false;
}

bool source_open(struct source *source, bool replayable, struct problem *problem)
{
    if (source->spec.kind == SOURCE_WORDS)
        return true;
    const bool is_table = source->spec.kind == SOURCE_TABLE;
    const bool is_exact = !is_table && source->input->has_delimiter;
    const enum line_style style = is_table ? LINES_TABLE : is_exact ? LINES_EXACT : LINES_TEXT;
    return lines_open(&source->lines, *source->spec.words, style,
                      (char)(is_exact ? source->input->delimiter : '\n'), replayable, problem) &&
           (!is_table || (table_open(&source->table, &source->lines, source->wanted, problem) &&
                          check_header(source, problem)));
}

enum read_outcome source_refuse(const struct source *source, struct problem *problem,
                                const char *format, ...)
{
    struct problem why;
    va_list args;
    va_start(args, format);
    vsnprintf(why.text, sizeof why.text, format, args);
    va_end(args);
    if (source->spec.kind == SOURCE_WORDS)
        problem_set(problem, "value %zu: %s", source->next_word, why.text);
    else
        problem_set(problem, "%s, line %" PRIu64 ": %s", source->lines.name,
                    source->spec.kind == SOURCE_TABLE ? source->table.record_line
                                                      : source->lines.number,
                    why.text);
    return READ_FAILED;
}

/* With an empty cell, rm -r work/{dir} would remove all of work. */
static enum read_outcome check_row(struct source *source, struct problem *problem)
{
    static const char fix[] = "or add --all-rows to run such rows too";
    const struct strings *cells = &source->current;
    const char *oddity = row_oddity(&source->history, cells);
    if (oddity)
        return source_refuse(source, problem, "this looks like %s; remove it, %s", oddity, fix);
    for (size_t i = 0; source->is_used && i < strings_len(cells); i++)
        if (source->is_used[i] && is_blank(strings_at(cells, i), strlen(strings_at(cells, i))))
            return source_refuse(
                source, problem,
                "column %zu (%.80s) is empty, and the command uses it; fill it in, %s", i + 1,
                strings_at(&source->table.names, i), fix);
    return READ_ONE;
}

static enum read_outcome read_next(struct source *source, struct problem *problem)
{
    if (source->spec.kind == SOURCE_WORDS) {
        if (source->next_word == source->spec.word_count)
            return READ_END;
        strings_add(&source->current, source->spec.words[source->next_word++]);
        return READ_ONE;
    }
    if (source->spec.kind == SOURCE_TABLE) {
        const enum read_outcome outcome = table_next(&source->table, &source->current, problem);
        return outcome == READ_ONE && !source->input->all_rows && !source->is_checked
                   ? check_row(source, problem)
                   : outcome;
    }
    const char *line;
    size_t len;
    const enum read_outcome outcome = lines_next(&source->lines, &line, &len, problem);
    if (outcome != READ_ONE)
        return outcome;
    if (!source->input->has_delimiter && is_blank(line, len))
        return READ_BLANK;
    strings_push(&source->current, line, len);
    return READ_ONE;
}

enum read_outcome source_next(struct source *source, struct problem *problem)
{
    strings_truncate(&source->current, 0);
    const enum read_outcome outcome = read_next(source, problem);
    source->is_checked |= outcome == READ_END;
    value_check_fn *const check =
        outcome == READ_ONE && !source->is_checked ? source->input->check : NULL;
    for (size_t i = 0; check && i < strings_len(&source->current); i++)
        if (!check(strings_at(&source->current, i), problem))
            return source_refuse(source, problem, "%s", problem->text);
    return outcome;
}

bool source_can_rewind(const struct source *source)
{
    return source->spec.kind == SOURCE_WORDS || source->lines.origin >= 0;
}

static void forget_table(struct source *source)
{
    table_close(&source->table);
    buffer_free(&source->history.columns);
    source->history.rows = 0;
}

bool source_rewind(struct source *source, struct problem *problem)
{
    source->next_word = 0;
    if (source->spec.kind != SOURCE_WORDS)
        lines_rewind(&source->lines);
    if (source->spec.kind != SOURCE_TABLE)
        return true;
    forget_table(source);
    return table_open(&source->table, &source->lines, source->wanted, problem);
}

void source_close(struct source *source)
{
    if (source->lines.data)
        lines_close(&source->lines);
    forget_table(source);
    strings_free(&source->current);
}
