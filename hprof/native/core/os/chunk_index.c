/* A card tells of 512 bytes. Below FURTHER_BACK, it is where the first chunk that starts in them does, in units of 16.
 * From there on, no chunk starts in them, nor in the 1 << (card - FURTHER_BACK) cards that end with this one. */
#include "os/chunk_index.h"

#include "base/pages.h"
#include "os/glibc.h"

#define CARD_BYTES 512
#define FURTHER_BACK (CARD_BYTES / HP_CHUNK_ALIGNMENT)
#define HEADER sizeof(hp_chunk_header)
#define LEAST_CHUNKS_AFTER_PREAMBLE 16
#define LONGEST_CACHE_CHAIN 32

static size_t card_count(const hp_chunk_index *index)
{
    return (index->heap.end - index->heap.start) / CARD_BYTES + 1;
}

static bool begins_chunks(uintptr_t at, uintptr_t end)
{
    hp_chunk chunk = {0};
    for (int i = 0; i < LEAST_CHUNKS_AFTER_PREAMBLE && !chunk.is_last; i++, at += chunk.size)
        if (!hp_read_chunk(at, end, i == 0, &chunk))
            return false;
    return true;
}

static void fill_cards_inside_chunk(uint8_t *cards, size_t count)
{
    for (size_t step = 1, power = 0; count > 0; power++, step *= 2) {
        size_t filled = step < count ? step : count;
        memset(cards, (int)(FURTHER_BACK + power), filled);
        cards += filled, count -= filled;
    }
}

void hp_chunk_index_build(hp_chunk_index *index, volatile uint64_t *beat)
{
    uintptr_t at = index->heap.start, end = index->heap.end, last_try = at + HP_LONGEST_HEAP_PREAMBLE - HP_SMALLEST_CHUNK;
    index->indexed_end = at;
    while (at < last_try && !begins_chunks(at, end))
        at += HP_CHUNK_ALIGNMENT;
    if (at >= last_try)
        return;
    index->heap.start = index->indexed_end = at;
    if ((index->cards = hp_pages_map(card_count(index))) == NULL)
        return;
    hp_chunk chunk;
    for (size_t filled = 0; hp_read_chunk(at, end, false, &chunk); at += chunk.size, ++*beat) {
        size_t offset = at - index->heap.start, card = offset / CARD_BYTES;
        if (card >= filled) {
            fill_cards_inside_chunk(index->cards + filled, card - filled);
            index->cards[card] = (uint8_t)(offset % CARD_BYTES / HP_CHUNK_ALIGNMENT);
            filled = card + 1;
        }
        index->indexed_end = at;
        if (chunk.is_last)
            break;
        __builtin_prefetch((const char *)at + 12 * chunk.size); /* neighbours often have the same size */
    }
}

/* A chunk in a thread's cache counts as used. It holds a link, mixed with its own address, and then a random key.
 * Only the key is cleared when it is used again, and to take a block for free would cut off all that is behind it. */
HP_READS_ANY_MEMORY
static bool is_cached(hp_span heap, uintptr_t start, size_t size)
{
    const uintptr_t *words = (const uintptr_t *)start, link = hp_cache_link(words[0], start);
    if (size > HP_LARGEST_CACHED_CHUNK || words[1] >> 48 == 0 || link % HP_CHUNK_ALIGNMENT != 0)
        return false;
    if (link == 0 || (link >> 30 == start >> 30 && words[0] % HP_CHUNK_ALIGNMENT != 0))
        return true;
    /* In one page of sixteen, a link is aligned as a plain pointer is. But only a link leads, by chunks with the same
     * key, to a last one. */
    uintptr_t next = link;
    for (int i = 0; i < LONGEST_CACHE_CHAIN && next != 0; i++) {
        const uintptr_t *at = (const uintptr_t *)next;
        if (next % HP_CHUNK_ALIGNMENT != 0 || next < heap.start || next > heap.end - HEADER || at[1] != words[1])
            return false;
        next = hp_cache_link(at[0], next);
    }
    return next == 0;
}

HP_READS_ANY_MEMORY
static hp_span if_in_use(hp_span heap, uintptr_t chunk, size_t size)
{
    bool is_used = ((const hp_chunk_header *)(chunk + size))->size & HP_PREVIOUS_CHUNK_IN_USE;
    return is_used && !is_cached(heap, chunk + HEADER, size) ? (hp_span){chunk + HEADER, chunk + size + 8} : (hp_span){0};
}

HP_READS_ANY_MEMORY
hp_span hp_indexed_chunk_around(const hp_chunk_index *index, uintptr_t address)
{
    size_t offset = address - index->heap.start, card = offset / CARD_BYTES;
    if (index->cards[card] < FURTHER_BACK && (size_t)index->cards[card] * HP_CHUNK_ALIGNMENT > offset % CARD_BYTES)
        card--;
    while (index->cards[card] >= FURTHER_BACK)
        card -= (size_t)1 << (index->cards[card] - FURTHER_BACK);
    uintptr_t chunk = index->heap.start + card * CARD_BYTES + (size_t)index->cards[card] * HP_CHUNK_ALIGNMENT;
    for (uintptr_t line = chunk; line < address && line < chunk + 2 * CARD_BYTES; line += 64)
        __builtin_prefetch((const void *)line); /* else each header would be waited for in turn */
    for (size_t size; (size = ((const hp_chunk_header *)chunk)->size & ~(size_t)HP_CHUNK_FLAGS) != 0; chunk += size)
        if (address - chunk < size) /* a running thread may have put anything where a size was */
            return address - chunk < HEADER || size > index->heap.end - HEADER - chunk ? (hp_span){0}
                                                                                       : if_in_use(index->heap, chunk, size);
    return (hp_span){0};
}

void hp_chunk_index_free(hp_chunk_index *index)
{
    if (index->cards != NULL)
        hp_pages_unmap(index->cards, card_count(index));
    index->cards = NULL;
}
