/* Reads memory that may not be there, by asking the kernel first. No malloc, no lock, and safe in a signal
 * handler; errno is changed. It can't guard against a thread that unmaps the page just after the answer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool hp_is_readable(uintptr_t address);

/* Remembers the last page that was readable, so keep one only for a moment. All zero is a valid start. */
typedef struct {
    uintptr_t page_end;
} hp_reader;

/* A little-endian number of `size` bytes, from 1 to 8. False if any of them can't be read. */
bool hp_read_number(hp_reader *reader, uintptr_t address, size_t size, uint64_t *number);

/* A reader that need not ask about the page of `address`. */
hp_reader hp_reader_at(const void *address);
