#include "os/chunk_at.h"

#include "os/glibc.h"

/* A chunk in a thread's cache or a fast bin has the headers of one in use, but begins with a link. */
HP_READS_ANY_MEMORY
static bool is_cached(uintptr_t start, size_t size, const hp_span *within)
{
    uintptr_t word = *(const uintptr_t *)start, link = hp_cache_link(word, start);
    if (size > HP_LARGEST_CACHED_CHUNK || word == 0)
        return false;
    if (link == 0)
        return true;
    if (link % HP_CHUNK_ALIGNMENT || link < within->start + sizeof(hp_chunk_header) || link >= within->end)
        return false;
    const size_t *next = (const size_t *)link; /* a cache links blocks, and a fast bin their headers */
    return (next[-1] & ~(size_t)HP_CHUNK_FLAGS) == size || (next[1] & ~(size_t)HP_CHUNK_FLAGS) == size;
}

HP_READS_ANY_MEMORY
static hp_chunk_state chunk_from(uintptr_t start, const hp_span *within, hp_span *block)
{
    uintptr_t at = start - sizeof(hp_chunk_header);
    size_t mapped = at % 4096 == 0 ? hp_mapped_block_at(at, 4096, within->end - at) : 0;
    if (mapped) {
        *block = (hp_span){start, at + mapped};
        return HP_USED_CHUNK;
    }
    hp_chunk chunk, next;
    if (!hp_read_chunk(at, within->end, false, &chunk) || chunk.is_last ||
        !hp_read_chunk(at + chunk.size, within->end, false, &next))
        return HP_NO_CHUNK;
    *block = (hp_span){start, at + chunk.size + sizeof(size_t)};
    if (!next.follows_used)
        return ((const hp_chunk_header *)(at + chunk.size))->previous_size == chunk.size ? HP_FREED_CHUNK : HP_NO_CHUNK;
    return is_cached(start, chunk.size, within) ? HP_FREED_CHUNK : HP_USED_CHUNK;
}

/* On the way back only a size with a flag is believed, since many a count would pass for one without. */
HP_READS_ANY_MEMORY
hp_chunk_state hp_chunk_around(uintptr_t address, size_t farthest, const hp_span *within, hp_span *block)
{
    uintptr_t start = address & -(uintptr_t)HP_CHUNK_ALIGNMENT;
    for (; address - start <= farthest && start >= within->start + sizeof(hp_chunk_header); start -= HP_CHUNK_ALIGNMENT) {
        size_t size = ((const size_t *)start)[-1];
        if (size < address - start + 8 || size > within->end - start + 32 || (start != address && size % 4 == 0))
            continue;
        hp_chunk_state state = chunk_from(start, within, block);
        if (state != HP_NO_CHUNK && address <= block->end)
            return state;
    }
    return HP_NO_CHUNK;
}
