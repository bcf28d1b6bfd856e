#include "cli/input/input.h"

static enum read_outcome read_value(struct input *input, struct source *source,
                                    struct problem *problem)
{
    strings_truncate(&source->current, 0);
    if (source->kind == SOURCE_TABLE)
        return table_next(&source->table, &source->current, problem);
    if (source->kind == SOURCE_WORDS) {
        if (source->next_word == source->word_count)
            return READ_END;
        const char *word = source->words[source->next_word++];
        strings_push(&source->current, word, strlen(word));
        return READ_ONE;
    }
    const char *line;
    size_t len;
    enum read_outcome outcome;
    do
        outcome = lines_next(&source->lines, &line, &len, problem);
    while (outcome == READ_ONE && !input->nul_separated && strspn(line, " \t") == len);
    if (outcome == READ_ONE)
        strings_push(&source->current, line, len);
    return outcome;
}

static bool rewind_source(struct input *input, struct source *source, struct problem *problem)
{
    source->next_word = 0;
    if (source->kind != SOURCE_WORDS)
        lines_rewind(&source->lines);
    if (source->kind != SOURCE_TABLE)
        return true;
    table_close(&source->table);
    return table_open(&source->table, &source->lines, input->wanted, problem);
}

static void add_names(struct input *input, const struct source *source)
{
    const struct strings *columns = &source->table.names;
    const size_t count = strings_len(columns) ? strings_len(columns) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *name = strings_len(columns) ? strings_at(columns, i) : "";
        for (size_t earlier = 0; earlier < strings_len(&input->names); earlier++)
            if (strcmp(strings_at(&input->names, earlier), name) == 0)
                name = "";
        struct buffer own = {0};
        if (*name && name[strspn(name, "0123456789")])
            text_append(&own, name);
        else
            text_printf(&own, "%zu", strings_len(&input->names) + 1);
        strings_push(&input->names, own.data, own.len);
        buffer_free(&own);
    }
}

bool input_open(struct input *input, const struct strings *wanted, struct problem *problem)
{
    input->wanted = wanted;
    bool inner = false;
    for (size_t i = 0; i < input->source_count; i++) {
        struct source *source = &input->sources[i];
        inner |= i > 0 && !source->linked;
        const enum line_style style = source->kind == SOURCE_TABLE ? LINES_TABLE
                                      : input->nul_separated       ? LINES_NUL
                                                                   : LINES_TEXT;
        if (source->kind != SOURCE_WORDS &&
            !lines_open(&source->lines, *source->words, style, inner, problem))
            return false;
        if (source->kind == SOURCE_TABLE) {
            if (!table_open(&source->table, &source->lines, wanted, problem))
                return false;
            input->ended |= source->table.header_line == 0;
        }
        add_names(input, source);
    }
    return true;
}

void input_stop_on(struct input *input, int fd)
{
    for (size_t i = 0; i < input->source_count; i++)
        input->sources[i].lines.stop_fd = fd;
}

bool input_count(struct input *input, uint64_t *jobs, struct problem *problem)
{
    double rows = 1, group = 1;
    for (size_t i = 0; i < input->source_count; i++) {
        struct source *source = &input->sources[i];
        double count = 0;
        if (source->kind == SOURCE_WORDS || source->lines.origin >= 0) {
            enum read_outcome outcome;
            while ((outcome = read_value(input, source, problem)) == READ_ONE)
                count++;
            if (outcome == READ_FAILED || !rewind_source(input, source, problem))
                return false;
        }
        rows *= source->linked ? 1 : group;
        group = source->linked && group < count ? group : count;
    }
    rows *= group;
    *jobs = rows < 1e18 ? ((uint64_t)rows + input->rows_per_job - 1) / input->rows_per_job : 0;
    return true;
}

/* The sources from `first` up to the next one that is not linked. */
static size_t group_end(const struct input *input, size_t first)
{
    size_t end = first + 1;
    while (end < input->source_count && input->sources[end].linked)
        end++;
    return end;
}

static enum read_outcome advance_group(struct input *input, size_t first, struct problem *problem)
{
    const size_t end = group_end(input, first);
    size_t read = 0;
    for (size_t i = first; i < end; i++) {
        const enum read_outcome outcome = read_value(input, &input->sources[i], problem);
        if (outcome == READ_FAILED)
            return outcome;
        read += outcome == READ_ONE;
    }
    input->left_over |= read > 0 && read < end - first;
    return read == end - first ? READ_ONE : READ_END;
}

/* An odometer: moves the groups from `first` on to their next combination. */
static enum read_outcome advance(struct input *input, size_t first, bool fresh,
                                 struct problem *problem)
{
    const size_t rest = group_end(input, first);
    const bool is_last = rest == input->source_count;
    enum read_outcome outcome = fresh || is_last ? READ_END : advance(input, rest, false, problem);
    if (outcome != READ_END)
        return outcome;
    if ((outcome = advance_group(input, first, problem)) != READ_ONE || is_last)
        return outcome;
    for (size_t i = rest; i < input->source_count; i++)
        if (!rewind_source(input, &input->sources[i], problem))
            return READ_FAILED;
    return advance(input, rest, true, problem);
}

enum read_outcome input_next(struct input *input, struct strings *values, struct problem *problem)
{
    size_t rows = 0;
    for (; rows < input->rows_per_job && !input->ended; rows++) {
        const enum read_outcome outcome = advance(input, 0, !input->begun, problem);
        input->begun = true;
        input->ended = outcome != READ_ONE;
        if (outcome == READ_FAILED)
            return outcome;
        if (outcome == READ_END)
            break;
        for (size_t i = 0; i < input->source_count; i++)
            strings_append_all(values, &input->sources[i].current);
    }
    return rows > 0 ? READ_ONE : READ_END;
}

void input_close(struct input *input)
{
    for (size_t i = 0; i < input->source_count; i++) {
        struct source *source = &input->sources[i];
        if (source->lines.data)
            lines_close(&source->lines);
        table_close(&source->table);
        strings_free(&source->current);
    }
    strings_free(&input->names);
}
