#include "os/readable.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sanitizers.h"

#define SMALLEST_PAGE 4096

/* Has the kernel compare the word with 0, and then wake and move no waiter. Seccomp filters allow futex. */
bool hp_is_readable(uintptr_t address)
{
    static uint32_t other_word;
    uintptr_t word = address & ~(uintptr_t)3;
    return syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &other_word, 0) >= 0 || errno == EAGAIN;
}

hp_reader hp_reader_at(const void *address)
{
    return (hp_reader){(uintptr_t)address | (SMALLEST_PAGE - 1)};
}

static bool can_read(hp_reader *reader, uintptr_t address)
{
    hp_reader moved = hp_reader_at((const void *)address);
    if (moved.page_end != reader->page_end && !hp_is_readable(address))
        return false;
    *reader = moved;
    return true;
}

/* Not by memcpy, which a sanitizer would check. */
HP_READS_ANY_MEMORY
bool hp_read_number(hp_reader *reader, uintptr_t address, size_t size, uint64_t *number)
{
    typedef uint64_t unaligned_word __attribute__((aligned(1)));
    if (!can_read(reader, address) || !can_read(reader, address + size - 1))
        return false;
    uint64_t value = size == sizeof value ? *(const unaligned_word *)address : 0;
    for (size_t i = 0; i < size % sizeof value; i++)
        value |= (uint64_t)((const uint8_t *)address)[i] << 8 * i;
    *number = value;
    return true;
}
