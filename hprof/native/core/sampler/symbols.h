/* Copies of the names in stacks, each kept once, as UTF-8. The tables' lock guards all of it. */
#pragma once

#include "compat/python.h"

#include "sampler/array.h"

typedef struct {
    uint32_t start, size; /* in hp_symbol_text */
    uint32_t hash, next;
    uint32_t recorded_in; /* the recorder's */
} hp_symbol;

typedef HP_ARRAY(hp_symbol) hp_symbol_array;
typedef HP_ARRAY(char) hp_text_array;
extern hp_symbol_array hp_symbols;
extern hp_text_array hp_symbol_text;

/* Both give 0 for no text, and when the table is full. */
uint32_t hp_symbol_of_text(const char *utf8);
uint32_t hp_symbol_of_string(PyObject *string);

void hp_symbols_clear(void);
