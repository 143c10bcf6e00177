#include "os/unwind_table.h"

static uintptr_t index_field(hp_dwarf_cursor *cursor, uintptr_t index, uintptr_t field)
{
    cursor->at = field;
    return index + hp_dwarf_address(cursor, HP_DWARF_SIGNED_4);
}

/* The FDE of the last function that starts at or before `address`, or 0. Each row is a start and an FDE. */
static uintptr_t search_index(uintptr_t index, uintptr_t address)
{
    hp_dwarf_cursor cursor = {.at = index, .end = UINTPTR_MAX};
    uint8_t version = hp_dwarf_fixed(&cursor, 1), table_encoding = hp_dwarf_fixed(&cursor, 1);
    uint8_t count_encoding = hp_dwarf_fixed(&cursor, 1), row_encoding = hp_dwarf_fixed(&cursor, 1);
    if (version != 1 || row_encoding != (HP_DWARF_FROM_INDEX | HP_DWARF_SIGNED_4))
        return 0;
    hp_dwarf_address(&cursor, table_encoding);
    uintptr_t low = 0, high = (uint32_t)hp_dwarf_address(&cursor, count_encoding), rows = cursor.at;
    while (low < high && !cursor.failed) {
        uintptr_t middle = (low + high) / 2;
        if (index_field(&cursor, index, rows + 8 * middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    uintptr_t found = low > 0 ? index_field(&cursor, index, rows + 8 * low - 4) : 0;
    return cursor.failed ? 0 : found;
}

/* A CIE or an FDE begins with its length. All ones would mean a 64-bit one, which no linker writes here. */
static hp_dwarf_cursor open_record(uintptr_t start)
{
    hp_dwarf_cursor cursor = {.at = start, .end = start + 4};
    uint32_t length = hp_dwarf_fixed(&cursor, 4);
    cursor.end += length;
    cursor.failed |= length == UINT32_MAX;
    return cursor;
}

/* Leaves `entry->shared` at the CIE's instructions, and gives the encoding of its FDEs' addresses. */
static uint8_t read_cie(uintptr_t start, hp_unwind_entry *entry, bool *has_extra_data)
{
    hp_dwarf_cursor *cursor = &entry->shared;
    *cursor = open_record(start);
    uint64_t id = hp_dwarf_fixed(cursor, 4), version = hp_dwarf_fixed(cursor, 1);
    cursor->failed |= id != 0 || (version != 1 && version != 3);
    hp_dwarf_cursor letters = *cursor; /* each names a piece of the extra data */
    while (hp_dwarf_fixed(cursor, 1) != 0)
        continue;
    entry->code_unit = hp_dwarf_unsigned(cursor);
    entry->data_unit = hp_dwarf_signed(cursor);
    entry->return_column = version == 1 ? hp_dwarf_fixed(cursor, 1) : hp_dwarf_unsigned(cursor);

    uint8_t encoding = 0;
    uintptr_t instructions = cursor->at;
    for (int letter; (letter = hp_dwarf_fixed(&letters, 1)) != 0 && !cursor->failed;) {
        switch (letter) {
        case 'z':
            instructions = hp_dwarf_unsigned(cursor);
            instructions += cursor->at;
            *has_extra_data = true;
            break;
        case 'R': encoding = hp_dwarf_fixed(cursor, 1); break;
        case 'P': hp_dwarf_address(cursor, hp_dwarf_fixed(cursor, 1) & HP_DWARF_FORM); break;
        case 'L': hp_dwarf_fixed(cursor, 1); break;
        case 'B': break; /* which key signs return addresses, on 64-bit ARM */
        default: cursor->failed = true; /* such as 'S', for the frame of a signal */
        }
    }
    cursor->at = instructions;
    return encoding;
}

bool hp_find_unwind_entry(uintptr_t index, uintptr_t address, hp_unwind_entry *entry)
{
    uintptr_t start = index ? search_index(index, address) : 0;
    if (start == 0)
        return false;
    hp_dwarf_cursor *cursor = &entry->own;
    *cursor = open_record(start);
    bool has_extra_data = false;
    uint8_t encoding = read_cie(start + 4 - hp_dwarf_fixed(cursor, 4), entry, &has_extra_data);
    entry->function = hp_dwarf_address(cursor, encoding);
    uintptr_t length = hp_dwarf_address(cursor, encoding & HP_DWARF_FORM);
    uint64_t extra_bytes = has_extra_data ? hp_dwarf_unsigned(cursor) : 0;
    cursor->at += extra_bytes;
    return !entry->shared.failed && !cursor->failed && address - entry->function < length;
}
