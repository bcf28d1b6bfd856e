#include "ledger/key.h"

#include <endian.h>
#include <string.h>

static uint64_t rotate(uint64_t x, int bits)
{
    return x << bits | x >> (64 - bits);
}

static void mix(uint64_t v[4], int rounds)
{
    while (rounds-- > 0) {
        v[0] += v[1], v[1] = rotate(v[1], 13) ^ v[0], v[0] = rotate(v[0], 32);
        v[2] += v[3], v[3] = rotate(v[3], 16) ^ v[2];
        v[0] += v[3], v[3] = rotate(v[3], 21) ^ v[0];
        v[2] += v[1], v[1] = rotate(v[1], 17) ^ v[2], v[2] = rotate(v[2], 32);
    }
}

void key_hash(char key[KEY_SIZE], uint64_t k0, uint64_t k1, const char *data, size_t len)
{
    uint64_t v[4] = {k0 ^ 0x736f6d6570736575, k1 ^ 0x646f72616e646f6d ^ 0xee,
                     k0 ^ 0x6c7967656e657261, k1 ^ 0x7465646279746573};
    for (size_t at = 0; at <= len; at += 8) {
        const size_t left = len - at;
        uint64_t word = 0;
        memcpy(&word, data + at, left < 8 ? left : 8);
        word = le64toh(word) | (left < 8 ? (uint64_t)len << 56 : 0);
        v[3] ^= word;
        mix(v, 2);
        v[0] ^= word;
    }
    for (int half = 0; half < 2; half++) {
        v[2 - half] ^= half ? 0xdd : 0xee;
        mix(v, 4);
        uint64_t word = v[0] ^ v[1] ^ v[2] ^ v[3];
        for (int i = 0; i < 8; i++, word >>= 8) {
            *key++ = "0123456789abcdef"[word >> 4 & 15];
            *key++ = "0123456789abcdef"[word & 15];
        }
    }
    *key = '\0';
}
