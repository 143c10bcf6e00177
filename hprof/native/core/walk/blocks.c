/* Joins the sampler's live blocks to objects. A block that no object is, owns or points to may itself
 * be an object that was leaked. */
#include "walk/walk.h"

#include "sampler/reservations.h"

/* From a block's address to CLAIMED, or to the first object that was seen to point to it. */
static hp_map claims;
#define CLAIMED 1

/* Less memory than this in blocks that are no object's own is not worth following pointers for. */
#define LEAST_NATIVE_BYTES (2 << 20)

uint64_t hp_block_filter[(1 << HP_BLOCK_FILTER_BITS) / 64];

static void add_to_filter(const hp_block *block, void *Py_UNUSED(context))
{
    size_t bit = hp_block_filter_bit(block->address);
    hp_block_filter[bit / 64] |= UINT64_C(1) << bit % 64;
    hp_walk.has_blocks = true;
}

static void add_if_unclaimed(const hp_block *block, void *bytes)
{
    if (block->origin != HP_FROM_OBJECT && !hp_is_claimed(block->address))
        *(size_t *)bytes += Py_MAX(block->size, block->interval);
}

static bool has_much_unclaimed(void)
{
    size_t bytes = 0;
    hp_each_block(add_if_unclaimed, &bytes);
    return bytes >= LEAST_NATIVE_BYTES;
}

void hp_blocks_begin(void)
{
    memset(hp_block_filter, 0, sizeof hp_block_filter);
    hp_each_block(add_to_filter, NULL);
    if (has_much_unclaimed())
        hp_pointers_begin();
}

void hp_blocks_end(void)
{
    hp_map_free(&claims);
    hp_pointers_end();
}

static void write_owner(const void *block, const void *object, bool is_counted)
{
    hp_table_put_delta(&hp_walk.owners, 0, (uintptr_t)block);
    hp_table_put_address(&hp_walk.owners, 1, object);
    hp_table_put(&hp_walk.owners, 2, is_counted);
    hp_table_end_row(&hp_walk.owners);
}

static void write_piece_owner(const void *piece, size_t Py_UNUSED(size), void *object)
{
    write_owner(piece, object, false);
}

/* Whoever points to the start of a reservation is taken to own all of its pieces. */
static void write_uncounted_owner(const void *start, void *object)
{
    if (hp_reservation_starts_at(start))
        hp_each_piece(start, write_piece_owner, object);
    else
        write_owner(start, object, false);
}

static uint64_t *claim_on(const void *start)
{
    hp_block block;
    bool is_known = hp_block_at(start, &block) || hp_reservation_starts_at(start);
    return is_known ? hp_map_slot(&claims, (uintptr_t)start) : NULL;
}

void hp_claim_if_block(const void *start)
{
    uint64_t *claim = claim_on(start);
    if (claim == NULL || *claim == CLAIMED)
        return;
    *claim = CLAIMED;
    write_owner(start, hp_walk.row.address, true);
}

bool hp_is_claimed(const void *start)
{
    return hp_map_get(&claims, (uintptr_t)start) == CLAIMED;
}

void hp_charge_block(const void *start)
{
    uint64_t *claim = hp_is_address(start) ? claim_on(start) : NULL;
    if (claim != NULL && *claim == 0)
        *claim = (uintptr_t)hp_walk.row.address;
}

/* The id() of an object does not keep it. */
void hp_suspect_number(uint64_t number)
{
    hp_block block;
    if (!hp_is_address((void *)number) || (hp_block_at((void *)number, &block) && block.may_be_object))
        return;
    hp_charge_block((void *)number);
    hp_note_pointer(number);
}

void hp_suspect_blocks_in(PyObject *object, size_t size)
{
    bool is_noted = false;
    for (size_t offset = sizeof(PyObject); offset + sizeof(void *) <= size; offset += sizeof(void *)) {
        void *word = *(void **)((char *)object + offset);
        hp_charge_block(word);
        is_noted = is_noted || hp_note_pointer((uintptr_t)word);
    }
}

static void reach_object_in(void *context)
{
    const hp_block *block = context;
    for (size_t offset = 0; offset <= 32 && offset + sizeof(PyObject) <= block->size; offset += 16) {
        PyObject *object = (PyObject *)((char *)block->address + offset);
        /* An array of references can look like a header; it seldom has the very size of that object too. */
        if (!hp_is_live_object(object) || hp_preheader_size(Py_TYPE(object)) != offset)
            continue;
        const hp_type *type = hp_type_of(object);
        if (type != NULL && hp_inline_size(object, type) <= block->size + 8) {
            hp_reach(object);
            return;
        }
    }
}

static void reach_leaked(const hp_block *block, void *unused)
{
    (void)unused;
    hp_heartbeat++;
    if (block->may_be_object && hp_map_get(&claims, (uintptr_t)block->address) == 0) {
        hp_attempt(reach_object_in, (void *)block);
        hp_describe_stack();
    }
}

void hp_walk_unclaimed_blocks(void)
{
    hp_walk.phase_flags = HP_IS_SAMPLED;
    hp_each_block(reach_leaked, NULL);
    hp_describe_reached();
    for (size_t i = 0; i < claims.capacity; i++)
        if (claims.entries[i].value > CLAIMED)
            write_uncounted_owner((void *)claims.entries[i].key, (void *)claims.entries[i].value);
    if (has_much_unclaimed())
        hp_follow_pointers();
}
