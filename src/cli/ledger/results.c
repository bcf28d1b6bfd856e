/* weir results: a ledger as a table. */
#include "cli/ledger/reading.h"

#include <csv.h>
#include <ctype.h>

enum { MOST_COLUMNS = 10000 };

static const char help[] =
    "Usage: weir results [--json] LEDGER\n"
    "Print each job of a ledger with its inputs, state, time and output, as CSV.\n"
    "Where a job's last line of output is a JSON object, its fields become columns.\n"
    "\n"
    "      --json  JSON Lines instead\n";

static const char *const standard[] = {"state", "cause",  "exit_code",      "started", "seconds",
                                       "host",  "output", "output_dropped", "command", "key"};
enum { STANDARD = sizeof standard / sizeof *standard };

/* The ledger is read twice: first for the names of the columns, then for the rows. */
struct sheet {
    bool json;
    json_t *inputs, *fields; /* each name's column */
    json_t *columns;         /* as a set, in order */
    struct buffer cell;
};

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
    return json_load_object(row->output + start, end - start);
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
    note_names(sheet->inputs, row_inputs(row));
    note_names(sheet->fields, output_fields(row));
    if (json_object_size(sheet->inputs) + json_object_size(sheet->fields) > MOST_COLUMNS)
        die("the jobs' inputs and JSON fields make more than %d columns; query the weir_results "
            "view",
            MOST_COLUMNS);
    return 0;
}

static bool is_taken(const struct sheet *sheet, const char *name)
{
    for (size_t i = 0; i < STANDARD; i++)
        if (strcmp(name, standard[i]) == 0)
            return true;
    return json_object_get(sheet->columns, name);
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

static bool is_number(const char *text, size_t len)
{
    char *end;
    strtod(text, &end);
    return end == text + len && strspn(text, "0123456789+-.eE") == len;
}

/* A spreadsheet would run a cell that begins like a formula. An apostrophe makes it text. */
static void write_cell(const char *text, size_t len, bool first)
{
    const char *visible = text + strspn(text, " \t\r\n");
    const bool is_formula = *visible && strchr("=+-@", *visible);
    size_t trimmed = len;
    while (trimmed > 0 && isspace((unsigned char)text[trimmed - 1]))
        trimmed--;
    /* The other separators too: a spreadsheet that splits on one must not find a formula behind it.
     */
    const bool is_quoted = strcspn(text, ",;\t\"\r\n") < len || *text == ' ' || trimmed < len;
    struct buffer guarded = {0};
    if (is_formula && !is_number(visible, trimmed - (size_t)(visible - text))) {
        text_append(&guarded, "'");
        text_add(&guarded, text, len++);
        text = guarded.data;
    }
    if (!first)
        putchar_unlocked(',');
    if (is_quoted)
        csv_fwrite(stdout, text, len);
    else
        fwrite_unlocked(text, 1, len, stdout);
    buffer_free(&guarded);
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

static json_t *make_record(const struct sheet *sheet, const weir_ledger_row *row)
{
    const bool ended = row->state > WEIR_LEDGER_RUNNING;
    const weir_ns microseconds = row->wall_ns / 1000;
    const size_t final_newline =
        !sheet->json && row->output_len > 0 && row->output[row->output_len - 1] == '\n';
    json_t *const values[STANDARD] = {json_string(weir_ledger_state_str(row->state)),
                                      ended && row->state != WEIR_LEDGER_SUCCEEDED
                                          ? json_text(row->cause, strlen(row->cause))
                                          : json_null(),
                                      row->code != -1 ? json_integer(row->code) : json_null(),
                                      row->started_ns ? json_time(row->started_ns) : json_null(),
                                      ended ? json_real((double)microseconds / 1e6) : json_null(),
                                      json_text(row->host, strlen(row->host)),
                                      json_text(row->output, row->output_len - final_newline),
                                      json_integer((json_int_t)row->output_dropped),
                                      json_text(row->command, strlen(row->command)),
                                      json_text(row->key, strlen(row->key))};
    json_t *record = must(json_object());
    place(record, sheet->inputs, row_inputs(row));
    place(record, sheet->fields, output_fields(row));
    for (size_t i = 0; i < STANDARD; i++)
        json_put(record, standard[i], values[i]);
    return record;
}

static int print_row(const weir_ledger_row *row, void *ctx)
{
    struct sheet *sheet = ctx;
    json_t *record = make_record(sheet, row), *unused;
    if (sheet->json) {
        json_show(record, &sheet->cell);
        fputs_unlocked(sheet->cell.data, stdout);
    } else {
        const char *name;
        size_t column = 0;
        json_object_foreach (sheet->columns, name, unused) {
            json_show(json_object_get(record, name), &sheet->cell);
            write_cell(sheet->cell.data, sheet->cell.len, column++ == 0);
        }
    }
    json_decref(record);
    return putchar_unlocked('\n') == EOF;
}

static void print_header(const struct sheet *sheet)
{
    const char *name;
    json_t *unused;
    size_t column = 0;
    json_object_foreach (sheet->columns, name, unused)
        write_cell(name, strlen(name), column++ == 0);
    putchar('\n');
}

int results_main(int argc, char **argv)
{
    struct reader reader;
    reader_open(&reader, argc, argv, help, false);
    struct sheet sheet = {
        reader.json, must(json_object()), must(json_object()), must(json_object()), {0}};
    check_ledger(reader.ledger, weir_ledger_each(reader.ledger, 0, survey, &sheet));
    assign_columns(&sheet, sheet.inputs, "input.");
    assign_columns(&sheet, sheet.fields, "result.");
    for (size_t i = 0; i < STANDARD; i++)
        json_put(sheet.columns, standard[i], json_null());

    if (!sheet.json)
        print_header(&sheet);
    check_ledger(reader.ledger, weir_ledger_each(reader.ledger, 0, print_row, &sheet));
    finish_stdout();
    json_decref(sheet.inputs);
    json_decref(sheet.fields);
    json_decref(sheet.columns);
    buffer_free(&sheet.cell);
    weir_ledger_close(reader.ledger);
    return 0;
}
