#include "interpose/names.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/pages.h"
#include "interpose/libraries.h"

#define MAX_NAME 256
#define TEXT_BYTES (1024 * 1024)
#define TEXT_BUCKETS 1024
#define UNKNOWN "(unknown)"

/* Reading symbols from files may take this long at once, and a hundredth of the time after that. */
#define READING_ALLOWANCE_NS (100 * HP_MILLISECOND)

typedef struct text {
    const struct text *next;
    char letters[];
} text;

static struct {
    const text *buckets[TEXT_BUCKETS];
    Elf64_Sym batch[1024]; /* not on the stack, which may be a small one */
    size_t used;
    _Alignas(text) char bytes[TEXT_BYTES];
} *store; /* owned, and never freed */

static const char *keep(const char *letters)
{
    size_t hash = 0, length = 0;
    for (; letters[length]; length++)
        hash = hash * 33 + (uint8_t)letters[length];
    const text **bucket = &store->buckets[hash % TEXT_BUCKETS];
    for (const text *kept = *bucket; kept; kept = kept->next)
        if (strcmp(kept->letters, letters) == 0)
            return kept->letters;
    size_t size = (sizeof(text) + length + 8) & ~(size_t)7;
    if (size > TEXT_BYTES - store->used)
        return UNKNOWN;
    text *added = (text *)(store->bytes + store->used);
    store->used += size;
    added->next = *bucket;
    *bucket = added;
    return memcpy(added->letters, letters, length + 1);
}

/* Of several names for one function, the one with the fewest leading underscores is the one people know. */
static const char *exported_name(const hp_image *image, uintptr_t offset)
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

static bool read_at(int fd, void *into, size_t size, uint64_t offset)
{
    return pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool find_in_table(int fd, const Elf64_Shdr *table, uintptr_t offset, Elf64_Sym *found)
{
    for (size_t done = 0, size; done < table->sh_size; done += size) {
        size = table->sh_size - done < sizeof store->batch ? table->sh_size - done : sizeof store->batch;
        if (!read_at(fd, store->batch, size, table->sh_offset + done))
            return false;
        for (const Elf64_Sym *symbol = store->batch; symbol < store->batch + size / sizeof *symbol; symbol++) {
            if (offset - symbol->st_value < symbol->st_size && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
                *found = *symbol;
                return true;
            }
        }
    }
    return false;
}

static bool read_name(int fd, const hp_image *image, uintptr_t offset, char name[MAX_NAME])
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
        memset(name, 0, MAX_NAME);
        return find_in_table(fd, &section, offset, &symbol) &&
               read_at(fd, &strings, sizeof strings, header.e_shoff + section.sh_link * sizeof strings) &&
               pread(fd, name, MAX_NAME - 1, (off_t)(strings.sh_offset + symbol.st_name)) > 0;
    }
    return false;
}

/* Functions that are not exported are listed only in the file, if that was not stripped. */
static bool private_name(const hp_image *image, uintptr_t offset, char name[MAX_NAME])
{
    static uint64_t paid_until;
    uint64_t now = hp_monotonic_ns(), before = hp_read_clock(CLOCK_THREAD_CPUTIME_ID);
    if (paid_until > now + 100 * READING_ALLOWANCE_NS)
        return false;
    int fd = open(hp_library_path(image->path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool found = read_name(fd, image, offset, name);
    close(fd);
    paid_until = (paid_until > now ? paid_until : now) + 100 * (hp_read_clock(CLOCK_THREAD_CPUTIME_ID) - before);
    return found;
}

static const char *in_hex(uintptr_t value, char name[MAX_NAME])
{
    char *next = name + MAX_NAME;
    *--next = '\0';
    do
        *--next = "0123456789abcdef"[value % 16];
    while (value /= 16);
    return memcpy(next - 2, "0x", 2);
}

void hp_name_frame(hp_native_frame *frame)
{
    frame->function = frame->library = UNKNOWN;
    uintptr_t call = (uintptr_t)frame->pc - 1; /* a call may be its function's last instruction */
    hp_image image;
    if ((store == NULL && (store = hp_pages_map(sizeof *store)) == NULL) || !hp_library_at(call, &image))
        return;
    char buffer[MAX_NAME];
    const char *name = exported_name(&image, call - image.bias);
    if (name == NULL)
        name = private_name(&image, call - image.bias, buffer) ? buffer : in_hex(call - image.bias, buffer);
    frame->function = keep(name);
    frame->library = keep(hp_library_path(image.path));
}
