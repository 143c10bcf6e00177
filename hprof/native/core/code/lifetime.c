#include "code/lifetime.h"

#include <stdatomic.h>

#include "base/ordering.h"

void (*hp_before_code_is_freed)(PyCodeObject *code);

static destructor free_code;
static _Atomic uint64_t code_clock, last_freed[2048];

static _Atomic uint64_t *slot_of(const void *code)
{
    return &last_freed[((uintptr_t)code * UINT64_C(0x9E3779B97F4A7C15) >> 40) % Py_ARRAY_LENGTH(last_freed)];
}

static void note_and_free_code(PyObject *code)
{
    if (hp_before_code_is_freed)
        hp_before_code_is_freed((PyCodeObject *)code);
    *slot_of(code) = ++code_clock;
    free_code(code);
}

void hp_follow_code_lifetimes(void)
{
    if (free_code == NULL) {
        free_code = PyCode_Type.tp_dealloc;
        hp_order_stores();
        PyCode_Type.tp_dealloc = note_and_free_code;
    }
}

uint64_t hp_code_clock(void)
{
    return code_clock;
}

bool hp_code_was_freed_since(const void *code, uint64_t time)
{
    return *slot_of(code) > time;
}
