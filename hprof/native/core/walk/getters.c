/* Cython and many C types expose a field only through a getter, which must not be called. A getter that
 * just returns a field begins by loading it, so its offset can be read from the first instructions.
 * The answer only ever names an edge that tp_traverse reports, so a wrong one does no harm. */
#include "walk/walk.h"

#if defined(__x86_64__)
static uint32_t decode(const uint8_t *code)
{
    if (memcmp(code, "\xF3\x0F\x1E\xFA", 4) == 0) /* endbr64 */
        code += 4;
    if (memcmp(code, "\x55\x48\x89\xE5", 4) == 0) /* push rbp; mov rbp, rsp */
        code += 4;
    if (code[0] != 0x48 || code[1] != 0x8B || (code[2] & 7) != 7) /* mov r64, [rdi + offset] */
        return 0;
    bool is_short = code[2] >> 6 == 1;
    uint32_t offset = code[3];
    if (!is_short)
        memcpy(&offset, code + 3, sizeof offset);
    if ((!is_short && code[2] >> 6 != 2) || (is_short && offset > INT8_MAX))
        return 0;
    /* It returns soon, and calls nothing first. */
    const uint8_t *next = code + (is_short ? 4 : 7);
    for (int i = 0; i < 40 && next[i] != 0xE8 && next[i] != 0xE9; i++)
        if (next[i] == 0xC3)
            return offset;
    return 0;
}
#elif defined(__aarch64__)
static uint32_t decode(const uint8_t *code)
{
    const uint32_t *next = (const uint32_t *)code;
    if ((*next & 0xFFFFF01F) == 0xD503201F) /* a hint, such as bti */
        next++;
    if ((*next & 0xFFC003E0) != 0xF9400000) /* ldr xN, [x0, #offset] */
        return 0;
    for (int i = 1; i < 12 && (next[i] & 0x7C000000) != 0x14000000; i++) /* until a branch or call */
        if (next[i] == 0xD65F03C0) /* ret */
            return (*next >> 10 & 0xFFF) * 8;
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
