/* weir results: a ledger as CSV, JSON Lines, or an aligned table. */
#include "base/temp.h"
#include "cli/ledger/sheet.h"

#include <csv.h>
#include <ctype.h>
#include <getopt.h>
#include <math.h>

enum { NARROWEST = 8, GAP = 2 };

static const char help[] =
    "Usage: weir results [OPTION]... LEDGER\n"
    "Print each job of a ledger with its inputs, state, time and output: as an aligned table\n"
    "in a terminal, and otherwise as CSV. Where a job's last line of output is a JSON object,\n"
    "its fields become columns, and nested ones are named as in eval.loss.\n"
    "\n"
    "      --state STATE,...  only jobs that are pending, running, succeeded, failed or cut-short\n"
    "      --columns A,B      only these columns, in this order\n"
    "      --sort COLUMN      by that column, numbers as numbers; -COLUMN for the largest first\n"
    "      --csv              CSV, in a terminal too\n"
    "      --json             JSON Lines\n";

enum format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON };

/* A line that waits in the scratch file to be sorted. */
struct sorted_line {
    uint64_t offset;
    size_t len;
    enum { RANK_NUMBER, RANK_TEXT, RANK_BLANK } rank;
    long double number;
    char *text;
    bool descends;
};

struct results {
    enum format format;
    unsigned states;
    const char *wanted, *sort_by;
    bool descends;

    struct sheet sheet;
    struct strings columns;
    size_t *widths; /* of a table's columns */
    struct buffer cell, line;
    struct buffer sorted;
    FILE *scratch;
};

/* ---- One line ---- */

static bool is_number(const char *text, size_t len)
{
    char *end;
    strtod(text, &end);
    return len > 0 && end == text + len &&
           (strspn(text, "0123456789+-.eE") == len || strncmp(text, "-Infinity", len) == 0);
}

/* A spreadsheet would run a cell that begins like a formula. An apostrophe makes it text. */
static void add_csv_cell(struct buffer *line, const char *text, size_t len)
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
    if (is_quoted) {
        const size_t size = csv_write(NULL, 0, text, len);
        csv_write(must(buffer_extend(line, size)), size, text, len);
    } else {
        text_add(line, text, len);
    }
    buffer_free(&guarded);
}

static void add_cell(struct results *r, size_t column, const char *text, size_t len)
{
    if (r->format == FORMAT_CSV) {
        text_add(&r->line, ",", column > 0);
        add_csv_cell(&r->line, text, len);
        return;
    }
    const size_t taken = text_fit(&r->line, text, len, r->widths[column]);
    if (column + 1 < strings_len(&r->columns))
        text_printf(&r->line, "%*s", (int)(r->widths[column] - taken + GAP), "");
}

static void end_line(struct results *r)
{
    while (r->format == FORMAT_TABLE && r->line.len > 0 && r->line.data[r->line.len - 1] == ' ')
        r->line.len--;
    text_append(&r->line, "\n");
}

static void compose(struct results *r, json_t *record)
{
    json_t *chosen = r->format == FORMAT_JSON && r->wanted ? must(json_object()) : NULL;
    buffer_clear(&r->line);
    for (size_t i = 0; (chosen || r->format != FORMAT_JSON) && i < strings_len(&r->columns); i++) {
        json_t *value = json_object_get(record, strings_at(&r->columns, i));
        if (chosen) {
            json_put(chosen, strings_at(&r->columns, i), value ? json_incref(value) : json_null());
        } else {
            json_show(value, &r->cell);
            add_cell(r, i, r->cell.data, r->cell.len);
        }
    }
    if (r->format == FORMAT_JSON)
        json_show(chosen ? chosen : record, &r->line);
    json_decref(chosen);
    end_line(r);
}

/* ---- Sorting ---- */

static void set_aside(struct results *r, const json_t *record)
{
    json_show(json_object_get(record, r->sort_by), &r->cell);
    char *end;
    struct sorted_line line = {(uint64_t)ftello(r->scratch), r->line.len,
                               .number = strtold(r->cell.data, &end), .descends = r->descends};
    line.rank = r->cell.len == 0 || isnan(line.number) ? RANK_BLANK
                : *end                                 ? RANK_TEXT
                                                       : RANK_NUMBER;
    line.text = line.rank == RANK_TEXT ? must(strndup(r->cell.data, 1000)) : NULL;
    array_push(&r->sorted, line);
    fwrite_unlocked(r->line.data, 1, r->line.len, r->scratch);
}

