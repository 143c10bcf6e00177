#include "format/crc32.h"

/* tables[k][b] is the remainder of byte b followed by k zero bytes, so a step takes eight bytes. */
static uint32_t tables[8][256];

__attribute__((constructor)) static void fill_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320u : 0);
        tables[0][byte] = crc;
    }
    for (int k = 1; k < 8; k++)
        for (int byte = 0; byte < 256; byte++)
            tables[k][byte] = (tables[k - 1][byte] >> 8) ^ tables[0][tables[k - 1][byte] & 0xFF];
}

uint32_t hp_crc32(const uint8_t *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; bytes += 8, size -= 8) {
        uint32_t next = 0;
        for (int i = 0; i < 4; i++)
            next ^= tables[7 - i][(uint8_t)(crc >> 8 * i) ^ bytes[i]] ^ tables[3 - i][bytes[4 + i]];
        crc = next;
    }
    while (size--)
        crc = (crc >> 8) ^ tables[0][(uint8_t)crc ^ *bytes++];
    return ~crc;
}
