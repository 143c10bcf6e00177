/* Reads a loaded library's own ELF tables. Nothing here calls the loader or takes a lock:
 * the caller keeps the library from being unloaded. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uintptr_t bias;   /* added to the file's addresses */
    const char *path; /* empty for the program itself */
    const void *header; /* the start of the file as loaded, or NULL if that is not known */
    uintptr_t unwind_index; /* its .eh_frame_hdr, or 0 if that is not known */
    const Elf64_Sym *symbols;
    const char *strings;
    const uint32_t *gnu_hash, *sysv_hash;
    struct {
        const Elf64_Rela *rows;
        size_t count;
    } relocations[2]; /* those of data that name a symbol, and those of calls */
} hp_image;

typedef struct {
    uintptr_t start, end;
} hp_range;

static inline bool hp_range_has(hp_range range, uintptr_t address)
{
    return address - range.start < range.end - range.start;
}

/* False if the library has no symbols. */
bool hp_image_read(hp_image *image, uintptr_t bias, const char *path, const Elf64_Dyn *dynamic);
bool hp_image_of(hp_image *image, const struct dl_phdr_info *library);

/* The address of the function `name` if the library itself defines it, or NULL. */
void *hp_image_function(const hp_image *image, const char *name);

size_t hp_image_symbol_count(const hp_image *image);

/* From the library's first byte to its last. */
hp_range hp_library_range(const struct dl_phdr_info *library);

/* Where the library whose ELF header is at `start` ends, or 0 if there is no header. May fault. */
uintptr_t hp_library_end(uintptr_t start);

/* The name of the exported function that holds this offset in the file's addresses, or NULL. */
const char *hp_exported_name(const hp_image *image, uintptr_t offset);
