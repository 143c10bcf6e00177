#include "stacks/places.h"

#include "base/pages.h"
#include "code/lifetime.h"
#include "compat/copies.h"
#include "stacks/peek.h"

#define PLACES 1024

static hp_code_place *places; /* owned; one slot for each hash */

static bool read_text(const PyObject *string, char *text, size_t capacity)
{
    PyASCIIObject header;
    if (!hp_peek(&header, string, sizeof header) || header.length < 0)
        return false;
    size_t width = header.state.kind, size = 0;
    const char *characters = (const char *)string + hp_string_header_bytes(&header);
    if (!header.state.compact && !hp_peek(&characters, &((PyUnicodeObject *)string)->data, sizeof characters))
        return false;
    for (Py_ssize_t i = 0; i < header.length && size + 5 <= capacity; i++) {
        Py_UCS4 unit = 0;
        if (width == 0 || width > sizeof unit || !hp_peek(&unit, characters + (size_t)i * width, width))
            return false;
        Py_UCS4 character = PyUnicode_READ((int)width, &unit, 0);
        int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
        text[size++] = (char)("\x00\xC0\xE0\xF0"[following] | character >> 6 * following);
        while (following-- > 0)
            text[size++] = (char)(0x80 | (character >> 6 * following & 0x3F));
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
    return stream->left-- > 0 && hp_peek(&byte, stream->next++, 1) ? byte : -1;
}

static int next_signed(byte_stream *stream)
{
    unsigned value = 0;
    for (int shift = 0, byte = 64; byte & 64 && shift < 30 && (byte = next_byte(stream)) >= 0; shift += 6)
        value |= (unsigned)(byte & 63) << shift;
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

/* The table is described in CPython's InternalDocs/code_objects.md. Only an entry's first byte has its top bit set. */
static int line_at(const PyCodeObject *copy, Py_ssize_t index)
{
    const PyBytesObject *table = (const PyBytesObject *)copy->co_linetable;
    byte_stream stream = {table->ob_sval, 0};
    hp_peek(&stream.left, &table->ob_base.ob_size, sizeof stream.left);
    int64_t line = copy->co_firstlineno;
    for (int byte; index >= 0 && (byte = next_byte(&stream)) >= 0;) {
        if (!(byte & 128))
            continue;
        int form = byte >> 3 & 15;
        if (form == PY_CODE_LOCATION_INFO_NO_COLUMNS || form == PY_CODE_LOCATION_INFO_LONG)
            line += next_signed(&stream);
        else if (form >= PY_CODE_LOCATION_INFO_ONE_LINE0 && form <= PY_CODE_LOCATION_INFO_ONE_LINE2)
            line += form - PY_CODE_LOCATION_INFO_ONE_LINE0;
        index -= (byte & 7) + 1;
    }
    return line > 0 && line <= INT_MAX ? (int)line : copy->co_firstlineno;
}

static bool read_place(hp_code_place *place, const PyCodeObject *code, const void *instruction)
{
    PyCodeObject copy;
    if (!hp_peek(&copy, code, offsetof(PyCodeObject, co_code_adaptive)) || copy.ob_base.ob_base.ob_type != &PyCode_Type)
        return false;
    Py_ssize_t index = (Py_ssize_t)((uintptr_t)instruction - (uintptr_t)code->co_code_adaptive) / 2;
    if (index < -1 || index >= copy.ob_base.ob_size) /* the frame was copied while it changed hands */
        return false;
    place->has_begun = index >= copy._co_firsttraceable;
    place->line = line_at(&copy, index);
    return hp_peek(&place->opcode, instruction, 1) &&
           read_text(copy.co_qualname, place->function, sizeof place->function) &&
           read_text(copy.co_filename, place->file, sizeof place->file);
}

const hp_code_place *hp_place_in_code(const PyCodeObject *code, const void *instruction, uint64_t read_at)
{
    if (places == NULL && (places = hp_pages_map(PLACES * sizeof *places)) == NULL)
        return NULL;
    hp_code_place *place = &places[((uintptr_t)instruction * UINT64_C(0x9E3779B97F4A7C15) >> 40) % PLACES];
    if (place->code == code && place->instruction == instruction && !hp_code_was_freed_since(code, place->read_at))
        return place;
    bool is_read = read_place(place, code, instruction) && !hp_code_was_freed_since(code, read_at);
    place->code = is_read ? code : NULL;
    place->instruction = instruction;
    place->read_at = read_at;
    return is_read ? place : NULL;
}

void hp_places_free(void)
{
    hp_pages_unmap(places, PLACES * sizeof *places);
    places = NULL;
}
