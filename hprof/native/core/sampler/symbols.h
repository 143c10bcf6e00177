/* Copies of the names in stacks, each kept once, as UTF-8. The tables' lock guards all of it. */
#pragma once

#include "compat/python.h"

#include "sampler/tree.h"

typedef struct {
    uint32_t start, size; /* in hp_symbol_text */
    uint32_t hash, next;
    uint32_t recorded_in; /* the recorder's */
} hp_symbol;

typedef HP_ARRAY(hp_symbol) hp_symbol_array;
typedef HP_ARRAY(char) hp_text_array;
extern hp_symbol_array hp_symbols;
extern hp_text_array hp_symbol_text;

/* In both, a name is 0 for no text, and when the table is full. */
hp_location hp_location_named(const char *function, const char *file, int line, unsigned flags);
hp_location hp_location_of_code(const PyCodeObject *code, int line);

/* For so many more bytes of names. False if there is no memory, or the names have had their share. */
bool hp_symbols_make_room(size_t size);

void hp_symbols_clear(void);
