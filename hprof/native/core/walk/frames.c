/* Threads, and the frames of threads, generators and tracebacks. */
#include "walk/walk.h"

#include "compat/frame_slots.h"
#include "compat/holders.h"
#include "service/service.h"

static uint32_t thread_type, frame_type;
static hp_map innermost_frames;

void hp_frames_reset(void)
{
    thread_type = frame_type = 0;
    hp_map_free(&innermost_frames);
}

static void slot_reference(hp_slot slot, unsigned kind, hp_name name)
{
    hp_reference(slot.object, slot.is_borrowed ? kind | HP_EDGE_UNCOUNTED : kind, name);
}

/* An instruction that is under way may have let go of its operands already, so each is checked. */
static void describe_running_stack(_PyInterpreterFrame *frame, PyCodeObject *code, unsigned flags)
{
    int depth = hp_stack_depth_at(code, hp_running_instruction(frame, code));
    int saved = hp_saved_slot_count(frame) - code->co_nlocalsplus;
    unsigned kind = depth < 0 ? HP_EDGE_LOCAL | HP_EDGE_UNCOUNTED : HP_EDGE_LOCAL;
    if (depth < 0)
        depth = saved >= 0 ? saved : code->co_stacksize;
    for (int i = 0; i < Py_MIN(depth, code->co_stacksize); i++) {
        hp_slot slot = hp_read_slot(&frame->localsplus[code->co_nlocalsplus + i]);
        if (hp_is_live_object(slot.object))
            slot_reference(slot, kind | flags, 0);
    }
}

void hp_describe_frame_slots(_PyInterpreterFrame *frame, unsigned flags)
{
    hp_slot code_slot = hp_frame_code_slot(frame);
    PyCodeObject *code = (PyCodeObject *)code_slot.object;
    if (code == NULL || !PyCode_Check(code))
        return;
    hp_walk.row.name = hp_code_name(code->co_qualname);
    slot_reference(code_slot, HP_EDGE_INTERNAL, hp_name_of("f_code"));
    slot_reference(hp_frame_function_slot(frame), HP_EDGE_INTERNAL, hp_name_of("function"));
    hp_reference((PyObject *)frame->frame_obj, HP_EDGE_INTERNAL, hp_name_of("frame"));
    hp_namespace(frame->f_locals, frame->f_locals != frame->f_globals, true);
    hp_reference(frame->f_locals, HP_EDGE_INTERNAL, hp_name_of("f_locals"));

    int saved = Py_MIN(hp_saved_slot_count(frame), (int)hp_frame_capacity(code));
    bool is_running = saved < 0 || (HP_SAVED_SLOT_COUNT_LAGS && hp_map_get(&innermost_frames, (uintptr_t)frame));
    for (int i = 0; i < (is_running ? code->co_nlocalsplus : saved); i++) {
        hp_slot slot = hp_read_slot(&frame->localsplus[i]);
        if (slot.object == NULL)
            continue;
        if (i >= code->co_nlocalsplus)
            slot_reference(slot, HP_EDGE_LOCAL | flags, 0);
        else
            slot_reference(slot, (PyCell_Check(slot.object) ? HP_EDGE_CELL : HP_EDGE_LOCAL) | flags,
                           hp_code_name(PyTuple_GET_ITEM(code->co_localsplusnames, i)));
    }
    if (is_running)
        describe_running_stack(frame, code, flags);
}

void hp_describe_frame_object(PyFrameObject *frame)
{
    hp_reference((PyObject *)frame->f_back, HP_EDGE_SLOT, hp_name_of("f_back"));
    if (frame->f_frame->owner == FRAME_OWNED_BY_FRAME_OBJECT)
        hp_describe_frame_slots(frame->f_frame, 0);
    else /* a thread or generator holds the locals */
        hp_walk.row.name = hp_code_name(((PyCodeObject *)hp_frame_code_slot(frame->f_frame).object)->co_qualname);
}

