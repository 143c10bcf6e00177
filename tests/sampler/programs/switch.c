/* As when a greenlet ends just after a set has grown: its parent's saved stack is put back over the thread's
 * frames, and then freed. Whether a real copy has the size of a table depends on how greenlet was compiled. */
#include <Python.h>

#if PY_VERSION_HEX >= 0x030D0000
#define INNERMOST(thread) (thread)->current_frame
#else
#define INNERMOST(thread) (thread)->cframe->current_frame
#endif

void switch_stacks(void)
{
    PyThreadState *thread = PyThreadState_Get();
    void *frame = INNERMOST(thread), *saved = PyMem_Realloc(NULL, 1 << 16), *table = PyMem_Malloc(1 << 17);
    INNERMOST(thread) = (void *)8;
    PyMem_Free(saved);
    INNERMOST(thread) = frame;
    PyMem_Free(table);
}
