#include "os/elf_slots.h"

#include <stdatomic.h>
#include <sys/auxv.h>

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, VARIABLE = R_X86_64_64 };
#elif defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, VARIABLE = R_AARCH64_ABS64 };
#else
enum { CALL_SLOT = -1, ADDRESS_SLOT = -2, VARIABLE = -3 }; /* no slot is found */
#endif

static bool is_in_writable_segment(const struct dl_phdr_info *library, uintptr_t offset)
{
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
            return segment->p_flags & PF_W;
    }
    return false;
}

void hp_each_slot(const struct dl_phdr_info *library, const hp_image *image, bool (*is_wanted)(const char *name),
                  void (*visit)(const hp_slot *slot, void *context), void *context)
{
    hp_range range = hp_library_range(library);
    for (int table = 0; table < 2; table++) {
        for (size_t i = 0; i < image->relocations[table].count; i++) {
            const Elf64_Rela *row = &image->relocations[table].rows[i];
            int type = (int)ELF64_R_TYPE(row->r_info);
            if (type != CALL_SLOT && type != ADDRESS_SLOT && type != VARIABLE)
                continue;
            const Elf64_Sym *symbol = &image->symbols[ELF64_R_SYM(row->r_info)];
            const char *name = image->strings + symbol->st_name;
            if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT || !is_wanted(name) || row->r_offset % sizeof(void *) ||
                !is_in_writable_segment(library, row->r_offset))
                continue;
            _Atomic(void *) *address = (void *)(image->bias + row->r_offset);
            /* Until its first call, a lazily bound slot leads to a stub in the library itself. */
            uintptr_t target = (uintptr_t)*address;
            bool is_own_definition = symbol->st_shndx != SHN_UNDEF && target == image->bias + symbol->st_value;
            bool is_unbound = type == CALL_SLOT && hp_range_has(range, target) && !is_own_definition;
            visit(&(hp_slot){name, address, is_unbound}, context);
        }
    }
}

hp_range hp_read_only_pages(const struct dl_phdr_info *library)
{
    uintptr_t page_mask = ~(getauxval(AT_PAGESZ) - 1);
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO)
            return (hp_range){start & page_mask, (start + segment->p_memsz) & page_mask};
    }
    return (hp_range){0};
}