void hp_describe_generator(PyObject *object)
{
    PyGenObject *generator = (PyGenObject *)object;
    hp_reference(generator->gi_name, HP_EDGE_INTERNAL, hp_name_of("__name__"));
    hp_reference(generator->gi_qualname, HP_EDGE_INTERNAL, hp_name_of("__qualname__"));
    hp_reference(generator->gi_exc_state.exc_value, HP_EDGE_INTERNAL, hp_name_of("handled exception"));
    if (hp_generator_has_frame(object))
        hp_describe_frame_slots(hp_generator_frame(object), 0);
    else
        hp_walk.row.name = hp_code_name(generator->gi_qualname);
}

static void describe_running_frame(void *context)
{
    _PyInterpreterFrame *frame = context;
    hp_describe_frame_slots(frame, 0);
    hp_walk.row.size = sizeof *frame + hp_frame_capacity((PyCodeObject *)hp_frame_code_slot(frame).object) * 8;
}

static void hold(PyObject *object, const char *name)
{
    if (object != NULL)
        hp_edge(object, HP_EDGE_INTERNAL, hp_name_of(name));
}

static void describe_thread_state(void *context)
{
    PyThreadState *thread = context;
    hp_each_thread_holding(thread, hold);
    uint64_t index = 0;
    for (_PyInterpreterFrame *frame = hp_innermost_frame(thread); frame != NULL; frame = frame->previous)
        if (frame->owner == FRAME_OWNED_BY_GENERATOR)
            hp_edge(hp_frame_generator(frame), HP_EDGE_ITEM | HP_EDGE_UNCOUNTED, index++);
        else if (!hp_is_entry_frame(frame))
            hp_edge_row(frame, HP_EDGE_ITEM | HP_EDGE_UNCOUNTED, index++);
}

static void synthetic_row(void *address, uint32_t type, hp_name name, void (*describe)(void *))
{
    hp_row_begin(address, type, HP_IS_SYNTHETIC);
    hp_walk.row.name = name;
    if (!hp_attempt(describe, address))
        hp_walk.row.flags |= HP_IS_CRASHED;
    hp_row_end();
}

/* A thread's items are its frames, innermost first. A running generator stands for its own frame. */
static void describe_thread_itself(PyThreadState *thread)
{
    static char text[HP_MAX_TEXT];
    size_t size = hp_thread_name(thread, text);
    if (size == 0)
        size = (size_t)snprintf(text, sizeof text, "%lu", thread->native_thread_id);
    hp_name name = hp_new_name(text, size);
    hp_root(thread, HP_ROOT_THREAD, name);
    synthetic_row(thread, thread_type, name, describe_thread_state);
}

/* The frame that the interpreter makes for a call to a class has no function, and its globals are never set. */
static bool runs_own_code(const _PyInterpreterFrame *frame)
{
    PyObject *function = hp_frame_function_slot(frame).object;
    return function != NULL && PyFunction_Check(function) && hp_is_own_globals(frame->f_globals);
}

void hp_describe_thread(PyThreadState *thread)
{
    if (thread_type == 0) {
        thread_type = hp_synthetic_type("(thread)", "");
        frame_type = hp_synthetic_type("(frame)", "");
    }
    if (hp_innermost_frame(thread) != NULL)
        *hp_map_slot(&innermost_frames, (uintptr_t)hp_innermost_frame(thread)) = true;
    bool wants_own = hp_walk.phase_flags & HP_IS_OWN, is_own = hp_is_own_thread((pid_t)thread->native_thread_id);
    if (is_own == wants_own)
        describe_thread_itself(thread);
    for (_PyInterpreterFrame *frame = hp_innermost_frame(thread); frame != NULL; frame = frame->previous)
        if (frame->owner != FRAME_OWNED_BY_GENERATOR && !hp_is_entry_frame(frame) &&
            (is_own || runs_own_code(frame)) == wants_own)
            synthetic_row(frame, frame_type, 0, describe_running_frame);
}
