#include "os/high_water.h"

#include <errno.h>
#include <sys/resource.h>

#include "os/self_files.h"

/* A long list of groups may come before the line, so the file is read in pieces. */
static uint64_t kib_in_status(void)
{
    static const char label[] = "\nVmHWM:";
    static char text[1024];
    uint64_t kib = 0;
    size_t matched = 0;
    for (ssize_t at = 0, size; (size = hp_self_file_read_at(HP_SELF_STATUS, text, sizeof text, at)) > 0; at += size)
        for (const char *next = text; next < text + size; next++) {
            if (label[matched] != 0)
                matched = *next == label[matched] ? matched + 1 : *next == '\n';
            else if ('0' <= *next && *next <= '9')
                kib = 10 * kib + (uint64_t)(*next - '0');
            else if (*next == '\n')
                return kib;
        }
    return kib;
}

/* getrusage is far cheaper, but its figure survives an exec: it is this program's only once it has risen. */
uint64_t hp_read_high_water(void)
{
    static long first_kib = -1;
    int saved_errno = errno;
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    if (first_kib < 0)
        first_kib = usage.ru_maxrss;
    uint64_t kib = usage.ru_maxrss > first_kib ? (uint64_t)usage.ru_maxrss : kib_in_status();
    errno = saved_errno;
    return kib * 1024;
}
