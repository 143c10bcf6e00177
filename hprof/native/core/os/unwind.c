#include "os/unwind.h"

#if defined(__aarch64__)

static uintptr_t without_signature(uintptr_t pc)
{
    register uintptr_t link __asm__("x30") = pc;
    __asm__("hint 7" : "+r"(link)); /* XPACLRI, which older processors skip */
    return link;
}

bool hp_follows_call(uintptr_t pc)
{
    uint64_t code;
    if (pc % 4 != 0 || !hp_read_number(&(hp_reader){0}, pc - 4, 4, &code))
        return false;
    return code >> 26 == 0x25 || (code & 0xFEFFF000) == 0xD63F0000; /* BL, or BLR in any form */
}

#else

static uintptr_t without_signature(uintptr_t pc)
{
    return pc;
}

/* Of the instruction FF /2, from its ModR/M byte and the SIB byte that may follow that. */
static int indirect_call_length(uint8_t modrm, uint8_t sib)
{
    int mode = modrm >> 6, base = modrm & 7;
    bool has_sib = mode != 3 && base == 4;
    bool has_no_base = mode == 0 && (has_sib ? sib & 7 : base) == 5;
    return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0);
}

bool hp_follows_call(uintptr_t pc)
{
    hp_reader reader = {0};
    uint64_t code;
    for (int length = 2; length <= 7 && hp_read_number(&reader, pc - length, length, &code); length++) {
        uint8_t opcode = code, modrm = code >> 8, sib = code >> 16;
        if (opcode == 0xE8 && length == 5)
            return true;
        if (opcode == 0xFF && (modrm >> 3 & 7) == 2 && indirect_call_length(modrm, sib) == length)
            return true;
    }
    return false;
}

#endif

/* To ask for its frame's address gives a function a frame pointer, and the caller's is saved there. */
__attribute__((noinline)) hp_unwinder hp_unwind_from_here(void)
{
    const uintptr_t *frame = __builtin_frame_address(0);
    uintptr_t pc = (uintptr_t)__builtin_return_address(0);
    return (hp_unwinder){pc, (uintptr_t)__builtin_dwarf_cfa(), *frame, hp_reader_at(frame)};
}

/* 0 if the value is not known. What a frame has saved lies above its stack pointer. */
static uintptr_t value_at(hp_unwinder *at, hp_place place, uintptr_t callers_stack)
{
    uintptr_t address;
    switch (place.kind) {
    case HP_FROM_STACK: return at->stack + place.offset;
    case HP_FROM_FRAME: return at->frame + place.offset;
    case HP_AT_FRAME: address = at->frame + place.offset; break;
    case HP_AT_CALLERS_STACK: address = callers_stack + place.offset; break;
    default: return 0;
    }
    uint64_t word;
    return address >= at->stack && hp_read_number(&at->reader, address, sizeof word, &word) ? word : 0;
}

bool hp_unwind_step(hp_unwinder *at, const hp_unwind_rule *rule)
{
    uintptr_t stack = value_at(at, rule->stack, 0);
    if (stack <= at->stack)
        return false;
    uintptr_t frame = rule->frame.kind == HP_UNCHANGED ? at->frame : value_at(at, rule->frame, stack);
    at->pc = without_signature(value_at(at, rule->pc, stack));
    at->stack = stack;
    at->frame = frame;
    return at->pc != 0;
}
