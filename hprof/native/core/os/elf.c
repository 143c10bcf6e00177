#include "os/elf.h"

#include <string.h>

/* The loader adds the bias to these entries in place, unless the table is read-only. */
static const void *address_in(uintptr_t bias, const Elf64_Dyn *entry)
{
    return (const void *)(entry->d_un.d_ptr < bias ? entry->d_un.d_ptr + bias : entry->d_un.d_ptr);
}

bool hp_image_read(hp_image *image, uintptr_t bias, const char *path, const Elf64_Dyn *dynamic)
{
    *image = (hp_image){.bias = bias, .path = path};
    size_t relative = 0;
    for (const Elf64_Dyn *entry = dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        switch (entry->d_tag) {
        case DT_SYMTAB: image->symbols = address_in(bias, entry); break;
        case DT_STRTAB: image->strings = address_in(bias, entry); break;
        case DT_GNU_HASH: image->gnu_hash = address_in(bias, entry); break;
        case DT_HASH: image->sysv_hash = address_in(bias, entry); break;
        case DT_RELA: image->relocations[0].rows = address_in(bias, entry); break;
        case DT_RELASZ: image->relocations[0].count = entry->d_un.d_val / sizeof(Elf64_Rela); break;
        case DT_JMPREL: image->relocations[1].rows = address_in(bias, entry); break;
        case DT_PLTRELSZ: image->relocations[1].count = entry->d_un.d_val / sizeof(Elf64_Rela); break;
        case DT_RELACOUNT: relative = entry->d_un.d_val; break;
        }
    }
    /* Most relocations are relative ones, which name no symbol and come first. */
    if (relative > 0 && relative <= image->relocations[0].count) {
        image->relocations[0].rows += relative;
        image->relocations[0].count -= relative;
    }
    return image->symbols && image->strings;
}

bool hp_image_of(hp_image *image, const struct dl_phdr_info *library)
{
    const Elf64_Dyn *dynamic = NULL;
    uintptr_t unwind_index = 0;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        uintptr_t start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
        if (library->dlpi_phdr[i].p_type == PT_DYNAMIC)
            dynamic = (const Elf64_Dyn *)start;
        else if (library->dlpi_phdr[i].p_type == PT_GNU_EH_FRAME)
            unwind_index = start;
    }
    bool has_symbols = hp_image_read(image, library->dlpi_addr, library->dlpi_name, dynamic);
    image->unwind_index = unwind_index;
    return has_symbols;
}

typedef struct {
    uint32_t bucket_count, first_symbol;
    const uint32_t *buckets, *chains; /* `chains` starts at `first_symbol`; an odd entry ends a chain */
} gnu_table;

static gnu_table read_gnu_table(const uint32_t *words)
{
    const uint32_t *buckets = words + 4 + words[2] * 2; /* past the header and the 64-bit Bloom filter */
    return (gnu_table){words[0], words[1], buckets, buckets + words[0]};
}

static void *function_if_named(const hp_image *image, size_t index, const char *name)
{
    const Elf64_Sym *symbol = &image->symbols[index];
    bool matches = symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
                   strcmp(image->strings + symbol->st_name, name) == 0;
    return matches ? (void *)(image->bias + symbol->st_value) : NULL;
}

void *hp_image_function(const hp_image *image, const char *name)
{
    void *function = NULL;
    if (image->gnu_hash == NULL) {
        for (size_t i = hp_image_symbol_count(image); i-- > 0 && function == NULL;)
            function = function_if_named(image, i, name);
        return function;
    }
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    gnu_table table = read_gnu_table(image->gnu_hash);
    uint32_t index = table.bucket_count ? table.buckets[hash % table.bucket_count] : 0;
    for (bool more = index != 0; more && function == NULL; index++) {
        uint32_t entry = table.chains[index - table.first_symbol];
        if ((entry ^ hash) <= 1)
            function = function_if_named(image, index, name);
        more = !(entry & 1);
    }
    return function;
}

size_t hp_image_symbol_count(const hp_image *image)
{
    if (image->gnu_hash == NULL)
        return image->sysv_hash ? image->sysv_hash[1] : 0;
    gnu_table table = read_gnu_table(image->gnu_hash);
    uint32_t last = 0;
    for (uint32_t i = table.bucket_count; i-- > 0 && last == 0;) /* symbols are sorted by bucket */
        last = table.buckets[i];
    if (last == 0)
        return 0;
    while (!(table.chains[last - table.first_symbol] & 1))
        last++;
    return last + 1;
}

hp_range hp_library_range(const struct dl_phdr_info *library)
{
    hp_range range = {0};
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD)
            continue;
        if (range.end == 0) /* segments are sorted by address */
            range.start = library->dlpi_addr + segment->p_vaddr;
        range.end = library->dlpi_addr + segment->p_vaddr + segment->p_memsz;
    }
    return range;
}

uintptr_t hp_library_end(uintptr_t start)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)start;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return 0;
    hp_range range = hp_library_range(&(struct dl_phdr_info){
        .dlpi_phdr = (const Elf64_Phdr *)(start + header->e_phoff), .dlpi_phnum = header->e_phnum});
    return start + range.end - range.start;
}

/* Of several names for one function, the one with the fewest leading underscores is the one people know. */
const char *hp_exported_name(const hp_image *image, uintptr_t offset)
{
    const char *best = NULL;
    for (size_t i = hp_image_symbol_count(image); i-- > 0;) {
        const Elf64_Sym *symbol = &image->symbols[i];
        const char *name = image->strings + symbol->st_name;
        if (offset - symbol->st_value < symbol->st_size && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            (best == NULL || strspn(name, "_") < strspn(best, "_")))
            best = name;
    }
    return best;
}
