#include "cli/ledger/reading.h"

#include <getopt.h>

void reader_open(struct reader *reader, int argc, char **argv, const char *help, bool may_watch)
{
    static const struct option options[] = {
        {"watch", 0, 0, 'w'}, {"json", 0, 0, 'j'}, {"help", 0, 0, 'h'}, {0}};
    *reader = (struct reader){0};
    for (int option; (option = getopt_long(argc, argv, "h", options + !may_watch, NULL)) != -1;) {
        if (option == 'h')
            show_and_exit(help);
        if (option == '?')
            die("try --help");
        reader->json |= option == 'j';
        reader->watch |= option == 'w';
    }
    if (optind + 1 != argc)
        die("name one ledger: a path, or a postgresql:// URL");
    const int rc =
        weir_ledger_open(&reader->ledger, argv[optind],
                         WEIR_LEDGER_OPTS(.read_only = true, .patience_ns = WEIR_SEC(30)));
    check_ledger(reader->ledger, rc);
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
    json_t *inputs = json_load_object(row->config, row->config_len);
    if (!inputs) {
        inputs = must(json_object());
        json_put(inputs, "config", json_text(row->config, row->config_len));
    }
    return inputs;
}
