#include "cli/ledger/sheet.h"

#include <ctype.h>

enum { MOST_COLUMNS = 10000 };

static const char *const standard[] = {
    "state",          "cause",   "exit_code", "started",     "seconds",    "host",  "output",
    "output_dropped", "command", "key",       "cpu_seconds", "peak_bytes", "stderr"};
enum { STANDARD = sizeof standard / sizeof *standard };

static json_t *output_fields(const weir_ledger_row *row)
{
    size_t end = row->output_len;
    while (end > 0 && isspace((unsigned char)row->output[end - 1]))
        end--;
    if (end == 0 || row->output[end - 1] != '}')
        return NULL;
    size_t start = end; /* a progress bar ends its lines with CR */
    while (start > 0 && row->output[start - 1] != '\n' && row->output[start - 1] != '\r')
        start--;
    return json_load_object(row->output + start, end - start, true);
}

static void add_flat(json_t *flat, struct buffer *name, json_t *object)
{
    const size_t prefix = name->len;
    const char *key;
    json_t *member;
    json_object_foreach (object, key, member) {
        name->len = prefix;
        text_append(name, key);
        if (json_object_size(member) > 0) {
            text_append(name, ".");
            add_flat(flat, name, member);
            continue;
        }
        while (json_object_get(flat, name->data)) /* {"a.b": 1, "a": {"b": 2}} loses neither */
            text_append(name, "_");
        json_put(flat, name->data, json_incref(member));
    }
}

/* Takes the object over. */
static json_t *shaped(const struct sheet *sheet, json_t *object)
{
    bool is_nested = false;
    const char *key;
    json_t *member;
    json_object_foreach (object, key, member)
        is_nested |= json_object_size(member) > 0;
    if (!sheet->is_flat || !is_nested)
        return object;
    json_t *flat = must(json_object());
    struct buffer name = {0};
    add_flat(flat, &name, object);
    buffer_free(&name);
    json_decref(object);
    return flat;
}

static void note_names(json_t *names, json_t *object)
{
    const char *name;
    json_t *member;
    json_object_foreach (object, name, member)
        if (!json_object_get(names, name))
            json_put(names, name, json_null());
    json_decref(object);
}

static int survey(const weir_ledger_row *row, void *ctx)
{
    struct sheet *sheet = ctx;
    note_names(sheet->inputs, shaped(sheet, row_inputs(row)));
    note_names(sheet->fields, shaped(sheet, output_fields(row)));
    if (json_object_size(sheet->inputs) + json_object_size(sheet->fields) > MOST_COLUMNS)
        die("the jobs' inputs and JSON fields make more than %d columns; query the weir_results "
            "view",
            MOST_COLUMNS);
    return 0;
}

bool sheet_is_standard(const char *column)
{
    for (size_t i = 0; i < STANDARD; i++)
        if (strcmp(column, standard[i]) == 0)
            return true;
    return false;
}

static bool is_taken(const struct sheet *sheet, const char *name)
{
    return sheet_is_standard(name) || json_object_get(sheet->columns, name);
}

/* A name that another column has gets the prefix. */
static void assign_columns(struct sheet *sheet, json_t *names, const char *prefix)
{
    const char *name;
    json_t *unused;
    json_object_foreach (names, name, unused) {
        struct buffer column = {0};
        text_append(&column, name);
        for (size_t times = 1; is_taken(sheet, column.data); times++) {
            buffer_clear(&column);
            for (size_t i = 0; i < times; i++)
                text_append(&column, prefix);
            text_append(&column, name);
        }
        json_put(names, name, json_string(column.data));
        json_put(sheet->columns, column.data, json_null());
        buffer_free(&column);
    }
}

/* A job that has ended since the first reading may have fields with no column; they are in
 * `output`. */
static void place(json_t *record, const json_t *names, json_t *object)
{
    const char *name;
    json_t *member;
    json_object_foreach (object, name, member)
        if (json_object_get(names, name))
            json_put(record, json_string_value(json_object_get(names, name)), json_incref(member));
    json_decref(object);
}

json_t *sheet_record(const struct sheet *sheet, const weir_ledger_row *row)
{
    const bool ended = row->state > WEIR_LEDGER_RUNNING;
    const size_t final_newline =
        !sheet->keeps_newline && row->output_len > 0 && row->output[row->output_len - 1] == '\n';
    json_t *const values[STANDARD] = {
        json_string(weir_ledger_state_str(row->state)),
        ended && row->state != WEIR_LEDGER_SUCCEEDED ? json_text(row->cause, strlen(row->cause))
                                                     : json_null(),
        row->code != -1 ? json_integer(row->code) : json_null(),
        row->started_ns ? json_time(row->started_ns) : json_null(),
        ended ? json_seconds(row->wall_ns) : json_null(),
        json_text(row->host, strlen(row->host)),
        json_text(row->output, row->output_len - final_newline),
        json_integer((json_int_t)row->output_dropped),
        json_text(row->command, strlen(row->command)),
        json_text(row->key, strlen(row->key)),
        row->cpu_ns ? json_seconds(row->cpu_ns) : json_null(),
        row->peak_bytes ? json_integer((json_int_t)row->peak_bytes) : json_null(),
        json_text(row->err, row->err_len - (!sheet->keeps_newline && row->err_len > 0 &&
                                            row->err[row->err_len - 1] == '\n'))};
    json_t *record = must(json_object());
    place(record, sheet->inputs, shaped(sheet, row_inputs(row)));
    place(record, sheet->fields, shaped(sheet, output_fields(row)));
    for (size_t i = 0; i < STANDARD; i++)
        json_put(record, standard[i], values[i]);
    return record;
}

void sheet_open(struct sheet *sheet, weir_ledger *ledger, unsigned states)
{
    sheet->inputs = must(json_object());
    sheet->fields = must(json_object());
    sheet->columns = must(json_object());
    check_ledger(ledger, weir_ledger_each(ledger, states, survey, sheet));
    assign_columns(sheet, sheet->inputs, "input.");
    assign_columns(sheet, sheet->fields, "result.");
    for (size_t i = 0; i < STANDARD; i++)
        json_put(sheet->columns, standard[i], json_null());
}

void sheet_close(struct sheet *sheet)
{
    json_decref(sheet->inputs);
    json_decref(sheet->fields);
    json_decref(sheet->columns);
}
