/* Names the instruction that a frame was at, from copies of its code object. Callers take turns. */
#pragma once

#include "compat/python.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const void *code, *instruction;
    uint64_t read_at; /* by hp_code_clock */
    int line;
    uint8_t opcode;
    bool has_begun; /* the frame has reached its first line */
    char function[200], file[792];
} hp_code_place;

/* `read_at` is hp_code_clock() from before the frame was copied. The result lasts until the next call.
 * NULL if this is no live code object, or it was freed since. */
const hp_code_place *hp_place_in_code(const PyCodeObject *code, const void *instruction, uint64_t read_at);

void hp_places_free(void);
