#include "os/elf_file.h"

#include <string.h>
#include <unistd.h>

static bool read_at(int fd, void *into, size_t size, uint64_t offset)
{
    return pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool find_in_table(int fd, const Elf64_Shdr *table, uintptr_t offset, hp_symbol_batch *batch, Elf64_Sym *found)
{
    for (size_t done = 0, size; done < table->sh_size; done += size) {
        size = table->sh_size - done < sizeof batch->symbols ? table->sh_size - done : sizeof batch->symbols;
        if (!read_at(fd, batch->symbols, size, table->sh_offset + done))
            return false;
        for (const Elf64_Sym *symbol = batch->symbols; symbol < batch->symbols + size / sizeof *symbol; symbol++) {
            if (offset - symbol->st_value < symbol->st_size && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
                *found = *symbol;
                return true;
            }
        }
    }
    return false;
}

bool hp_name_in_file(int fd, const hp_image *image, uintptr_t offset, hp_symbol_batch *batch, char name[HP_MAX_NAME])
{
    Elf64_Ehdr header;
    Elf64_Shdr section, strings;
    Elf64_Sym symbol;
    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    /* An upgrade may have put another file in the library's place. */
    if (image->header && memcmp(&header, image->header, sizeof header) != 0)
        return false;
    for (size_t i = header.e_shnum; i-- > 0;) {
        if (!read_at(fd, &section, sizeof section, header.e_shoff + i * sizeof section))
            return false;
        if (section.sh_type != SHT_SYMTAB)
            continue;
        memset(name, 0, HP_MAX_NAME);
        return find_in_table(fd, &section, offset, batch, &symbol) &&
               read_at(fd, &strings, sizeof strings, header.e_shoff + section.sh_link * sizeof strings) &&
               pread(fd, name, HP_MAX_NAME - 1, (off_t)(strings.sh_offset + symbol.st_name)) > 0;
    }
    return false;
}
