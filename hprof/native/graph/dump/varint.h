/* The column codings of docs/internals/dump-format.md. The bytes are untrusted. */
#pragma once

#include <string.h>

#include "arrays.h"

enum { HP_VARINT, HP_DELTA, HP_DELTA8 };

typedef struct {
    const uint8_t *next, *end;
    int coding;
    uint64_t previous;
} hp_cursor;

static inline hp_cursor hp_begin_column(hp_array data, int coding)
{
    const uint8_t *start = data.length > 0 ? data.items : (const uint8_t *)"";
    return (hp_cursor){start, start + data.length, coding, 0};
}

static inline bool hp_read_varint(hp_cursor *in, uint64_t *value)
{
    if (in->next < in->end && *in->next < 0x80) {
        *value = *in->next++;
        return true;
    }
    uint64_t result = 0;
    for (int shift = 0; shift < 64 && in->next < in->end; shift += 7) {
        uint8_t byte = *in->next++;
        result |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            *value = result;
            return shift < 63 || byte <= 1;
        }
    }
    return false;
}

static inline bool hp_read_number(hp_cursor *in, uint64_t *value)
{
    if (!hp_read_varint(in, value))
        return false;
    if (in->coding != HP_VARINT) {
        in->previous += (*value >> 1) ^ (0 - (*value & 1));
        *value = in->coding == HP_DELTA8 ? in->previous << 3 : in->previous;
    }
    return true;
}

/* Most columns hold nearly only values of one byte, which need no parsing. They are taken this many at a time. */
#define HP_PLAIN_RUN 32

/* Whether the next HP_PLAIN_RUN bytes are as many values. Sets `bits` to them all, or-ed together. */
static inline bool hp_is_plain_run(const hp_cursor *in, uint64_t *bits)
{
    uint64_t words[HP_PLAIN_RUN / 8];
    if (in->coding != HP_VARINT || in->end - in->next < HP_PLAIN_RUN)
        return false;
    memcpy(words, in->next, sizeof words);
    uint64_t all = words[0] | words[1] | words[2] | words[3];
    all |= all >> 32;
    all |= all >> 16;
    *bits = (uint8_t)(all | all >> 8);
    return *bits < 0x80;
}
