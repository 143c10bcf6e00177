#include "guard/gauge.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

static bool is_still_ours(const hp_gauge *gauge)
{
    struct stat status;
    return gauge->is_open && fstat(gauge->fd, &status) == 0 && status.st_dev == gauge->device &&
           status.st_ino == gauge->inode;
}

static bool reopen(hp_gauge *gauge, const char *folder, const char *name)
{
    static char path[PATH_MAX];
    struct stat status;
    gauge->is_open = false;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path || stat(path, &status) < 0)
        return false;
    hp_gauge low = {true, open(path, O_RDONLY | O_CLOEXEC), status.st_dev, status.st_ino};
    if (low.fd < 0)
        return false;
    *gauge = low;
    int high = fcntl(low.fd, F_DUPFD_CLOEXEC, HP_LOWEST_DESCRIPTOR);
    if (high >= 0) {
        gauge->fd = high;
        hp_gauge_close(&low);
    }
    return true;
}

const char *hp_gauge_read(hp_gauge *gauge, const char *folder, const char *name)
{
    static char text[8192];
    if (!is_still_ours(gauge) && !reopen(gauge, folder, name))
        return NULL;
    ssize_t length = pread(gauge->fd, text, sizeof text - 1, 0);
    if (length <= 0)
        return NULL;
    text[length] = '\0';
    return text;
}

void hp_gauge_close(hp_gauge *gauge)
{
    if (is_still_ours(gauge))
        close(gauge->fd);
    gauge->is_open = false;
}

uint64_t hp_next_number(const char **text)
{
    const char *at = *text + strspn(*text, " \t");
    uint64_t number = 0;
    for (; *at >= '0' && *at <= '9'; at++)
        number = number * 10 + (uint64_t)(*at - '0');
    *text = at;
    return number;
}

uint64_t hp_labelled_number(const char *text, const char *label)
{
    for (const char *at = text; (at = strstr(at, label)) != NULL; at++) {
        if (at == text || at[-1] == '\n') {
            at += strlen(label);
            return hp_next_number(&at);
        }
    }
    return 0;
}
