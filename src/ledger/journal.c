#include "ledger/journal.h"

#include "base/temp.h"

#include <dirent.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#define PREFIX "weir-journal-"

/* The file is a header, the slots, and two arenas for text that does not fit in its slot. One arena
 * fills while the other's jobs are committed. */
enum { SLOT_SIZE = 256, SLOTS_AT_A_TIME = 64, ARENA_SIZE = 32 << 20, ARENA_TURN = 4 << 20 };
enum { FORGOTTEN_AFTER = 14 * 24 * 3600 };

enum stage { STAGE_UNKNOWN, STAGE_WAITING, STAGE_ENDED };

/* We may be killed between any two stores, so `stage` is written last. */
struct journal_slot {
    atomic_uint stage;
    uint32_t arena; /* from 1; 0 if the text is here */
    int64_t id, token, ended_at, wall, cpu;
    uint64_t peak, dropped, offset;
    int32_t state, code, signal;
    uint32_t lens[3]; /* of the cause, the output and the standard error, which follow each other */
    char text[SLOT_SIZE - 96];
};
_Static_assert(sizeof(struct journal_slot) == SLOT_SIZE, "the same on every ABI");

struct header {
    _Atomic int64_t pending_token;
    _Atomic uint32_t slots; /* that have room on the disk */
    char unused[SLOT_SIZE - 12];
};

struct journal {
    char path[64];
    int fd;
    struct header *header;
    size_t most_slots;
    struct buffer free_slots;

    pthread_mutex_t lock; /* guards the arenas; a leaf */
    size_t current, used[2], users[2];
};

static void name(char path[64], const char *directory, int64_t runner)
{
    snprintf(path, 64, "%s/" PREFIX "%" PRIx64, directory, (uint64_t)runner);
}

static size_t end_of_slots(size_t count)
{
    return (count + 1) * SLOT_SIZE;
}

