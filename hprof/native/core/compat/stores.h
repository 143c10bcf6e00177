/* How dicts, sets, lists and deques ask for their tables, and which instructions can't store into one. */
#pragma once

#include "compat/objects.h"
#include "compat/running.h"
#include "os/readable.h"

#include <opcode.h>

#if PY_VERSION_HEX >= 0x030D0000
#define HP_DICT_TABLE_DOMAIN PYMEM_DOMAIN_MEM
#else
#define HP_DICT_TABLE_DOMAIN PYMEM_DOMAIN_OBJ
#endif

#define HP_DEQUE_BLOCK_BYTES (66 * sizeof(void *))

/* The place of the highest bit that is set. */
static inline unsigned hp_octave(size_t size)
{
    return 63 ^ (unsigned)__builtin_clzl(size);
}

/* Each octave has two sizes of a dict's table: one for any keys, and one for keys that are all str. */
#define HP_DICT_TABLE_BYTES(log2, entry)                                                                     \
    (sizeof(PyDictKeysObject) + ((size_t)((log2) < 8 ? 1 : (log2) < 16 ? 2 : 4) << (log2)) +                 \
     ((size_t)2 << (log2)) / 3 * sizeof(entry))
#define HP_DICT_OCTAVE(n) [n] = {HP_DICT_TABLE_BYTES(n - 4, PyDictKeyEntry), HP_DICT_TABLE_BYTES(n - 3, PyDictUnicodeEntry)}
#define HP_DICT_OCTAVES(n) HP_DICT_OCTAVE(n), HP_DICT_OCTAVE(n + 1), HP_DICT_OCTAVE(n + 2), HP_DICT_OCTAVE(n + 3)

/* For a size above 512. */
static inline bool hp_is_dict_table_size(size_t size)
{
    static const size_t sizes[64][2] = {HP_DICT_OCTAVES(9),  HP_DICT_OCTAVES(13), HP_DICT_OCTAVES(17),
                                        HP_DICT_OCTAVES(21), HP_DICT_OCTAVES(25), HP_DICT_OCTAVES(29)};
    return size == sizes[hp_octave(size)][0] || size == sizes[hp_octave(size)][1];
}

/* Without a GIL, a list too gets a new table from malloc and then frees the old one. It has a multiple of four items. */
static inline bool hp_is_size_of_list_from_malloc(size_t size)
{
    return HP_IS_FREE_THREADED && size % 32 == HP_LIST_HEADER_BYTES;
}

/* Of a block that is about to be freed. A dict that dies or is cleared gives up its reference first. One that is
 * resized does not, and has just filled its new table. With 11 entries or more, that one is above 512 bytes. */
static inline bool hp_dict_table_was_outgrown(PyDictKeysObject *keys, size_t size)
{
    if (keys->dk_refcnt != 1 || keys->dk_log2_size > 31 || keys->dk_log2_index_bytes > 33 ||
        hp_keys_buffer(keys).size != size || (size_t)keys->dk_nentries > ((size_t)2 << keys->dk_log2_size) / 3)
        return false;
    hp_entries entries = hp_entries_of(keys, NULL);
    size_t missing = 11;
    for (size_t i = entries.count; i > 0 && missing > 0; i--)
        missing -= entries.values[(i - 1) * entries.value_stride] != NULL;
    return missing == 0;
}

/* In the middle of a resize the new table has its entries, without gaps, but does not yet say how many. */
static inline size_t hp_entries_in_new_dict_table(PyDictKeysObject *keys)
{
    hp_entries entries = hp_entries_of(keys, NULL);
    size_t used = 0, unused = ((size_t)2 << keys->dk_log2_size) / 3;
    while (used < unused) {
        size_t middle = (used + unused) / 2;
        if (entries.values[middle * entries.value_stride] != NULL)
            used = middle + 1;
        else
            unused = middle;
    }
    return used;
}

static inline bool hp_dict_table_has_entry(PyDictKeysObject *keys, size_t index)
{
    hp_entries entries = hp_entries_of(keys, NULL);
    return index < entries.count && entries.values[index * entries.value_stride] != NULL;
}

/* `difference_update` resizes a set once a quarter of its slots are deleted ones. This looks at 128 of them.
 * The block may be shorter than `size`: one that was there before it may have gone to libc's free, unseen. */
static inline bool hp_set_table_was_outgrown(const setentry *table, size_t size)
{
    int saved_errno = errno;
    hp_reader reader = hp_reader_at(table);
    size_t slots = size / sizeof *table, deleted = 0, read = 0;
    for (uint64_t hash; read < 128; read++) {
        const setentry *slot = &table[read * (slots / 128 | 1) & (slots - 1)];
        if (!hp_read_number(&reader, (uintptr_t)&slot->hash, sizeof slot->hash, &hash))
            break;
        deleted += (Py_hash_t)hash == -1;
    }
    errno = saved_errno;
    return read == 128 && deleted <= 128 / 8;
}

static inline bool hp_is_importing(PyThreadState *thread)
{
    for (_PyInterpreterFrame *frame = hp_innermost_frame(thread); frame != NULL; frame = frame->previous)
        if (hp_frame_is_shown(frame) && *(const uint8_t *)hp_running_instruction(frame) == IMPORT_NAME)
            return true;
    return false;
}

/* True if what grows now is a display, a comprehension or a namespace, or if a tracer hides the instruction. */
static inline bool hp_instruction_only_builds(const _Py_CODEUNIT *instruction)
{
    switch (*(const uint8_t *)instruction) {
    case LIST_APPEND:
    case LIST_EXTEND:
    case SET_ADD:
    case SET_UPDATE:
    case MAP_ADD:
    case DICT_UPDATE:
    case DICT_MERGE:
    case BUILD_MAP:
    case BUILD_SET:
    case STORE_NAME:
    case IMPORT_NAME:
#if PY_VERSION_HEX >= 0x030C0000
    case INSTRUMENTED_LINE:
    case INSTRUMENTED_INSTRUCTION:
#endif
        return true;
    default:
        return false;
    }
}
