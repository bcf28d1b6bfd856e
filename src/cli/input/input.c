#include "cli/input/source.h"

/* A group is a source and those that are paired with it. */
struct input {
    const struct input_spec *spec;
    struct strings names;
    bool begun, ended, lacks_header, left_values;
    size_t count;
    struct source sources[];
};

static size_t width_of(const struct source *source)
{
    const size_t columns = strings_len(&source->table.names);
    return columns ? columns : 1;
}

static void add_names(struct input *input, const struct source *source)
{
    const struct strings *columns = &source->table.names;
    for (size_t i = 0; i < width_of(source); i++) {
        const char *name = strings_len(columns) ? strings_at(columns, i) : "";
        char number[24];
        snprintf(number, sizeof number, "%zu", strings_len(&input->names) + 1);
        const bool is_own = name[strspn(name, "0123456789")] && !strings_have(&input->names, name);
        strings_add(&input->names, is_own ? name : number);
    }
}

struct input *input_open(const struct input_spec *spec, const struct strings *wanted,
                         struct problem *problem)
{
    const size_t count = buffer_count(&spec->sources, struct source_spec);
    struct input *input = must(calloc(1, sizeof *input + count * sizeof(struct source)));
    input->spec = spec;
    input->count = count;
    bool is_replayed = spec->links && count > 1;
    for (size_t i = 0; i < count; i++) {
        struct source *source = &input->sources[i];
        source->spec = buffer_items(&spec->sources, struct source_spec)[i];
        source->spec.paired = i > 0 && (source->spec.paired || spec->links);
        source->input = spec;
        source->wanted = wanted;
        is_replayed |= i > 0 && !source->spec.paired;
        if (!source_open(source, is_replayed, problem)) {
            input_close(input);
            return NULL;
        }
        input->lacks_header |= source->spec.kind == SOURCE_TABLE && source->table.header_line == 0;
        add_names(input, source);
    }
    input->ended = input->lacks_header;
    return input;
}

const struct strings *input_names(const struct input *input)
{
    return input->lacks_header ? NULL : &input->names;
}

bool input_is_column(const struct input *input, size_t index)
{
    const struct source *source = input->sources;
    while (index >= width_of(source))
        index -= width_of(source++);
    return source->spec.kind == SOURCE_TABLE;
}

void input_set_used(struct input *input, const bool *is_used)
{
    for (size_t i = 0; i < input->count; is_used += width_of(&input->sources[i++]))
        input->sources[i].is_used = is_used;
}

void input_stop_on(struct input *input, int fd)
{
    for (size_t i = 0; i < input->count; i++)
        input->sources[i].lines.stop_fd = fd;
}

bool input_can_be_faulty(const struct input *input)
{
    for (size_t i = 0; i < input->count; i++)
        if (input->sources[i].spec.kind == SOURCE_TABLE || input->sources[i].spec.paired)
            return true;
    return input->spec->check != NULL;
}

/* ---- Groups ---- */

static size_t group_end(const struct input *input, size_t first)
{
    size_t end = first + 1;
    while (end < input->count && input->sources[end].spec.paired)
        end++;
    return end;
}

static bool rewind_sources(struct input *input, size_t first, size_t end, struct problem *problem)
{
    for (size_t i = first; i < end; i++) {
        input->sources[i].has_wrapped = false;
        if (!source_rewind(&input->sources[i], problem))
            return false;
    }
    return true;
}

/* Reads one line of each source. Blank lines count, or S1,,S3 and a,b,,d would pair S3 with b. */
static enum read_outcome read_across(struct input *input, size_t first, size_t end,
                                     struct problem *problem)
{
    const struct source *blank = NULL;
    size_t values = 0, new_values = 0, ended = 0, wrapped = 0;
    for (struct source *source = input->sources + first; source < input->sources + end; source++) {
        enum read_outcome outcome = source_next(source, problem);
        if (outcome == READ_END && input->spec->links && end - first > 1) {
            source->has_wrapped = true;
            outcome = source_rewind(source, problem) ? source_next(source, problem) : READ_FAILED;
        }
        if (outcome == READ_FAILED)
            return outcome;
        blank = outcome == READ_BLANK ? source : blank;
        values += outcome == READ_ONE;
        new_values += outcome == READ_ONE && !source->has_wrapped;
        ended += outcome == READ_END;
        wrapped += source->has_wrapped;
    }
    if (new_values == 0)
        return blank && wrapped < end - first ? READ_BLANK : READ_END;
    input->left_values |= ended > 0;
    if (ended > 0 || values == end - first)
        return ended > 0 ? READ_END : READ_ONE;
    return source_refuse(blank, problem,
                         "it is blank, but is paired with a value; fill it in, or remove that line "
                         "from every paired source");
}

static enum read_outcome advance_group(struct input *input, size_t first, struct problem *problem)
{
    enum read_outcome outcome;
    do
        outcome = read_across(input, first, group_end(input, first), problem);
    while (outcome == READ_BLANK);
    return outcome;
}

bool input_count(struct input *input, uint64_t *rows, struct problem *problem)
{
    double product = !input->lacks_header;
    for (size_t first = 0, end; first < input->count && !input->lacks_header; first = end) {
        end = group_end(input, first);
        bool can_rewind = true;
        for (size_t i = first; i < end; i++)
            can_rewind &= source_can_rewind(&input->sources[i]);
        double count = 0;
        enum read_outcome outcome = READ_END;
        while (can_rewind && (outcome = advance_group(input, first, problem)) == READ_ONE)
            count++;
        if (outcome == READ_FAILED || (can_rewind && !rewind_sources(input, first, end, problem)))
            return false;
        product *= count;
    }
    *rows = product < 1e18 ? (uint64_t)product : 0;
    return true;
}

/* An odometer: moves the groups from `first` on to their next combination. */
static enum read_outcome advance(struct input *input, size_t first, bool fresh,
                                 struct problem *problem)
{
    const size_t rest = group_end(input, first);
    const bool is_last = rest == input->count;
    enum read_outcome outcome = fresh || is_last ? READ_END : advance(input, rest, false, problem);
    if (outcome != READ_END)
        return outcome;
    if ((outcome = advance_group(input, first, problem)) != READ_ONE || is_last)
        return outcome;
    return rewind_sources(input, rest, input->count, problem) ? advance(input, rest, true, problem)
                                                              : READ_FAILED;
}

enum read_outcome input_next(struct input *input, struct strings *values, struct problem *problem)
{
    const enum read_outcome outcome =
        input->ended ? READ_END : advance(input, 0, !input->begun, problem);
    input->begun = true;
    input->ended = outcome != READ_ONE;
    for (size_t i = 0; !input->ended && i < input->count; i++)
        strings_append_all(values, &input->sources[i].current);
    return outcome;
}

bool input_left_values(const struct input *input)
{
    return input->left_values;
}

void input_close(struct input *input)
{
    for (size_t i = 0; i < input->count; i++)
        source_close(&input->sources[i]);
    strings_free(&input->names);
    free(input);
}
