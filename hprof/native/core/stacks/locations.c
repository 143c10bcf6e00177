#include "stacks/locations.h"

#include "base/pages.h"
#include "base/utf8.h"
#include "code/lifetime.h"
#include "compat/copies.h"
#include "stacks/copy.h"

#define LOCATIONS 1024
#define LONGEST_LINE_ENTRY 32 /* bytes: one, and four numbers of six at most */

static hp_code_location *locations; /* owned; one slot for each hash */

static bool read_text(const PyObject *string, char *text, size_t capacity)
{
    PyASCIIObject header;
    if (!hp_copy_cached(&header, string, sizeof header) || header.length < 0)
        return false;
    size_t width = header.state.kind, size = 0;
    const char *characters = (const char *)string + hp_string_header_bytes(&header);
    if (!header.state.compact && !hp_copy_cached(&characters, &((PyUnicodeObject *)string)->data, sizeof characters))
        return false;
    for (Py_ssize_t i = 0; i < header.length && size + 5 <= capacity; i++) {
        Py_UCS4 unit = 0;
        if (width == 0 || width > sizeof unit || !hp_copy_cached(&unit, characters + (size_t)i * width, width))
            return false;
        size += hp_put_utf8(text + size, PyUnicode_READ((int)width, &unit, 0));
    }
    text[size] = '\0';
    return true;
}

typedef struct {
    const char *next;
    Py_ssize_t left;
} byte_stream;

/* -1 at the end. */
static int next_byte(byte_stream *stream)
{
    uint8_t byte;
    return stream->left-- > 0 && hp_copy_cached(&byte, stream->next++, 1) ? byte : -1;
}

static int next_signed(byte_stream *stream)
{
    unsigned value = 0;
    for (int shift = 0, byte = 64; byte & 64 && shift < 30 && (byte = next_byte(stream)) >= 0; shift += 6)
        value |= (unsigned)(byte & 63) << shift;
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

/* The table is described in CPython's InternalDocs/code_objects.md. Only an entry's first byte has its top bit set.
 * If the code has just been freed, this reads anything, of any length, and the caller discards the result. */
static int line_at(const PyCodeObject *copy, Py_ssize_t index)
{
    const PyBytesObject *table = (const PyBytesObject *)copy->co_linetable;
    byte_stream stream = {table->ob_sval, 0};
    hp_copy_cached(&stream.left, &table->ob_base.ob_size, sizeof stream.left);
    int64_t line = copy->co_firstlineno;
    for (int byte, skipped = 0; index >= 0 && skipped++ < LONGEST_LINE_ENTRY && (byte = next_byte(&stream)) >= 0;) {
        if (!(byte & 128))
            continue;
        skipped = 0;
        int form = byte >> 3 & 15;
        if (form == PY_CODE_LOCATION_INFO_NO_COLUMNS || form == PY_CODE_LOCATION_INFO_LONG)
            line += next_signed(&stream);
        else if (form >= PY_CODE_LOCATION_INFO_ONE_LINE0 && form <= PY_CODE_LOCATION_INFO_ONE_LINE2)
            line += form - PY_CODE_LOCATION_INFO_ONE_LINE0;
        index -= (byte & 7) + 1;
    }
    return line > 0 && line <= INT_MAX ? (int)line : copy->co_firstlineno;
}

static bool read_location(hp_code_location *location, const PyCodeObject *code, int bytecode, const void *instruction)
{
    PyCodeObject copy;
    if (!hp_copy_cached(&copy, code, offsetof(PyCodeObject, co_code_adaptive)) ||
        copy.ob_base.ob_base.ob_type != &PyCode_Type)
        return false;
    const char *first = code->co_code_adaptive;
    if (bytecode != 0 && !hp_copy_cached(&first, hp_bytecode_slot(&copy, bytecode), sizeof first))
        return false;
    Py_ssize_t index = (Py_ssize_t)((uintptr_t)instruction - (uintptr_t)first) / 2;
    if (index < -1 || index >= copy.ob_base.ob_size) /* the frame was copied while it changed hands */
        return false;
    location->has_begun = index >= copy._co_firsttraceable;
    location->line = line_at(&copy, index);
    return hp_copy_cached(&location->opcode, instruction, 1) &&
           read_text(copy.co_qualname, location->function, sizeof location->function) &&
           read_text(copy.co_filename, location->file, sizeof location->file);
}

const hp_code_location *hp_location_in_code(const PyCodeObject *code, int bytecode, const void *instruction,
                                            uint64_t read_at)
{
    if (locations == NULL && (locations = hp_pages_map(LOCATIONS * sizeof *locations)) == NULL)
        return NULL;
    hp_code_location *location = &locations[((uintptr_t)instruction * UINT64_C(0x9E3779B97F4A7C15) >> 40) % LOCATIONS];
    if (location->code == code && location->instruction == instruction &&
        !hp_code_was_freed_since(code, location->read_at))
        return location;
    bool is_read = read_location(location, code, bytecode, instruction) && !hp_code_was_freed_since(code, read_at);
    location->code = is_read ? code : NULL;
    location->instruction = instruction;
    location->read_at = read_at;
    return is_read ? location : NULL;
}

void hp_locations_free(void)
{
    hp_pages_unmap(locations, LOCATIONS * sizeof *locations);
    locations = NULL;
}
