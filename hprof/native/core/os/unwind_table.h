/* Finds a function's entry in a library's unwind table, .eh_frame. The Linux Standard Base gives the format. */
#pragma once

#include "os/dwarf.h"

typedef struct {
    uintptr_t function; /* its first instruction */
    uint64_t code_unit, return_column;
    int64_t data_unit;
    hp_dwarf_cursor shared, own; /* the instructions of its CIE, and then those of its FDE */
} hp_unwind_entry;

/* `index` is the library's .eh_frame_hdr. False if the table has nothing that can be used for `address`. */
bool hp_find_unwind_entry(uintptr_t index, uintptr_t address, hp_unwind_entry *entry);