/* Blanks come last either way, and equal lines keep their order. */
static int by_cell(const void *left, const void *right)
{
    const struct sorted_line *a = left, *b = right;
    if (a->rank != b->rank)
        return (int)a->rank - (int)b->rank;
    const int order = a->rank == RANK_TEXT     ? strverscmp(a->text, b->text)
                      : a->rank == RANK_NUMBER ? (a->number > b->number) - (a->number < b->number)
                                               : 0;
    return order ? (a->descends ? -order : order)
                 : (a->offset > b->offset) - (a->offset < b->offset);
}

static void print_sorted(struct results *r)
{
    int rc = fflush(r->scratch) != 0 || ferror(r->scratch) ? -errno : 0;
    if (r->sorted.len > 0)
        qsort(r->sorted.data, buffer_count(&r->sorted, struct sorted_line),
              sizeof(struct sorted_line), by_cell);
    array_each (struct sorted_line, line, &r->sorted) {
        buffer_clear(&r->line);
        if (rc == 0 && (rc = temp_read(fileno(r->scratch), must(buffer_extend(&r->line, line->len)),
                                       line->len, line->offset)) == 0)
            fwrite_unlocked(r->line.data, 1, line->len, stdout);
        free(line->text);
    }
    if (rc < 0)
        die("cannot sort in %s: %s", temp_directory(), strerror(-rc));
    fclose(r->scratch);
    buffer_free(&r->sorted);
}

static int print_row(const weir_ledger_row *row, void *ctx)
{
    struct results *r = ctx;
    json_t *record = sheet_record(&r->sheet, row);
    compose(r, record);
    if (r->sort_by)
        set_aside(r, record);
    else
        fwrite_unlocked(r->line.data, 1, r->line.len, stdout);
    json_decref(record);
    return ferror_unlocked(stdout);
}

/* ---- The columns ---- */

static const char *find_column(const struct results *r, const char *wanted)
{
    const char *name, *found = NULL;
    json_t *unused;
    struct buffer all = {0};
    json_object_foreach (r->sheet.columns, name, unused) {
        if (strcmp(name, wanted) == 0 || (!found && same_column(name, wanted)))
            found = name;
        text_append(&all, all.len ? ", " : "");
        text_printable(&all, name);
    }
    if (!found)
        die("there is no column '%s'; the columns are: %.2000s", wanted, all.data);
    buffer_free(&all);
    return found;
}

/* A terminal has no room for all of them. */
static bool is_shown(const struct results *r, const char *name)
{
    return r->format != FORMAT_TABLE || !sheet_is_standard(name) ||
           is_one_of(name, "state cause seconds") ||
           (strcmp(name, "output") == 0 && json_object_size(r->sheet.fields) == 0);
}

static void choose_columns(struct results *r)
{
    const char *name;
    json_t *unused;
    char *wanted = r->wanted ? must(strdup(r->wanted)) : NULL, *rest = wanted;
    while ((name = strsep(&rest, ",")))
        strings_add(&r->columns, find_column(r, name + strspn(name, " ")));
    json_object_foreach (r->sheet.columns, name, unused)
        if (!wanted && is_shown(r, name))
            strings_add(&r->columns, name);
    free(wanted);
    if (r->sort_by) {
        r->descends = *r->sort_by == '-' && !json_object_get(r->sheet.columns, r->sort_by);
        r->sort_by = find_column(r, r->sort_by + r->descends);
    }
}

static void widen(struct results *r, size_t column, const char *text, size_t len)
{
    buffer_clear(&r->line);
    const size_t width = text_fit(&r->line, text, len, 1000);
    r->widths[column] = width > r->widths[column] ? width : r->widths[column];
}

static int measure(const weir_ledger_row *row, void *ctx)
{
    struct results *r = ctx;
    json_t *record = sheet_record(&r->sheet, row);
    for (size_t i = 0; i < strings_len(&r->columns); i++) {
        json_show(json_object_get(record, strings_at(&r->columns, i)), &r->cell);
        widen(r, i, r->cell.data, r->cell.len);
    }
    json_decref(record);
    return 0;
}

