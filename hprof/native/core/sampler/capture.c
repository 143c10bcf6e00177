/* Three caches, all keyed by the address of an instruction, spare most frames the work of naming:
 * the last stack, recent (caller, instruction) pairs, and recent instructions. An entry holds only in
 * the epoch that made it, and an epoch ends when any code that it has seen is freed. */
#include "sampler/capture.h"

#include "base/counters.h"
#include "base/ordering.h"
#include "compat/running.h"
#include "sampler/lock.h"
#include "sampler/symbols.h"
#include "sampler/tree.h"

#define CUT_ROOT UINT32_MAX /* the caller of a cut stack's outermost frame */
#define MAX_FRAMES (HP_MAX_STACK_DEPTH + HP_MAX_NATIVE_FRAMES)
#define TEXT_OF_DEEP_STACK (16 * 1024)
#define SLOT(table, key) (&(table)[hp_hash(key) % Py_ARRAY_LENGTH(table)])

HP_COUNTER(shortened, "stacks.shortened")
HP_COUNTER(failed, "stacks.table_full")

int hp_stack_depth = 128;
bool hp_capture_was_repeat;

static _Atomic uint32_t current_epoch = 1;
static _Atomic uint32_t code_seen_in[4096];
static destructor free_code;

/* The stack being taken, innermost first. */
static struct captured_frame {
    const void *instruction;
    const void *source; /* a code object; for the first `native_count`, an hp_native_frame */
} captured[MAX_FRAMES];
static int native_count;

static struct {
    uint32_t epoch;
    hp_stack_id root;
    int count;
    const void *instructions[MAX_FRAMES]; /* outermost first */
    hp_stack_id nodes[MAX_FRAMES];
} last;

static struct call {
    const void *instruction;
    hp_stack_id caller, node;
    uint32_t epoch;
} calls[8192];

static struct known_location {
    const void *instruction;
    hp_location location;
    uint32_t epoch;
} locations[2048];

void hp_forget_code_addresses(void)
{
    current_epoch++;
}

static void forget_and_free_code(PyObject *code)
{
    if (*SLOT(code_seen_in, (uintptr_t)code) == current_epoch)
        current_epoch++;
    free_code(code);
}

/* A code watcher would cover one interpreter, from 3.12 on; the type is shared by all. Never undone. */
void hp_capture_prepare(void)
{
    if (free_code == NULL) {
        free_code = PyCode_Type.tp_dealloc;
        hp_order_stores();
        PyCode_Type.tp_dealloc = forget_and_free_code;
    }
}

static hp_location location_of(int index, uint32_t epoch)
{
    const void *instruction = captured[index].instruction;
    struct known_location *known = SLOT(locations, (uintptr_t)instruction);
    if (known->instruction == instruction && known->epoch == epoch)
        return known->location;
    hp_location location;
    if (index < native_count) {
        const hp_native_frame *frame = captured[index].source;
        location = hp_location_named(frame->function, frame->library, 0, HP_FRAME_IS_NATIVE);
    } else {
        PyCodeObject *code = (PyCodeObject *)captured[index].source;
        atomic_store_explicit(SLOT(code_seen_in, (uintptr_t)code), epoch, memory_order_relaxed);
        location = hp_location_of_code(code, hp_line_of_instruction(code, instruction));
    }
    *known = (struct known_location){instruction, location, epoch};
    return location;
}

static inline hp_stack_id node_of(hp_stack_id caller, int index, uint32_t epoch, size_t ceiling)
{
    const void *instruction = captured[index].instruction;
    struct call *call = SLOT(calls, (uintptr_t)instruction + ((uint64_t)caller << 20));
    if (hp_likely(call->instruction == instruction && call->caller == caller && call->epoch == epoch))
        return call->node;
    hp_location location = location_of(index, epoch);
    if (caller == CUT_ROOT)
        location.flags |= HP_FRAME_IS_CUT;
    hp_stack_id node = hp_tree_child(caller == CUT_ROOT ? 0 : caller, location, ceiling);
    if (node != 0)
        *call = (struct call){instruction, caller, node, epoch};
    return node;
}

