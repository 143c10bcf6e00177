#include "sampler/sampler.h"

#include "base/counters.h"
#include "sampler/blocks.h"
#include "sampler/callbacks.h"
#include "sampler/control.h"
#include "sampler/countdown.h"
#include "sampler/describe.h"
#include "sampler/events.h"
#include "sampler/followed.h"
#include "sampler/history.h"
#include "sampler/large_blocks.h"
#include "sampler/lock.h"
#include "sampler/reservations.h"
#include "sampler/sites.h"
#include "sampler/slices.h"
#include "sampler/symbols.h"

HP_COUNTER(dropped, "samples.dropped_table_full")
HP_COUNTER(stale, "samples.dropped_stale")

atomic_bool hp_is_tracking;

static uint64_t last_id;
static uint32_t era; /* ends when the tables are cleared */

static inline void count_in(const hp_record *block, bool is_new)
{
    hp_site_add(block, is_new);
    if (block->is_tracked)
        hp_slices_count(block, 1);
    else if (hp_unlikely(block->absent))
        hp_large_blocks_follow(block);
}

static inline void count_out(const hp_record *block)
{
    hp_site_remove(block);
    if (block->is_tracked)
        hp_slices_count(block, -1);
}

/* For a block that has been taken out of the table. */
static inline void retire(const hp_record *block)
{
    count_out(block);
    hp_block_event(HP_EVENT_FREE, block, 0);
}

static inline bool retire_at(uintptr_t address, uint32_t space)
{
    hp_record block;
    if (!hp_blocks_take(address, space, &block))
        return false;
    retire(&block);
    return true;
}

/* Parts keep the weight of the whole, which depends on size over interval alone. */
static void keep_part(hp_record part, uintptr_t start, uintptr_t end, bool keeps_id)
{
    double interval = (double)part.interval * (double)(end - start) / (double)part.size;
    part.interval = part.interval ? (uint32_t)Py_MAX(interval + 0.5, 1) : 0;
    part.address = start;
    part.size = end - start;
    part.id = keeps_id ? part.id : ++last_id;
    if (!hp_blocks_put(&part))
        return;
    count_in(&part, false);
    if (!keeps_id)
        hp_block_event(HP_EVENT_ALLOCATION, &part, 0);
}

static void unmap(uintptr_t start, uintptr_t end)
{
    hp_record block;
    for (uintptr_t next; (next = hp_blocks_first_mapping(start, end)) != 0;) {
        if (!hp_blocks_take(next, HP_MAPPING_SPACE, &block))
            return;
        bool has_head = block.address<start, has_tail = block.address + block.size> end;
        if (has_head)
            count_out(&block);
        else
            retire(&block);
        if (has_head)
            keep_part(block, block.address, start, true);
        if (has_tail)
            keep_part(block, end, block.address + block.size, false);
    }
}

/* Whatever is still recorded at its address was freed unseen. */
static inline bool put(const hp_record *block)
{
    if (hp_unlikely(block->origin == HP_FROM_MMAP))
        unmap(block->address, block->address + block->size);
    else if (hp_unlikely(retire_at(block->address, block->heap)))
        hp_count(&stale, 1);
    if (hp_likely(hp_blocks_put(block)))
        return true;
    hp_count(&dropped, 1);
    return false;
}

static inline void add(hp_record *block)
{
    block->id = ++last_id;
    if (put(block)) {
        count_in(block, true);
        hp_block_event(HP_EVENT_ALLOCATION, block, 0);
    }
}

/* False if this thread is in the middle of the tables already. */
static inline bool enter(void)
{
    if (hp_unlikely(hp_lock_depth != 0))
        return false;
    hp_lock_tables();
    return true;
}

static inline void leave_after_allocation(void)
{
    bool has_grown = hp_live_bytes > atomic_load_explicit(&hp_live_bytes_mark, memory_order_relaxed);
    hp_unlock_tables();
    if (hp_unlikely(has_grown))
        hp_observer.passed_mark();
}

void hp_tables_tell_of_growth(void)
{
    if (enter())
        leave_after_allocation();
}

void hp_tables_replace(const hp_record *piece)
{
    hp_record block = *piece, old;
    if (hp_blocks_take(block.address, HP_PIECE_SPACE, &old)) {
        (old.site == block.site && old.size < block.size ? hp_site_withdraw : hp_site_remove)(&old);
        hp_block_event(HP_EVENT_FREE, &old, 0);
    }
    block.id = hp_last_counted_id = ++last_id;
    if (block.size == 0 || !hp_blocks_put(&block))
        return;
    count_in(&block, false);
    hp_block_event(HP_EVENT_ALLOCATION, &block, 0);
}

void hp_tables_set_absent(const hp_record *block, uint16_t absent)
{
    hp_record *live = &hp_blocks.at[block - hp_blocks.at];
    hp_site_withdraw(live);
    live->absent = absent;
    hp_site_add(live, false);
}

static inline void before_free(uintptr_t address, uint32_t space)
{
    if (hp_unlikely(atomic_load_explicit(&hp_has_absent_parts, memory_order_relaxed)))
        hp_large_blocks_before_free(address, space);
}

__attribute__((flatten)) void hp_note_allocation(const hp_allocation *allocation)
{
    hp_record block;
    if (!enter())
        return;
    hp_blocks_expect((uintptr_t)allocation->address);
    if (hp_describe_block(allocation, &block))
        add(&block);
    leave_after_allocation();
}

void hp_note_free_in(uint16_t heap, uintptr_t address)
{
    if (enter()) {
        before_free(address, heap);
        retire_at(address, heap);
        hp_unlock_tables();
    }
}

