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

static uint32_t update(uint32_t crc, const uint8_t *bytes, size_t size)
{
    for (; size >= 8; bytes += 8, size -= 8) {
        uint32_t next = 0;
        for (int i = 0; i < 4; i++)
            next ^= tables[7 - i][(uint8_t)(crc >> 8 * i) ^ bytes[i]] ^ tables[3 - i][bytes[4 + i]];
        crc = next;
    }
    while (size--)
        crc = (crc >> 8) ^ tables[0][(uint8_t)crc ^ *bytes++];
    return crc;
}

#ifdef __x86_64__
#include <immintrin.h>

__attribute__((target("pclmul"))) static inline __m128i fold(__m128i earlier, __m128i factors, __m128i later)
{
    return _mm_clmulepi64_si128(earlier, factors, 0x00) ^ _mm_clmulepi64_si128(earlier, factors, 0x11) ^ later;
}

/* Carry-less products move 16 bytes of the message onto later ones without changing its remainder: onto the next 16
 * by x^160 and x^96 modulo the polynomial, in the reflected form, and 64 bytes on by x^544 and x^480. Four lanes keep
 * the multiplier busy. `size` is at least 64. */
__attribute__((target("pclmul"))) static uint32_t update_by_folding(const uint8_t *bytes, size_t size)
{
    const __m128i by_16 = _mm_set_epi64x(0xCCAA009E, 0x1751997D0), by_64 = _mm_set_epi64x(0x1C6E41596, 0x154442BD4);
    __m128i lanes[4];
    for (int i = 0; i < 4; i++)
        lanes[i] = _mm_loadu_si128((const __m128i *)bytes + i);
    lanes[0] ^= _mm_cvtsi32_si128(-1);
    for (bytes += 64, size -= 64; size >= 64; bytes += 64, size -= 64)
        for (int i = 0; i < 4; i++)
            lanes[i] = fold(lanes[i], by_64, _mm_loadu_si128((const __m128i *)bytes + i));
    __m128i folded = fold(fold(fold(lanes[0], by_16, lanes[1]), by_16, lanes[2]), by_16, lanes[3]);
    return update(update(0, (const uint8_t *)&folded, 16), bytes, size);
}
#endif

uint32_t hp_crc32(const uint8_t *bytes, size_t size)
{
#ifdef __x86_64__
    if (size >= 64 && __builtin_cpu_supports("pclmul"))
        return ~update_by_folding(bytes, size);
#endif
    return ~update(UINT32_MAX, bytes, size);
}
