/* Writes the records of docs/internals/dump-format.md. No malloc, no lock and no Python, so it runs in the
 * snapshot child. After the first failure every call does nothing, and `error` keeps the errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HP_RECORD_CAPACITY (512 * 1024)

/* Takes all of `bytes` and returns 0, or returns an errno. */
typedef int hp_sink(void *context, const void *bytes, size_t size);

typedef struct {
    hp_sink *sink;
    void *context;
    uint8_t *buffer; /* owned; holds the one open record */
    size_t used;
    size_t payload_start;
    int error;
} hp_writer;

/* Writes the file's header. */
void hp_writer_open(hp_writer *writer, hp_sink *sink, void *context);
void hp_writer_close(hp_writer *writer);

/* Passes on whole records that were encoded elsewhere. */
void hp_writer_copy(hp_writer *writer, const void *records, size_t size);

/* Between these two, put exactly one map. */
void hp_record_begin(hp_writer *writer, const char *kind);
void hp_record_end(hp_writer *writer);

void hp_put_map(hp_writer *writer, uint32_t pairs);
void hp_put_array(hp_writer *writer, uint32_t items);
void hp_put_nil(hp_writer *writer);
void hp_put_bool(hp_writer *writer, bool value);
void hp_put_uint(hp_writer *writer, uint64_t value);
void hp_put_text(hp_writer *writer, const char *utf8); /* a byte that is not UTF-8, as in a path, becomes '?' */
void hp_put_bytes(hp_writer *writer, const void *bytes, size_t size);

/* One value that is msgpack already. */
void hp_put_encoded(hp_writer *writer, const void *bytes, size_t size);

/* Shorthand for a key and its value. */
void hp_put_uint_field(hp_writer *writer, const char *key, uint64_t value);
