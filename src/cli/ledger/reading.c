#include "cli/ledger/reading.h"

#include <getopt.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

weir_ledger *open_named_ledger(int argc, char **argv, bool waits)
{
    if (optind + 1 != argc)
        die("name one ledger: a path, or a postgresql:// URL");
    weir_ledger *ledger;
    const int rc = weir_ledger_open(
        &ledger, argv[optind], WEIR_LEDGER_OPTS(.read_only = true, .patience_ns = WEIR_SEC(30)));
    if (rc == -ENOENT && waits) {
        weir_ledger_close(ledger);
        return NULL;
    }
    check_ledger(ledger, rc);
    return ledger;
}

void check_ledger(weir_ledger *ledger, int rc)
{
    if (rc >= 0)
        return;
    struct problem problem;
    problem_set(&problem, "%s", weir_ledger_error(ledger));
    weir_ledger_close(ledger);
    die("%s", problem.text);
}

json_t *row_inputs(const weir_ledger_row *row)
{
    json_t *inputs = json_load_object(row->config, row->config_len, true);
    if (!inputs) {
        inputs = must(json_object());
        json_put(inputs, "config", json_text(row->config, row->config_len));
    }
    return inputs;
}

struct window window_of_stdout(void)
{
    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
        return (struct window){SIZE_MAX, SIZE_MAX};
    return (struct window){size.ws_row ? size.ws_row : 24, size.ws_col ? size.ws_col : 80};
}

size_t text_fit(struct buffer *text, const char *data, size_t len, size_t columns)
{
    const locale_t before = use_utf8();
    size_t taken = 0, cut_taken = 0, cut_len = text->len; /* where the dots would go */
    text_append(text, "");
    while (len > 0) {
        wchar_t c = 0;
        const size_t size = mbrtowc(&c, data, len, &(mbstate_t){0});
        const bool is_whole = size > 0 && size <= 4, is_shown = is_whole && wcwidth(c) >= 0;
        const size_t width = is_shown ? (size_t)wcwidth(c) : 1;
        if (taken + width > columns) {
            text->len = cut_len;
            text_add(text, "...", columns - cut_taken < 3 ? columns - cut_taken : 3);
            taken = columns - cut_taken < 3 ? columns : cut_taken + 3;
            break;
        }
        text_add(text, is_shown ? data : c == '\n' || c == '\t' ? " " : "?", is_shown ? size : 1);
        if ((taken += width) + 3 <= columns) {
            cut_taken = taken;
            cut_len = text->len;
        }
        data += is_whole ? size : 1;
        len -= is_whole ? size : 1;
    }
    uselocale(before);
    return taken;
}
