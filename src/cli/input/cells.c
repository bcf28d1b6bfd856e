#include "cli/input/cells.h"

#include "cli/input/lines.h"

#include <csv.h>

static void on_cell(void *data, size_t len, void *cells)
{
    strings_push(cells, data, len);
}

static int never(unsigned char c)
{
    (void)c;
    return 0;
}

static void begin(struct csv_parser *parser, struct dialect dialect)
{
    csv_init(parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(parser, (unsigned char)dialect.delimiter);
    if (!dialect.is_padded)
        csv_set_space_func(parser, never);
}

void cells_push_trimmed(struct strings *cells, const char *data, size_t len)
{
    while (len > 0 && is_blank(data, 1))
        data++, len--;
    while (len > 0 && is_blank(data + len - 1, 1))
        len--;
    strings_push(cells, data, len);
}

/* Parses from *cell to the end, and leaves *cell at the start of the last one that it came to.
 * Returns where the rules were broken, or NULL. Feeding the parser one delimiter at a time is what
 * tells where a cell starts. */
static const char *parse(struct csv_parser *parser, const char **cell, struct strings *cells)
{
    for (const char *at = *cell; *at;) {
        const char *end = at;
        while (*end && *end != (char)parser->delim_char)
            end++;
        const size_t len = (size_t)(end - at) + (*end != '\0'), before = strings_len(cells);
        const size_t taken = csv_parse(parser, at, len, on_cell, NULL, cells);
        if (taken < len && csv_error(parser) != CSV_EPARSE)
            die_of_memory();
        if (taken < len)
            return at + taken;
        at += len;
        if (strings_len(cells) > before)
            *cell = at;
    }
    return NULL;
}

enum split cells_split(const struct buffer *record, struct dialect dialect, struct strings *cells)
{
    strings_truncate(cells, 0);
    for (const char *cell = record->data;;) {
        struct csv_parser parser;
        begin(&parser, dialect);
        const size_t before = strings_len(cells);
        const char *fault = parse(&parser, &cell, cells);
        const bool is_closed = fault || csv_fini(&parser, on_cell, NULL, cells) == 0;
        csv_free(&parser);
        if (!fault && strings_len(cells) == before) /* libcsv sees no cell in nothing */
            strings_add(cells, "");
        if (!fault)
            return is_closed ? SPLIT_WHOLE : SPLIT_OPEN;
        if (memchr(cell, '\n', (size_t)(fault - cell)))
            return SPLIT_RUNAWAY;

        const char *end = strchrnul(cell, dialect.delimiter);
        (dialect.is_padded ? cells_push_trimmed : strings_push)(cells, cell, (size_t)(end - cell));
        if (!*end)
            return SPLIT_WHOLE;
        cell = end + 1;
    }
}

size_t cells_width(const struct strings *cells)
{
    size_t width = strings_len(cells);
    while (width > 0 &&
           is_blank(strings_at(cells, width - 1), strlen(strings_at(cells, width - 1))))
        width--;
    return width;
}
