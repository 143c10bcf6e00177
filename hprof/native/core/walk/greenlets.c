/* A greenlet that is switched out keeps its frames in stack chunks that no thread lists, and hides them
 * from tp_traverse. Its private state differs between releases, so it is recognised by its contents. */
#include "walk/walk.h"

#include "compat/frame_slots.h"

#define STATE_POINTER_OFFSET (sizeof(PyObject) + 2 * sizeof(void *))
#define STATE_WORDS 40

typedef struct {
    _PyStackChunk *chunk;
    PyObject **top, **limit;
} saved_stack;

static void check_stack(void *context)
{
    const saved_stack *saved = context;
    if ((char *)saved->limit != (char *)saved->chunk + saved->chunk->size)
        hp_give_up();
}

static bool is_stack(saved_stack *saved)
{
    return hp_is_address(saved->chunk) && saved->top >= saved->chunk->data && saved->top <= saved->limit &&
           hp_attempt(check_stack, saved);
}

static void describe_chunk(_PyStackChunk *chunk, PyObject **top)
{
    hp_owns((hp_buffer){chunk, (size_t)((char *)top - (char *)chunk)});
    hp_name outermost = 0;
    for (PyObject **next = chunk->data + (chunk->previous == NULL); next < top; hp_heartbeat++) {
        _PyInterpreterFrame *frame = (_PyInterpreterFrame *)next;
        PyObject *code = hp_frame_code_slot(frame).object;
        if (!hp_is_live_object(code) || !PyCode_Check(code))
            break;
        hp_describe_frame_slots(frame, HP_EDGE_HIDDEN);
        outermost = outermost ? outermost : hp_walk.row.name;
        next += hp_frame_capacity((PyCodeObject *)code) + FRAME_SPECIALS_SIZE;
    }
    hp_walk.row.name = outermost;
}

static void describe_frames(void *greenlet)
{
    void **state = *(void ***)((char *)greenlet + STATE_POINTER_OFFSET);
    bool is_switched_out = false; /* only then does it hold its top frame, and is its stack up to date */
    for (void **word = state; state != NULL && word < state + STATE_WORDS; word++) {
        if (word > state && *word == *state) /* another greenlet's state begins, with the same table of methods */
            return;
        saved_stack *saved = (saved_stack *)word;
        if (!is_switched_out)
            is_switched_out = (uintptr_t)*word >> 48 == 0 && hp_is_live_object(*word) && PyFrame_Check(*word) &&
                              ((PyFrameObject *)*word)->f_frame->owner != FRAME_OWNED_BY_FRAME_OBJECT;
        else if (is_stack(saved)) {
            describe_chunk(saved->chunk, saved->top);
            for (_PyStackChunk *outer = saved->chunk->previous; outer != NULL; outer = outer->previous)
                describe_chunk(outer, outer->data + outer->top);
            return;
        }
    }
}

/* As with a generator, the frames' variables become edges of the greenlet itself. */
void hp_describe_greenlet(PyObject *greenlet)
{
    bool was_matching = hp_walk.is_matching;
    hp_walk.is_matching = false;
    hp_attempt(describe_frames, greenlet);
    hp_walk.is_matching = was_matching;
}
