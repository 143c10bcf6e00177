#include "os/dwarf.h"

uint64_t hp_dwarf_fixed(hp_dwarf_cursor *cursor, size_t size)
{
    uint64_t number = 0;
    cursor->failed = cursor->failed || cursor->at > cursor->end || size > cursor->end - cursor->at ||
                     !hp_read_number(&cursor->reader, cursor->at, size, &number);
    cursor->at += size;
    return number;
}

static uint64_t read_leb128(hp_dwarf_cursor *cursor, bool is_signed)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = hp_dwarf_fixed(cursor, 1);
        number |= (byte & 0x7F) << shift;
        if (byte < 0x80)
            return is_signed && byte & 0x40 && shift < 57 ? number | UINT64_MAX << (shift + 7) : number;
    }
    cursor->failed = true;
    return 0;
}

uint64_t hp_dwarf_unsigned(hp_dwarf_cursor *cursor)
{
    return read_leb128(cursor, false);
}

int64_t hp_dwarf_signed(hp_dwarf_cursor *cursor)
{
    return (int64_t)read_leb128(cursor, true);
}

uintptr_t hp_dwarf_address(hp_dwarf_cursor *cursor, uint8_t encoding)
{
    enum { POINTER, LEB128, UNSIGNED_2, UNSIGNED_4, UNSIGNED_8, SIGNED = 8 };
    uintptr_t base = encoding & HP_DWARF_FROM_HERE ? cursor->at : 0;
    switch (encoding & ~HP_DWARF_FROM_HERE) {
    case POINTER:
    case UNSIGNED_8:
    case UNSIGNED_8 | SIGNED: return base + hp_dwarf_fixed(cursor, 8);
    case LEB128: return base + hp_dwarf_unsigned(cursor);
    case LEB128 | SIGNED: return base + (uintptr_t)hp_dwarf_signed(cursor);
    case UNSIGNED_2: return base + hp_dwarf_fixed(cursor, 2);
    case UNSIGNED_2 | SIGNED: return base + (uintptr_t)(int16_t)hp_dwarf_fixed(cursor, 2);
    case UNSIGNED_4: return base + hp_dwarf_fixed(cursor, 4);
    case UNSIGNED_4 | SIGNED: return base + (uintptr_t)(int32_t)hp_dwarf_fixed(cursor, 4);
    }
    cursor->failed = true;
    return 0;
}
