/* Names the instruction that a frame was at, from copies of its code object. One caller at a time. */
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
} hp_code_location;

/* `bytecode` is from hp_bytecode_number_of_copy, and `read_at` is hp_code_clock() from before the frame was copied.
 * The result lasts until the next call. NULL if this is no live code object, or it was freed since. */
const hp_code_location *hp_location_in_code(const PyCodeObject *code, int bytecode, const void *instruction,
                                            uint64_t read_at);

void hp_locations_free(void);
