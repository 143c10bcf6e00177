#include "sampler/symbols.h"

#include "base/counters.h"
#include "base/utf8.h"
#include "format/table.h"

#define TEXT_BYTES_PER_NODE 16

HP_COUNTER(dropped, "stacks.names_dropped")
HP_COUNTER(merged, "stacks.names_merged")

hp_symbol_array hp_symbols;
hp_text_array hp_symbol_text;
static hp_buckets buckets;

static void link_symbol(uint32_t id)
{
    uint32_t *head = hp_bucket(&buckets, hp_symbols.at[id].hash);
    hp_symbols.at[id].next = *head;
    *head = id;
}

bool hp_symbols_make_room(size_t size)
{
    if (hp_symbol_text.count + size > hp_node_limit * TEXT_BYTES_PER_NODE ||
        !hp_array_reserve(hp_symbol_text, size) || !hp_array_reserve(hp_symbols, 2))
        return false;
    if (hp_symbols.count == 0)
        hp_symbols.count = 1;
    if (hp_symbols.count > buckets.size && hp_buckets_renew(&buckets, Py_MAX(2 * buckets.size, 1024)))
        for (uint32_t id = 1; id < hp_symbols.count; id++)
            link_symbol(id);
    return buckets.size != 0;
}

static uint32_t intern(const char *text, bool may_add)
{
    size_t size = text ? strnlen(text, HP_MAX_TEXT) : 0;
    if (size == 0)
        return 0;
    uint32_t hash = 2166136261u; /* FNV-1a */
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)text[i]) * 16777619u;
    for (uint32_t id = buckets.size ? *hp_bucket(&buckets, hash) : 0; id; id = hp_symbols.at[id].next) {
        const hp_symbol *known = &hp_symbols.at[id];
        if (known->hash == hash && known->size == size &&
            !memcmp(hp_symbol_text.at + known->start, text, size))
            return id;
    }
    if (!may_add) {
        hp_count(&merged, 1);
        return intern("<generated>", true);
    }
    if (!hp_symbols_make_room(size)) {
        hp_count(&dropped, 1);
        return 0;
    }
    uint32_t id = (uint32_t)hp_symbols.count++;
    hp_symbols.at[id] =
        (hp_symbol){.start = (uint32_t)hp_symbol_text.count, .size = (uint32_t)size, .hash = hash};
    memcpy(hp_symbol_text.at + hp_symbol_text.count, text, size);
    hp_symbol_text.count += size;
    link_symbol(id);
    return id;
}

/* Code in files has only so many names, but a program can generate code without end. That must not use up
 * the room for a leak that begins later. By Python's convention, such code has a file name like "<this>". */
hp_location hp_location_named(const char *function, const char *file, int line, unsigned flags)
{
    bool is_scarce = hp_symbol_text.count > hp_node_limit * TEXT_BYTES_PER_NODE / 2 ||
                     hp_nodes.count >= hp_node_limit / 4 * 3;
    bool may_add = !(is_scarce && file != NULL && file[0] == '<' && strncmp(file, "<frozen ", 8) != 0);
    return (hp_location){intern(function, may_add), intern(file, may_add), (uint32_t)Py_MAX(line, 0), flags};
}

static const char *encode(PyObject *string, char text[HP_MAX_TEXT + 1])
{
    if (string == NULL || !PyUnicode_Check(string))
        return NULL;
    int kind = PyUnicode_KIND(string);
    const void *characters = PyUnicode_DATA(string);
    size_t size = 0;
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(string) && size + 4 <= HP_MAX_TEXT; i++)
        size += hp_put_utf8(text + size, PyUnicode_READ(kind, characters, i));
    text[size] = '\0';
    return text;
}

hp_location hp_location_of_code(const PyCodeObject *code, int line)
{
    static char function[HP_MAX_TEXT + 1], file[HP_MAX_TEXT + 1];
    return hp_location_named(encode(code->co_qualname, function), encode(code->co_filename, file), line, 0);
}

void hp_symbols_clear(void)
{
    hp_array_clear(hp_symbols);
    hp_array_clear(hp_symbol_text);
    hp_buckets_clear(&buckets);
}
