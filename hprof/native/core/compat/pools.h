/* pymalloc's pools, as they lie in memory. Python 3.11 keeps its arenas out of reach, so on every version
 * pools are told by their headers. */
#pragma once

#include "compat/layout.h"

#include <stdbool.h>

#include "base/sanitizers.h"

#define HP_HAS_POOLS (!HP_IS_FREE_THREADED) /* else see compat/mimalloc.h */

#if PY_VERSION_HEX >= 0x030C0000
#define HP_ARENA_BYTES ((size_t)ARENA_SIZE)
#define HP_POOL_BYTES ((size_t)POOL_SIZE)
#else
#define HP_ARENA_BYTES ((size_t)1 << 20)
#define HP_POOL_BYTES ((size_t)1 << 14)
#endif

typedef struct {
    uint32_t block_count, padding;
    uintptr_t free_block, next, previous;
    uint32_t arena, size_class, next_offset, last_offset;
} hp_pool_header;

HP_READS_ANY_MEMORY
static inline size_t hp_pool_block_bytes(const hp_pool_header *pool)
{
    return ((size_t)pool->size_class + 1) * 16;
}

HP_READS_ANY_MEMORY
static inline bool hp_is_pool(const hp_pool_header *pool)
{
    size_t block = hp_pool_block_bytes(pool), carved = pool->next_offset - sizeof *pool;
    return HP_HAS_POOLS && (uintptr_t)pool % HP_POOL_BYTES == 0 && block <= 512 &&
           pool->last_offset == HP_POOL_BYTES - block && carved <= HP_POOL_BYTES && carved % block == 0 && pool->block_count <= carved / block;
}

#if PY_VERSION_HEX >= 0x030C0000
static inline const struct _obmalloc_state *hp_pymalloc_of(PyInterpreterState *interpreter)
{
#if PY_VERSION_HEX >= 0x030D0000
    return HP_FIELD(interpreter, HP_FREE_LISTS, obmalloc);
#else
    return &HP_FIELD(interpreter, HP_FREE_LISTS, obmalloc);
#endif
}
#endif

/* The oldest interpreter that uses the pool's arena: some share those of the main one. */
static inline int64_t hp_interpreter_of_pool(const hp_pool_header *pool)
{
    int64_t id = 0;
#if PY_VERSION_HEX >= 0x030C0000
    for (PyInterpreterState *each = _PyRuntime.interpreters.head; each; each = each->next) {
        const struct _obmalloc_state *state = hp_pymalloc_of(each);
        if (state && pool->arena < state->mgmt.maxarenas &&
            (uintptr_t)pool - state->mgmt.arenas[pool->arena].address < HP_ARENA_BYTES)
            id = each->id;
    }
#else
    (void)pool;
#endif
    return id;
}
