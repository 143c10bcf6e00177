/* A running frame keeps its stack pointer in a register, so the depth is worked out from the bytecode. */
#define _PyOpcode_Caches hp_opcode_caches /* this file's own copies: the interpreter does not export its */
#define _PyOpcode_Deopt hp_opcode_bases
#include "compat/frame_slots.h"

#include <opcode.h>
#if PY_VERSION_HEX >= 0x030D0000
#define NEED_OPCODE_METADATA
#include <internal/pycore_opcode_metadata.h>
#else
#define NEED_OPCODE_TABLES
#include <internal/pycore_opcode.h>
#endif

#include "base/pages.h"

#define SMALL_CODE 8192 /* code units */
#define MAX_PASSES 8

typedef enum { GOES_ON, MAY_JUMP_AHEAD, JUMPS_AHEAD, JUMPS_BACK, ENDS, UNKNOWN } flow;

static flow flow_of(int opcode)
{
    switch (opcode) {
    case FOR_ITER:
    case SEND:
#if PY_VERSION_HEX >= 0x030C0000
    case POP_JUMP_IF_FALSE:
    case POP_JUMP_IF_TRUE:
    case POP_JUMP_IF_NONE:
    case POP_JUMP_IF_NOT_NONE:
#else
    case POP_JUMP_FORWARD_IF_FALSE:
    case POP_JUMP_FORWARD_IF_TRUE:
    case POP_JUMP_FORWARD_IF_NONE:
    case POP_JUMP_FORWARD_IF_NOT_NONE:
    case JUMP_IF_FALSE_OR_POP:
    case JUMP_IF_TRUE_OR_POP:
#endif
        return MAY_JUMP_AHEAD;
    case JUMP_FORWARD:
        return JUMPS_AHEAD;
    case JUMP_BACKWARD:
    case JUMP_BACKWARD_NO_INTERRUPT:
        return JUMPS_BACK;
    case RETURN_VALUE:
    case RAISE_VARARGS:
    case RERAISE:
#ifdef RETURN_CONST
    case RETURN_CONST:
#endif
        return ENDS;
    }
#ifdef MIN_INSTRUMENTED_OPCODE
    if (opcode >= MIN_INSTRUMENTED_OPCODE)
        return UNKNOWN; /* a tracer or the JIT has put the real instruction elsewhere */
#endif
    return GOES_ON;
}

static int effect_of(int opcode, int argument, bool jumps)
{
    if (opcode == RETURN_GENERATOR)
        return 1; /* the value that the generator is first sent */
#ifdef PRECALL /* the compiler counts a call's arguments as gone before they are */
    if (opcode == PRECALL)
        return 0;
    if (opcode == CALL)
        return -argument - 1;
#endif
    return PyCompile_OpcodeStackEffectWithJump(opcode, argument, jumps);
}

/* One more than the depth at each code unit; 0 where it is not known yet. */
typedef struct {
    uint16_t *at;
    int count;
} depths;

static void note(depths known, long index, long depth)
{
    if (index >= 0 && index < known.count && depth >= 0 && depth < UINT16_MAX && known.at[index] == 0)
        known.at[index] = (uint16_t)(depth + 1);
}

static void note_handlers(depths known, PyObject *table)
{
    const uint8_t *next = (const uint8_t *)PyBytes_AS_STRING(table), *end = next + PyBytes_GET_SIZE(table);
    while (next < end) {
        long entry[4] = {0}; /* start, length, handler, depth * 2 + whether the offset is pushed */
        for (int i = 0; i < 4; i++)
            for (bool more = true; more && next < end; more = *next++ & 64)
                entry[i] = entry[i] << 6 | (*next & 63);
        note(known, entry[2], (entry[3] >> 1) + (entry[3] & 1) + 1);
    }
}

static void follow(depths known, const uint8_t *units)
{
    int extension = 0;
    for (int index = 0, next; index < known.count; index = next) {
        int opcode = hp_opcode_bases[units[2 * index]], argument = extension << 8 | units[2 * index + 1];
        flow goes = flow_of(opcode);
        if (goes == UNKNOWN)
            return;
        extension = opcode == EXTENDED_ARG ? argument : 0;
        next = index + 1 + hp_opcode_caches[opcode];
        long depth = known.at[index] - 1;
        if (depth < 0)
            continue;
        for (int cache = index + 1; cache < next; cache++)
            note(known, cache, depth);
        if (goes == GOES_ON || goes == MAY_JUMP_AHEAD)
            note(known, next, depth + effect_of(opcode, argument, false));
        if (goes != GOES_ON && goes != ENDS)
            note(known, next + (goes == JUMPS_BACK ? -argument : argument), depth + effect_of(opcode, argument, true));
    }
}

int hp_stack_depth_at(PyCodeObject *code, int index)
{
    static uint16_t small[SMALL_CODE];
    depths known = {small, (int)Py_SIZE(code)};
    size_t size = (size_t)known.count * sizeof *known.at;
    if (index < 0 || index >= known.count)
        return index < 0 ? 0 : -1;
    if (known.count <= SMALL_CODE)
        memset(small, 0, size);
    else if ((known.at = hp_pages_map(size)) == NULL)
        return -1;
    note(known, 0, 0);
    note_handlers(known, code->co_exceptiontable);
    for (int pass = 0; pass < MAX_PASSES && known.at[index] == 0; pass++)
        follow(known, (const uint8_t *)_PyCode_CODE(code));
    int depth = known.at[index] - 1;
    if (known.at != small)
        hp_pages_unmap(known.at, size);
    return Py_MIN(depth, code->co_stacksize);
}
