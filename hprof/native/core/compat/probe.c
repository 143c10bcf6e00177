/* Only this file depends on which patch release's headers it is compiled with. */
#include "compat/probe.h"

#include "base/sanitizers.h"
#include "os/readable.h"

#define FARTHEST_MOVE 4096
#define AS_COMPILED(group) [group] = offsetof(PyInterpreterState, group##_ANCHOR)

struct hp_found hp_found;

static const ptrdiff_t compiled_anchors[HP_GROUP_COUNT] = {
    AS_COMPILED(HP_IMPORTS), AS_COMPILED(HP_CODECS), AS_COMPILED(HP_DICTS), AS_COMPILED(HP_HANDLERS),
    AS_COMPILED(HP_FREE_LISTS),
#if PY_VERSION_HEX >= 0x030C0000
    AS_COMPILED(HP_TYPES), AS_COMPILED(HP_CACHES),
#endif
};

bool hp_probe_can_read(const void *start, size_t size)
{
    uintptr_t first = (uintptr_t)start;
    return first != 0 && first % sizeof(void *) == 0 && hp_is_readable(first) && hp_is_readable(first + size - 1);
}

/* The flags of what would be the word's type, or 0. */
HP_READS_ANY_MEMORY
static unsigned long type_flags(const PyObject *word)
{
    if (!hp_probe_can_read(word, sizeof *word))
        return 0;
    const PyTypeObject *type = word->ob_type;
    return hp_probe_can_read(type, sizeof *type) ? type->tp_flags : 0;
}

HP_READS_ANY_MEMORY
bool hp_probe_is_a(const void *word, unsigned long kind)
{
    const PyObject *object = word;
    return type_flags(object) & kind && type_flags((PyObject *)object->ob_type) & Py_TPFLAGS_TYPE_SUBCLASS;
}

/* Its type need not be ready: from 3.14, that of the wrapper around a monitor's BRANCH callback never is. */
bool hp_probe_is_object(const void *word)
{
    return hp_probe_is_a(word, ~0UL);
}

/* The state lies in _PyRuntime, and the interpreter's other variables surround that, so there is no gap. */
bool hp_probe_begin(PyInterpreterState *interpreter)
{
    hp_found.main = interpreter;
    hp_found.main_bytes = sizeof *interpreter + FARTHEST_MOVE;
    return hp_is_readable((uintptr_t)interpreter - FARTHEST_MOVE) &&
           hp_is_readable((uintptr_t)interpreter + hp_found.main_bytes - 1);
}

bool hp_probe_find(PyInterpreterState *interpreter, hp_field_group group, bool (*is_right)(PyInterpreterState *))
{
    for (ptrdiff_t move = 0; move <= FARTHEST_MOVE; move = move > 0 ? -move : (ptrdiff_t)sizeof(void *) - move) {
        hp_found.anchors[group] = compiled_anchors[group] + move;
        if (is_right(interpreter))
            return true;
    }
    return false;
}