/* The node of the first `count` captured frames, or 0 if that would take the tree past `ceiling`. */
static inline hp_stack_id descend(int count, hp_stack_id root, size_t ceiling)
{
    uint32_t epoch = atomic_load_explicit(&current_epoch, memory_order_relaxed);
    int level = 0, comparable = last.epoch == epoch && last.root == root ? Py_MIN(count, last.count) : 0;
    while (level < comparable && last.instructions[level] == captured[count - 1 - level].instruction)
        level++;
    hp_stack_id node = level ? last.nodes[level - 1] : root;
    hp_capture_was_repeat = level == count && count == last.count;
    if (level == count) {
        last.count = count;
        return node;
    }
    last.epoch = epoch;
    last.root = root;
    for (; level < count && (node = node_of(node, count - 1 - level, epoch, ceiling)) != 0; level++) {
        last.instructions[level] = captured[count - 1 - level].instruction;
        last.nodes[level] = node;
    }
    last.count = level;
    return node;
}

/* The last quarter of the tree is kept for the inner ends of stacks, of which there are far fewer:
 * a leak that begins after a year is still named. */
static hp_stack_id descend_in_part(int count)
{
    hp_stack_id node = 0;
    if (count > native_count + 8)
        node = descend(native_count + 8, CUT_ROOT, hp_node_limit / 8 * 7);
    if (node == 0)
        node =
            descend(Py_MIN(count, native_count + 1), count > native_count + 1 ? CUT_ROOT : 0, hp_node_limit);
    hp_count(node ? &shortened : &failed, 1);
    return node;
}

hp_stack_id hp_capture(PyThreadState *thread, int depth, const hp_native_frame *frames, int frame_count)
{
    struct captured_frame *next = captured;
    native_count = Py_MIN(frame_count, HP_MAX_NATIVE_FRAMES);
    for (int i = 0; i < native_count; i++)
        *next++ = (struct captured_frame){frames[i].pc, &frames[i]};

    hp_stack_id root = 0;
    const struct captured_frame *end = next + Py_MIN(depth, HP_MAX_STACK_DEPTH);
    for (_PyInterpreterFrame *frame = thread ? hp_innermost_frame(thread) : NULL; frame;
         frame = frame->previous) {
        if (!hp_frame_is_shown(frame))
            continue;
        if (next >= end) {
            root = CUT_ROOT;
            break;
        }
        *next++ = (struct captured_frame){hp_running_instruction(frame), hp_running_code(frame)};
    }
    int count = (int)(next - captured);
    if (count == 0)
        return 0;
    hp_stack_id node = descend(count, root, hp_node_limit / 4 * 3);
    return hp_likely(node) ? node : descend_in_part(count);
}

hp_stack_id hp_stack_of_thread_to_depth(PyThreadState *thread, int depth)
{
    hp_lock_tables();
    hp_stack_id stack = hp_capture(thread, depth, NULL, 0);
    hp_unlock_tables();
    return stack;
}

hp_stack_id hp_stack_child(hp_stack_id parent, const char *function, const char *file, int line,
                           unsigned flags)
{
    hp_lock_tables();
    hp_location location = hp_location_named(function, file, line, flags);
    hp_stack_id stack = hp_tree_child(parent < hp_nodes.count ? parent : 0, location, hp_node_limit / 4 * 3);
    hp_unlock_tables();
    return stack;
}

hp_stack_id hp_stack_of_thread(PyThreadState *thread)
{
    return hp_stack_of_thread_to_depth(thread, hp_stack_depth);
}

void hp_make_room_for_stack(void)
{
    hp_lock_tables();
    hp_tree_make_room();
    hp_symbols_make_room(TEXT_OF_DEEP_STACK);
    hp_unlock_tables();
}

hp_stack_id hp_stack_of_caller(void)
{
    return hp_stack_of_thread(hp_own_thread_state(false));
}