/* A journal whose ledger nobody has come back to would otherwise take memory until a reboot. */
static void delete_forgotten(const char *directory)
{
    DIR *dir = opendir(directory);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct stat status;
        if (strncmp(entry->d_name, PREFIX, sizeof PREFIX - 1) != 0 ||
            fstatat(dirfd(dir), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            status.st_uid != geteuid() || time(NULL) - status.st_mtime < FORGOTTEN_AFTER)
            continue;
        const int fd = openat(dirfd(dir), entry->d_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlinkat(dirfd(dir), entry->d_name, 0);
        if (fd >= 0)
            close(fd);
    }
    if (dir)
        closedir(dir);
}

struct journal *journal_create(const char *directory, int64_t runner, size_t slots)
{
    struct rlimit limit; /* past it, a write would raise SIGXFSZ on a thread of the user's pool */
    getrlimit(RLIMIT_FSIZE, &limit);
    struct journal *journal =
        directory && limit.rlim_cur >= end_of_slots(slots) + 2 * (size_t)ARENA_SIZE
            ? malloc(sizeof *journal)
            : NULL;
    if (!journal)
        return NULL;
    delete_forgotten(directory);
    *journal = (struct journal){
        .header = MAP_FAILED, .most_slots = slots, .lock = PTHREAD_MUTEX_INITIALIZER};
    name(journal->path, directory, runner);
    journal->fd = open(journal->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (journal->fd >= 0 && flock(journal->fd, LOCK_SH) == 0 &&
        posix_fallocate(journal->fd, 0, SLOT_SIZE) == 0)
        journal->header =
            mmap(NULL, end_of_slots(slots), PROT_READ | PROT_WRITE, MAP_SHARED, journal->fd, 0);
    if (journal->header != MAP_FAILED)
        return journal;
    journal_close(journal, journal->fd >= 0);
    return NULL;
}

void journal_close(struct journal *journal, bool remove)
{
    if (!journal)
        return;
    if (remove)
        unlink(journal->path);
    if (journal->header != MAP_FAILED)
        munmap(journal->header, end_of_slots(journal->most_slots));
    if (journal->fd >= 0)
        close(journal->fd);
    buffer_free(&journal->free_slots);
    free(journal);
}

void journal_set_pending(struct journal *journal, int64_t token)
{
    if (journal)
        atomic_store(&journal->header->pending_token, token);
}

static void free_slot(struct journal *journal, struct journal_slot *slot)
{
    buffer_add(&journal->free_slots, &slot, sizeof(struct journal_slot *));
}

/* The room is reserved first, because a store to a full file system would raise SIGBUS. */
static void add_slots(struct journal *journal)
{
    const uint32_t before = atomic_load(&journal->header->slots), after = before + SLOTS_AT_A_TIME;
    if (after > journal->most_slots || posix_fallocate(journal->fd, (off_t)end_of_slots(before),
                                                       (off_t)SLOTS_AT_A_TIME * SLOT_SIZE) != 0)
        return;
    atomic_store(&journal->header->slots, after);
    for (uint32_t i = after; i > before; i--)
        free_slot(journal, (struct journal_slot *)(void *)journal->header + i);
}

struct journal_slot *journal_add(struct journal *journal, int64_t id, int64_t token)
{
    if (journal && journal->free_slots.len == 0)
        add_slots(journal);
    if (!journal || journal->free_slots.len == 0)
        return NULL;
    journal->free_slots.len -= sizeof(struct journal_slot *);
    struct journal_slot *slot = buffer_items(
        &journal->free_slots,
        struct journal_slot *)[buffer_count(&journal->free_slots, struct journal_slot *)];
    slot->id = id;
    slot->token = token;
    slot->arena = 0;
    atomic_store_explicit(&slot->stage, STAGE_WAITING, memory_order_release);
    return slot;
}

void journal_remove(struct journal *journal, struct journal_slot *slot)
{
    if (!slot)
        return;
    atomic_store(&slot->stage, STAGE_UNKNOWN);
    if (slot->arena) {
        pthread_mutex_lock(&journal->lock);
        journal->users[slot->arena - 1]--;
        pthread_mutex_unlock(&journal->lock);
    }
    free_slot(journal, slot);
}

void journal_note_start(struct journal_slot *slot)
{
    if (slot)
        atomic_store(&slot->stage, STAGE_UNKNOWN);
}

static bool take_room(struct journal *journal, struct journal_slot *slot, size_t len)
{
    pthread_mutex_lock(&journal->lock);
    if (journal->used[journal->current] > ARENA_TURN && journal->users[!journal->current] == 0)
        journal->current = !journal->current;
    const size_t arena = journal->current;
    journal->used[arena] = journal->users[arena] ? journal->used[arena] : 0;
    const bool fits = journal->used[arena] + len <= ARENA_SIZE;
    if (fits) {
        slot->arena = (uint32_t)arena + 1;
        slot->offset =
            end_of_slots(journal->most_slots) + arena * ARENA_SIZE + journal->used[arena];
        journal->used[arena] += len;
        journal->users[arena]++;
    }
    pthread_mutex_unlock(&journal->lock);
    return fits;
}

void journal_note_end(struct journal *journal, struct journal_slot *slot,
                      const struct outcome *outcome)
{
    const char *const parts[] = {outcome->cause, outcome->output, outcome->err};
    const size_t lens[] = {strlen(outcome->cause), outcome->output_len, outcome->err_len};
    const size_t total = lens[0] + lens[1] + lens[2];
    if (!slot || (total > sizeof slot->text && !take_room(journal, slot, total)))
        return;
    for (size_t i = 0, at = 0; i < 3; at += lens[i++]) {
        slot->lens[i] = (uint32_t)lens[i];
        if (slot->arena && temp_write(journal->fd, parts[i], lens[i], slot->offset + at) < 0)
            return;
        if (!slot->arena && lens[i] > 0)
            memcpy(slot->text + at, parts[i], lens[i]);
    }
    slot->state = (int32_t)outcome->state;
    slot->code = outcome->code;
    slot->signal = outcome->signal;
    slot->ended_at = outcome->ended_at;
    slot->wall = outcome->wall;
    slot->cpu = outcome->cpu;
    slot->peak = outcome->peak;
    slot->dropped = outcome->dropped;
    atomic_store_explicit(&slot->stage, STAGE_ENDED, memory_order_release);
}

/* ---- A dead runner's ---- */

static bool read_outcome(int fd, const struct journal_slot *slot, struct journal_entry *entry)
{
    const size_t total = (size_t)slot->lens[0] + slot->lens[1] + slot->lens[2];
    if (total > (slot->arena ? ARENA_SIZE : sizeof slot->text) ||
        !(entry->text = calloc(1, total + 3)))
        return false;
    const char *parts[3];
    for (size_t i = 0, at = 0; i < 3; at += slot->lens[i++]) {
        char *part = entry->text + at + i; /* each gets a NUL */
        parts[i] = part;
        if (!slot->arena)
            memcpy(part, slot->text + at, slot->lens[i]);
        else if (temp_read(fd, part, slot->lens[i], slot->offset + at) < 0)
            return false;
    }
    entry->outcome = (struct outcome){(weir_ledger_state)slot->state,
                                      slot->code,
                                      slot->signal,
                                      slot->ended_at,
                                      slot->wall,
                                      slot->cpu,
                                      slot->peak,
                                      slot->dropped,
                                      parts[0],
                                      parts[1],
                                      parts[2],
                                      slot->lens[1],
                                      slot->lens[2]};
    return slot->state >= WEIR_LEDGER_SUCCEEDED && slot->state <= WEIR_LEDGER_CUT_SHORT;
}

static int by_claim(const void *a, const void *b)
{
    const struct journal_entry *x = a, *y = b;
    return x->id != y->id ? (x->id > y->id) - (x->id < y->id)
                          : (x->token > y->token) - (x->token < y->token);
}

void journal_read(const char *directory, int64_t runner, struct journal_copy *copy)
{
    char path[64];
    struct stat status;
    struct header header;
    *copy = (struct journal_copy){0};
    name(path, directory, runner);
    const int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    /* Anyone can write in that directory, so another user's file could be a forgery. */
    const bool is_sound = fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
                          temp_read(fd, (char *)&header, sizeof header, 0) == 0;
    copy->pending_token = is_sound ? header.pending_token : 0;
    struct journal_slot slot;
    for (size_t i = 0; is_sound && i < header.slots &&
                       temp_read(fd, (char *)&slot, SLOT_SIZE, end_of_slots(i)) == 0;
         i++) {
        struct journal_entry entry = {.id = slot.id, .token = slot.token};
        if (slot.stage == STAGE_WAITING ||
            (slot.stage == STAGE_ENDED && read_outcome(fd, &slot, &entry))) {
            buffer_add(&copy->entries, &entry, sizeof entry);
            entry.text = copy->entries.failed ? entry.text : NULL;
        }
        free(entry.text);
    }
    if (copy->entries.len > 0)
        qsort(copy->entries.data, buffer_count(&copy->entries, struct journal_entry),
              sizeof(struct journal_entry), by_claim);
    if (fd >= 0)
        close(fd);
}

const struct outcome *journal_find(const struct journal_copy *copy, int64_t id, int64_t token)
{
    static const struct outcome never_started = {.state = WEIR_LEDGER_PENDING};
    if (token != 0 && token == copy->pending_token)
        return &never_started;
    const struct journal_entry *entry =
        copy->entries.len == 0
            ? NULL
            : bsearch(&(struct journal_entry){.id = id, .token = token}, copy->entries.data,
                      buffer_count(&copy->entries, struct journal_entry), sizeof *entry, by_claim);
    return entry ? &entry->outcome : NULL;
}

void journal_copy_free(struct journal_copy *copy)
{
    array_each (struct journal_entry, entry, &copy->entries)
        free(entry->text);
    buffer_free(&copy->entries);
}

void journal_delete(const char *directory, int64_t runner)
{
    char path[64];
    name(path, directory, runner);
    unlink(path);
}
