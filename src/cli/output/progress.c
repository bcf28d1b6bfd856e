/* The progress bar, and the summary at the end. */
#include "cli/run/run.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { BAR_WIDTH = 24 };

static struct tally read_tally(struct run *run)
{
    pthread_mutex_lock(&run->lock);
    const struct tally tally = run->tally;
    pthread_mutex_unlock(&run->lock);
    return tally;
}

static void compose(struct run *run, struct buffer *line)
{
    const struct tally tally = read_tally(run);
    const double elapsed = (double)(clock_now() - run->began) / 1e9;
    const uint64_t done = tally.ended + tally.elsewhere < tally.total || !tally.total
                              ? tally.ended + tally.elsewhere
                              : tally.total;
    const double rate =
        (double)(done - (done < tally.beforehand ? done : tally.beforehand)) / elapsed;
    if (tally.total) {
        text_append(line, "[");
        for (uint64_t i = 0; i < BAR_WIDTH; i++)
            text_append(line, i < done * BAR_WIDTH / tally.total ? "#" : ".");
        text_printf(line, "] %" PRIu64 "/%" PRIu64, done, tally.total);
    } else {
        text_printf(line, "%" PRIu64 " done", done);
    }
    text_printf(line, "  %.*f/%s  %" PRIu64 " failed", rate < 10 ? 1 : 0,
                rate < 0.1 ? rate * 60 : rate, rate < 0.1 ? "min" : "s", tally.failed);
    if (tally.total && rate > 0) {
        text_append(line, "  ETA ");
        text_duration(line, (double)(tally.total - done) / rate);
    }
}

/* Not from the background, nor while a pager has the screen. */
static bool terminal_is_ours(const struct run *run)
{
    struct termios modes;
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return (foreground < 0 || foreground == getpgrp()) &&
           !(run->is_pipe && tcgetattr(STDERR_FILENO, &modes) == 0 && !(modes.c_lflag & ICANON));
}

void progress_draw(struct run *run)
{
    if (!terminal_is_ours(run) || pthread_mutex_trylock(&run->output) != 0)
        return;
    /* The program after us gets time to print what we gave it. */
    if (!run->mid_line && clock_passed(run->piped_at + WEIR_MS(500))) {
        struct winsize size = {0};
        struct buffer line = {0};
        ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
        compose(run, &line);
        /* A line that wraps could not be erased. */
        dprintf(STDERR_FILENO, "\r\033[K%.*s\r", size.ws_col > 1 ? size.ws_col - 1 : 79, line.data);
        run->bar_is_shown = true;
        buffer_free(&line);
    }
    pthread_mutex_unlock(&run->output);
}

void progress_summarise(struct run *run)
{
    const struct tally *tally = &run->tally;
    output_hide_bar(run);
    if (tally->failed > 0) {
        struct buffer causes = {0};
        for (size_t i = 0;
             i < sizeof tally->causes / sizeof *tally->causes && tally->causes[i].count; i++)
            text_printf(&causes, "%s%s (%" PRIu64 ")", i ? ", " : "", tally->causes[i].text,
                        tally->causes[i].count);
        output_say(run, "%" PRIu64 " of %" PRIu64 " job%s failed: %s", tally->failed, tally->ended,
                   tally->ended == 1 ? "" : "s", causes.data);
        buffer_free(&causes);
    }
    /* GNU parallel hands every command to a shell. */
    if (tally->not_found > 0 && !run->options.command.shell &&
        strpbrk(run->options.command.words[0], " =|;<>"))
        output_say(
            run,
            "the command's first word was taken as a program; if it is shell code, add --shell");
    if (run->halted || run->signal)
        output_say(run,
                   "%s: %" PRIu64 " job%s finished, %" PRIu64 " cut short, the rest not started",
                   run->signal ? "interrupted" : "halted", tally->ended - tally->cut_short,
                   tally->ended - tally->cut_short == 1 ? "" : "s", tally->cut_short);
    if (run->options.input.left_over)
        output_say(run,
                   "paired sources differ in length; the longer one's last values were not used");
}
