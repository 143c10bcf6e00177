/* Works out from an unwind table how to get from a frame to its caller's. It follows only the stack pointer,
 * the frame pointer and the return address, which is all that compilers need at a call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    HP_NOWHERE,
    HP_UNCHANGED,        /* the register still has the caller's value */
    HP_FROM_STACK,       /* the frame's stack pointer + offset */
    HP_FROM_FRAME,       /* its frame pointer + offset */
    HP_AT_FRAME,         /* the word at its frame pointer + offset */
    HP_AT_CALLERS_STACK, /* the word at the caller's stack pointer + offset */
} hp_place_kind;

typedef struct {
    hp_place_kind kind;
    int32_t offset;
} hp_place;

/* Where the caller's registers are. All zero says that the caller can't be found. */
typedef struct {
    hp_place stack, frame, pc;
} hp_unwind_rule;

/* The rule at the instruction `address`, by its library's .eh_frame_hdr, which may be 0. */
hp_unwind_rule hp_unwind_rule_at(uintptr_t index, uintptr_t address);