__attribute__((flatten)) void hp_note_free(const void *address)
{
    hp_note_free_in(0, (uintptr_t)address);
}

void hp_note_unmap(const void *address, size_t size)
{
    if (size != 0 && enter()) {
        before_free((uintptr_t)address, HP_MAPPING_SPACE);
        unmap((uintptr_t)address, (uintptr_t)address + size);
        hp_unlock_tables();
    }
}

void hp_note_move_in(uint16_t heap, uintptr_t old_address, uintptr_t address)
{
    hp_record block;
    if (old_address == address || !enter())
        return;
    retire_at(address, heap);
    if (hp_blocks_take(old_address, heap, &block)) {
        block.address = address;
        if (put(&block))
            hp_block_event(HP_EVENT_MOVE, &block, old_address);
        else
            retire(&block);
    }
    hp_unlock_tables();
}

void hp_note_free_range_in(uint16_t heap, uintptr_t start, uintptr_t end)
{
    hp_lock_tables();
    HP_EACH_BLOCK(block)
        if (hp_space_of(block) == heap && start <= block->address && block->address < end)
            retire_at(block->address, heap);
    hp_unlock_tables();
}

/* Until the resize ends the block is out of the table, where its address may get a new owner at any moment,
 * but still counted in its site. */
void hp_resize_begin(hp_resize *resize, const void *address)
{
    resize->record.id = 0;
    if (address == NULL || !(hp_is_tracking || hp_might_be_sampled(address)) || !enter())
        return;
    before_free((uintptr_t)address, 0);
    if (!hp_blocks_take((uintptr_t)address, 0, &resize->record))
        hp_blocks_take((uintptr_t)address, HP_MAPPING_SPACE, &resize->record);
    resize->era = era;
    hp_unlock_tables();
}

void hp_resize_failed(const hp_resize *resize)
{
    const hp_record *old = &resize->record;
    if (old->id == 0 || !enter())
        return;
    if (resize->era == era && ((old->is_tracked && !hp_is_tracking) || !put(old)))
        retire(old);
    else if (resize->era == era && old->absent)
        hp_large_blocks_follow(old);
    hp_unlock_tables();
}

static uint16_t absent_after_resize(const hp_record *old, uint64_t size)
{
    uint64_t resident = Py_MIN(old->size - hp_absent_part(old->size, old->absent), size);
    return (uint16_t)((double)(size - resident) / (double)size * HP_ALL_ABSENT);
}

void hp_resize_end(const hp_resize *resize, const hp_allocation *sample)
{
    const hp_record *old = &resize->record;
    hp_record block;
    if ((old->id == 0 && sample == NULL) || !enter())
        return;
    bool was_kept = old->id != 0 && resize->era == era,
         is_kept = sample != NULL && hp_describe_block(sample, &block);
    if (was_kept && is_kept && old->is_tracked == block.is_tracked) {
        block.id = old->id;
        block.time_ns = block.is_tracked ? old->time_ns : block.time_ns;
        if (block.absent) /* what was resident has moved along */
            block.absent = absent_after_resize(old, block.size);
        count_out(old);
        if (!put(&block)) {
            hp_block_event(HP_EVENT_FREE, old, 0);
        } else {
            count_in(&block, true);
            if (block.address != old->address)
                hp_block_event(HP_EVENT_MOVE, &block, old->address);
        }
    } else {
        if (was_kept)
            retire(old);
        if (is_kept)
            add(&block);
    }
    leave_after_allocation();
}

void hp_tables_start_tracking(bool with_stacks)
{
    hp_lock_tables();
    if (!hp_is_tracking)
        hp_slices_begin(last_id);
    hp_is_tracking = true;
    hp_tracks_stacks = with_stacks;
    hp_node_limit = HP_NODES_FOR_TRACKING;
    hp_unlock_tables();
}

/* Blocks that are let go here are not freed, so they make no event. */
void hp_tables_stop_tracking(uint32_t interval)
{
    hp_lock_tables();
    hp_slices_clear();
    HP_EACH_BLOCK(each) {
        hp_record block;
        if (!each->is_tracked || !hp_blocks_take(each->address, each->heap, &block))
            continue;
        hp_site_remove(&block);
        block.is_tracked = false;
        block.interval = interval;
        if (interval && block.size && hp_random_fraction() <= hp_chance(block.size, interval) && put(&block))
            hp_site_add(&block, false);
    }
    hp_is_tracking = false;
    hp_blocks_shrink();
    hp_tables_publish_counts();
    hp_unlock_tables();
}

static void drop_blocks(bool native)
{
    hp_lock_tables();
    HP_EACH_BLOCK(block)
        if (block->origin != HP_FROM_EMBEDDER && hp_is_native(block) == native)
            hp_count(&stale, retire_at(block->address, hp_space_of(block)));
    hp_unlock_tables();
}

void hp_tables_drop_python_blocks(void)
{
    drop_blocks(false);
    hp_tables_drop_followed();
}

void hp_tables_drop_followed(void)
{
    hp_lock_tables();
    hp_followed_clear();
    hp_unlock_tables();
}

void hp_tables_drop_native_blocks(void)
{
    hp_reservations_clear();
    drop_blocks(true);
}

void hp_tables_clear(void)
{
    hp_lock_tables();
    era++;
    hp_is_tracking = false;
    hp_tables_publish_counts();
    hp_observer.before_clear();
    hp_forget_code_addresses();
    hp_events_clear();
    hp_history_clear();
    hp_slices_clear();
    hp_reservations_clear();
    hp_large_blocks_clear();
    hp_followed_abandon();
    hp_blocks_clear();
    hp_sites_clear();
    hp_tree_clear();
    hp_symbols_clear();
    hp_unlock_tables();
}