/* Narrows the widest column until the table fits, or all are narrow. */
static void fit_columns(struct results *r, weir_ledger *ledger)
{
    const size_t count = strings_len(&r->columns), room = window_of_stdout().columns;
    r->widths = must(calloc(count, sizeof *r->widths));
    for (size_t i = 0; i < count; i++)
        widen(r, i, strings_at(&r->columns, i), strlen(strings_at(&r->columns, i)));
    check_ledger(ledger, weir_ledger_each(ledger, r->states, measure, r));
    for (;;) {
        size_t total = GAP * (count - 1), *widest = r->widths;
        for (size_t i = 0; i < count; i++) {
            total += r->widths[i];
            widest = r->widths[i] >= *widest ? &r->widths[i] : widest;
        }
        if (total <= room || *widest <= NARROWEST)
            return;
        --*widest;
    }
}

/* ---- The command ---- */

static unsigned parse_states(char *list)
{
    unsigned states = 0;
    for (const char *name; (name = strsep(&list, ","));) {
        weir_ledger_state state = WEIR_LEDGER_PENDING;
        while (state <= WEIR_LEDGER_CUT_SHORT && !same_column(name, weir_ledger_state_str(state)))
            state++;
        if (state > WEIR_LEDGER_CUT_SHORT)
            die("--state takes pending, running, succeeded, failed or cut-short, not '%s'", name);
        states |= WEIR_LEDGER_ONLY(state);
    }
    return states;
}

static void parse_options(struct results *r, int argc, char **argv)
{
    static const struct option options[] = {{"state", 1, 0, 's'},
                                            {"columns", 1, 0, 'c'},
                                            {"sort", 1, 0, 'o'},
                                            {"csv", 0, 0, 'v'},
                                            {"json", 0, 0, 'j'},
                                            {"help", 0, 0, 'h'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 's': r->states |= parse_states(optarg); break;
        case 'c': r->wanted = optarg; break;
        case 'o': r->sort_by = optarg; break;
        case 'v': r->format = FORMAT_CSV; break;
        case 'j': r->format = FORMAT_JSON; break;
        case 'h': show_and_exit(help);
        default: die("try 'weir results --help'");
        }
    }
}

int results_main(int argc, char **argv)
{
    struct results r = {.format = isatty(STDOUT_FILENO) ? FORMAT_TABLE : FORMAT_CSV};
    parse_options(&r, argc, argv);
    weir_ledger *ledger = open_named_ledger(argc, argv, false);
    /* JSON can hold an object as it is, unless its parts are asked for by name. */
    r.sheet.is_flat = r.format != FORMAT_JSON || r.wanted || (r.sort_by && strchr(r.sort_by, '.'));
    r.sheet.keeps_newline = r.format == FORMAT_JSON;
    /* A column that is asked for may be one that only jobs in other states have. */
    sheet_open(&r.sheet, ledger, r.wanted || r.sort_by ? 0 : r.states);
    choose_columns(&r);
    if (r.format == FORMAT_TABLE)
        fit_columns(&r, ledger);
    const int scratch = r.sort_by ? temp_open() : 0;
    if (scratch < 0)
        die("cannot sort in %s: %s", temp_directory(), strerror(-scratch));
    r.scratch = r.sort_by ? must(fdopen(scratch, "w")) : NULL;

    if (r.format != FORMAT_JSON) {
        buffer_clear(&r.line);
        for (size_t i = 0; i < strings_len(&r.columns); i++)
            add_cell(&r, i, strings_at(&r.columns, i), strlen(strings_at(&r.columns, i)));
        end_line(&r);
        fputs(r.line.data, stdout);
    }
    check_ledger(ledger, weir_ledger_each(ledger, r.states, print_row, &r));
    if (r.sort_by)
        print_sorted(&r);
    finish_stdout();
    sheet_close(&r.sheet);
    strings_free(&r.columns);
    free(r.widths);
    buffer_free(&r.cell);
    buffer_free(&r.line);
    weir_ledger_close(ledger);
    return 0;
}
