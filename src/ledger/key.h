/* A job's key. Stored ledgers depend on it, so it can never change. */
#ifndef WEIR_LEDGER_KEY_H
#define WEIR_LEDGER_KEY_H

#include <stddef.h>
#include <stdint.h>

enum { KEY_SIZE = 33 };

/* SipHash-2-4 with 128 bits of output, in hex. */
void key_hash(char key[KEY_SIZE], uint64_t k0, uint64_t k1, const char *data, size_t len);

/* `content` is the command, a NUL, and the config. */
static inline void key_make(char key[KEY_SIZE], const char *content, size_t len, uint64_t repeat)
{
    key_hash(key, 0x72696577, repeat, content, len);
}

#endif
