/* The CRC-32 of zlib, without needing zlib to build. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint32_t hp_crc32(const uint8_t *bytes, size_t size);
