/* Cython and many C types expose a field only through a getter, which must not be called. A getter that
 * just returns a field loads it and calls nothing, so its offset can be read from its instructions.
 * The answer only ever names an edge that tp_traverse reports, so a wrong one does no harm. */
#include "walk/walk.h"

#if defined(__x86_64__)
/* Instructions are not told apart from their operands, which can only make this give up or guess wrong. */
static uint32_t decode(const uint8_t *code)
{
    uint32_t offset = 0;
    for (const uint8_t *next = code; next < code + 96 && *next != 0xE8 && *next != 0xE9; next++) { /* call, jmp */
        if (*next == 0xC3) /* ret */
            return offset;
        if ((*next & 0xF8) != 0x48) /* the prefix of a 64-bit instruction */
            continue;
        int mode = next[2] >> 6;
        if (offset == 0 && (*next & 1) == 0 && next[1] == 0x8B && (next[2] & 7) == 7 && (mode == 1 || mode == 2)) {
            memcpy(&offset, next + 3, mode == 1 ? 1 : 4); /* mov r64, [rdi + offset] */
            next += mode == 1 ? 3 : 6;
        } else if (next[1] == 0x89 || next[1] == 0x8B || next[1] == 0x83 || next[1] == 0x85)
            next += 2;
    }
    return 0;
}
#elif defined(__aarch64__)
static uint32_t decode(const uint8_t *code)
{
    const uint32_t *instructions = (const uint32_t *)code;
    uint32_t offset = 0;
    for (int i = 0; i < 32 && (instructions[i] & 0x7C000000) != 0x14000000; i++) { /* b, bl */
        if (instructions[i] == 0xD65F03C0) /* ret */
            return offset;
        if (offset == 0 && (instructions[i] & 0xFFC003E0) == 0xF9400000) /* ldr xN, [x0, #offset] */
            offset = (instructions[i] >> 10 & 0xFFF) * 8;
    }
    return 0;
}
#else
static uint32_t decode(const uint8_t *code)
{
    (void)code;
    return 0;
}
#endif

static void decode_in_place(void *value)
{
    *(uintptr_t *)value = decode(*(const uint8_t **)value);
}

/* 0 if the getter is not that simple. */
uint32_t hp_offset_read_by(getter function)
{
    uintptr_t value = (uintptr_t)function;
    return hp_attempt(decode_in_place, &value) && value % 8 == 0 ? (uint32_t)value : 0;
}
