/* Encodes text without the interpreter, whose own encoder allocates, and refuses the lone surrogates of an
 * undecodable path. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Writes one character, for which `text` has 4 bytes of room. Returns how many it took. */
static inline size_t hp_put_utf8(char *text, uint32_t character)
{
    size_t size = 0;
    int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    text[size++] = (char)("\x00\xC0\xE0\xF0"[following] | character >> 6 * following);
    while (following-- > 0)
        text[size++] = (char)(0x80 | (character >> 6 * following & 0x3F));
    return size;
}
