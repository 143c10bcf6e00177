#include "format/writer.h"

#include <errno.h>
#include <string.h>

#include "base/pages.h"
#include "format/crc32.h"

#define FORMAT_VERSION 1

enum { /* msgpack's type bytes */
    NIL = 0xC0, FALSE = 0xC2, TRUE = 0xC3, BIN32 = 0xC6, UINT32 = 0xCE, UINT64 = 0xCF,
    FIXMAP = 0x80, FIXARRAY = 0x90, FIXSTR = 0xA0, STR32 = 0xDB, ARRAY32 = 0xDD, MAP32 = 0xDF,
};

static void append(hp_writer *writer, const void *bytes, size_t size)
{
    if (writer->error == 0 && size > HP_RECORD_CAPACITY - writer->used)
        writer->error = EMSGSIZE;
    if (writer->error)
        return;
    memcpy(writer->buffer + writer->used, bytes, size);
    writer->used += size;
}

static void store_big_endian(uint8_t *into, uint64_t value, int width)
{
    for (int i = 0; i < width; i++)
        into[i] = (uint8_t)(value >> 8 * (width - 1 - i));
}

static void put_tag(hp_writer *writer, uint8_t tag, uint64_t value, int width)
{
    uint8_t bytes[9] = {tag};
    store_big_endian(bytes + 1, value, width);
    append(writer, bytes, 1 + (size_t)width);
}

static void put_length(hp_writer *writer, uint32_t length, uint8_t short_tag, uint32_t short_limit, uint8_t long_tag)
{
    if (length < short_limit)
        put_tag(writer, short_tag | (uint8_t)length, 0, 0);
    else
        put_tag(writer, long_tag, length, 4);
}

static void flush(hp_writer *writer)
{
    hp_writer_copy(writer, writer->buffer, writer->used);
    writer->used = 0;
}

void hp_writer_open(hp_writer *writer, hp_sink *sink, void *context)
{
    *writer = (hp_writer){.sink = sink, .context = context, .buffer = hp_pages_map(HP_RECORD_CAPACITY)};
    if (writer->buffer == NULL)
        writer->error = ENOMEM;
    hp_put_array(writer, 2);
    hp_put_text(writer, "hprof-dump");
    hp_put_uint(writer, FORMAT_VERSION);
    flush(writer);
}

void hp_writer_close(hp_writer *writer)
{
    hp_pages_unmap(writer->buffer, HP_RECORD_CAPACITY);
    writer->buffer = NULL;
}

void hp_writer_copy(hp_writer *writer, const void *records, size_t size)
{
    if (writer->error == 0 && size > 0)
        writer->error = writer->sink(writer->context, records, size);
}

void hp_record_begin(hp_writer *writer, const char *kind)
{
    writer->used = 0; /* drops a record that a fault left open */
    hp_put_array(writer, 3);
    hp_put_text(writer, kind);
    put_tag(writer, BIN32, 0, 4); /* hp_record_end fills in the length */
    writer->payload_start = writer->used;
}

void hp_record_end(hp_writer *writer)
{
    if (writer->error)
        return;
    store_big_endian(writer->buffer + writer->payload_start - 4, writer->used - writer->payload_start, 4);
    put_tag(writer, UINT32, hp_crc32(writer->buffer, writer->used), 4);
    flush(writer);
}

void hp_put_map(hp_writer *writer, uint32_t pairs)
{
    put_length(writer, pairs, FIXMAP, 16, MAP32);
}

void hp_put_array(hp_writer *writer, uint32_t items)
{
    put_length(writer, items, FIXARRAY, 16, ARRAY32);
}

void hp_put_nil(hp_writer *writer)
{
    put_tag(writer, NIL, 0, 0);
}

void hp_put_bool(hp_writer *writer, bool value)
{
    put_tag(writer, value ? TRUE : FALSE, 0, 0);
}

void hp_put_uint(hp_writer *writer, uint64_t value)
{
    if (value < 128)
        put_tag(writer, (uint8_t)value, 0, 0);
    else if (value <= UINT32_MAX)
        put_tag(writer, UINT32, value, 4);
    else
        put_tag(writer, UINT64, value, 8);
}

/* The bytes of the character that `text` begins with, or 0 if it is none. Lone surrogates count. */
static size_t character_size(const uint8_t *text, size_t room)
{
    uint8_t first = text[0];
    size_t size = first < 0x80 ? 1 : first < 0xC2 ? 0 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : first < 0xF5 ? 4 : 0;
    if (size > room)
        return 0;
    for (size_t i = 1; i < size; i++)
        if ((text[i] & 0xC0) != 0x80)
            return 0;
    bool is_out_of_range =
        (first == 0xE0 && text[1] < 0xA0) || (first == 0xF0 && text[1] < 0x90) || (first == 0xF4 && text[1] > 0x8F);
    return is_out_of_range ? 0 : size;
}

static void mend_text(uint8_t *text, const uint8_t *end)
{
    while (text < end) {
        size_t size = character_size(text, (size_t)(end - text));
        if (size == 0)
            *text = '?';
        else
            text += size;
    }
}

void hp_put_text(hp_writer *writer, const char *utf8)
{
    size_t size = strlen(utf8);
    put_length(writer, (uint32_t)size, FIXSTR, 32, STR32);
    append(writer, utf8, size);
    if (writer->error == 0)
        mend_text(writer->buffer + writer->used - size, writer->buffer + writer->used);
}

void hp_put_bytes(hp_writer *writer, const void *bytes, size_t size)
{
    put_tag(writer, BIN32, size, 4);
    append(writer, bytes, size);
}

void hp_put_encoded(hp_writer *writer, const void *bytes, size_t size)
{
    append(writer, bytes, size);
}

void hp_put_uint_field(hp_writer *writer, const char *key, uint64_t value)
{
    hp_put_text(writer, key);
    hp_put_uint(writer, value);
}
