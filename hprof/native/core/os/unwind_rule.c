/* Runs an entry's call frame instructions, as section 6.4.2 of DWARF 4 defines them. */
#include "os/unwind_rule.h"

#include "os/unwind_table.h"

#if defined(__aarch64__)
enum { FRAME_COLUMN = 29, STACK_COLUMN = 31 };
#else
enum { FRAME_COLUMN = 6, STACK_COLUMN = 7 };
#endif

#define MAX_REMEMBERED 4

/* DW_CFA_ and DW_OP_ codes. The last three instructions have an operand in their low six bits. */
enum {
    NOP, SET_LOC, ADVANCE_LOC1, ADVANCE_LOC2, ADVANCE_LOC4, OFFSET_EXTENDED, RESTORE_EXTENDED, UNDEFINED,
    SAME_VALUE, REGISTER, REMEMBER_STATE, RESTORE_STATE, DEF_CFA, DEF_CFA_REGISTER, DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION, EXPRESSION, OFFSET_EXTENDED_SF, DEF_CFA_SF, DEF_CFA_OFFSET_SF,
    NEGATE_RA_STATE = 0x2D, GNU_ARGS_SIZE, ADVANCE_LOC = 0x40, OFFSET = 0x80, RESTORE = 0xC0,
};
enum { OP_DEREF = 0x06, OP_BREG0 = 0x70 };

typedef struct {
    const hp_unwind_entry *entry;
    hp_dwarf_cursor *cursor;
    uintptr_t location; /* `rule` holds from this instruction on */
    hp_unwind_rule rule, initial, remembered[MAX_REMEMBERED];
    int remembered_count;
    hp_place ignored;
} evaluation;

static const hp_place nowhere = {HP_NOWHERE, 0};

static hp_place place(hp_place_kind kind, uint64_t offset)
{
    return (uint64_t)(int32_t)offset == offset ? (hp_place){kind, (int32_t)offset} : nowhere;
}

static hp_place *place_of(evaluation *state, hp_unwind_rule *rule, uint64_t column)
{
    return column == FRAME_COLUMN ? &rule->frame : column == state->entry->return_column ? &rule->pc : &state->ignored;
}

static hp_place_kind base_of(uint64_t column)
{
    return column == STACK_COLUMN ? HP_FROM_STACK : column == FRAME_COLUMN ? HP_FROM_FRAME : HP_NOWHERE;
}

/* Only the form that a function has once it has realigned its stack: an offset from the frame pointer. A
 * register's expression gives the address of its value, whereas the stack pointer's must load it. */
static hp_place read_expression(hp_dwarf_cursor *cursor, bool must_load)
{
    uintptr_t end = hp_dwarf_unsigned(cursor);
    end += cursor->at;
    hp_place found = nowhere;
    if (hp_dwarf_fixed(cursor, 1) == OP_BREG0 + FRAME_COLUMN) {
        int64_t offset = hp_dwarf_signed(cursor);
        if ((!must_load || hp_dwarf_fixed(cursor, 1) == OP_DEREF) && cursor->at == end)
            found = place(HP_AT_FRAME, offset);
    }
    cursor->failed |= end < cursor->at;
    cursor->at = end;
    return found;
}

static uint64_t read_offset(evaluation *state, bool is_signed)
{
    uint64_t units = is_signed ? (uint64_t)hp_dwarf_signed(state->cursor) : hp_dwarf_unsigned(state->cursor);
    return units * (uint64_t)state->entry->data_unit;
}

static void change_register(evaluation *state, int code, uint64_t column)
{
    hp_place *changed = place_of(state, &state->rule, column);
    switch (code) {
    case OFFSET_EXTENDED: *changed = place(HP_AT_CALLERS_STACK, read_offset(state, false)); break;
    case OFFSET_EXTENDED_SF: *changed = place(HP_AT_CALLERS_STACK, read_offset(state, true)); break;
    case RESTORE_EXTENDED: *changed = *place_of(state, &state->initial, column); break;
    case SAME_VALUE: *changed = place(HP_UNCHANGED, 0); break;
    case EXPRESSION: *changed = read_expression(state->cursor, false); break;
    case REGISTER: hp_dwarf_unsigned(state->cursor); /* fall through */
    default: *changed = nowhere;
    }
}

static void change_stack(evaluation *state, int code)
{
    hp_dwarf_cursor *cursor = state->cursor;
    hp_place *stack = &state->rule.stack;
    if (code == DEF_CFA_EXPRESSION)
        *stack = read_expression(cursor, true);
    if (code == DEF_CFA || code == DEF_CFA_SF || code == DEF_CFA_REGISTER)
        stack->kind = base_of(hp_dwarf_unsigned(cursor));
    if (code == DEF_CFA || code == DEF_CFA_OFFSET)
        *stack = place(stack->kind, hp_dwarf_unsigned(cursor));
    if (code == DEF_CFA_SF || code == DEF_CFA_OFFSET_SF)
        *stack = place(stack->kind, read_offset(state, true));
}

/* False for an instruction that is not known. */
static bool run_one(evaluation *state)
{
    hp_dwarf_cursor *cursor = state->cursor;
    int code = hp_dwarf_fixed(cursor, 1), operand = code & 0x3F;
    switch (code < ADVANCE_LOC ? code : code - operand) {
    case NOP:
    case NEGATE_RA_STATE: return true;
    case GNU_ARGS_SIZE: hp_dwarf_unsigned(cursor); return true;
    case ADVANCE_LOC: state->location += operand * state->entry->code_unit; return true;
    case ADVANCE_LOC1 ... ADVANCE_LOC4:
        state->location += hp_dwarf_fixed(cursor, 1 << (code - ADVANCE_LOC1)) * state->entry->code_unit;
        return true;
    case OFFSET: change_register(state, OFFSET_EXTENDED, operand); return true;
    case RESTORE: change_register(state, RESTORE_EXTENDED, operand); return true;
    case OFFSET_EXTENDED ... REGISTER:
    case EXPRESSION:
    case OFFSET_EXTENDED_SF: change_register(state, code, hp_dwarf_unsigned(cursor)); return true;
    case DEF_CFA ... DEF_CFA_EXPRESSION:
    case DEF_CFA_SF:
    case DEF_CFA_OFFSET_SF: change_stack(state, code); return true;
    case REMEMBER_STATE:
        if (state->remembered_count == MAX_REMEMBERED)
            return false;
        state->remembered[state->remembered_count++] = state->rule;
        return true;
    case RESTORE_STATE:
        if (state->remembered_count == 0)
            return false;
        state->rule = state->remembered[--state->remembered_count];
        return true;
    }
    return false;
}

static bool run_until(evaluation *state, hp_dwarf_cursor *cursor, uintptr_t address)
{
    state->cursor = cursor;
    while (cursor->at < cursor->end && state->location <= address)
        if (!run_one(state) || cursor->failed)
            return false;
    return true;
}

hp_unwind_rule hp_unwind_rule_at(uintptr_t index, uintptr_t address)
{
    hp_unwind_entry entry;
    if (!hp_find_unwind_entry(index, address, &entry))
        return (hp_unwind_rule){0};
    evaluation state = {.entry = &entry, .location = entry.function, .rule.frame.kind = HP_UNCHANGED};
    bool is_known = run_until(&state, &entry.shared, address);
    state.initial = state.rule;
    return is_known && run_until(&state, &entry.own, address) ? state.rule : (hp_unwind_rule){0};
}
