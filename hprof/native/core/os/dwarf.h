/* Reads the numbers that unwind tables are made of. A table may be damaged, so every read is checked. */
#pragma once

#include "os/readable.h"

/* A read that fails, or would pass `end`, sets `failed` for good and gives 0. */
typedef struct {
    uintptr_t at, end;
    bool failed;
    hp_reader reader;
} hp_dwarf_cursor;

uint64_t hp_dwarf_fixed(hp_dwarf_cursor *cursor, size_t size);

/* LEB128. */
uint64_t hp_dwarf_unsigned(hp_dwarf_cursor *cursor);
int64_t hp_dwarf_signed(hp_dwarf_cursor *cursor);

/* A DW_EH_PE_ encoding: the low bits give the number's form, and the high bits what it is relative to. */
enum { HP_DWARF_FORM = 0x0F, HP_DWARF_SIGNED_4 = 0x0B, HP_DWARF_FROM_HERE = 0x10, HP_DWARF_FROM_INDEX = 0x30 };

/* Takes absolute addresses and those that are HP_DWARF_FROM_HERE. */
uintptr_t hp_dwarf_address(hp_dwarf_cursor *cursor, uint8_t encoding);
