#include "os/kernel_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"

bool hp_kernel_file_is_at(const hp_kernel_file *file, int fd)
{
    struct stat status;
    return file->is_open && fstatat(fd, "", &status, AT_EMPTY_PATH) == 0 && status.st_dev == file->device &&
           status.st_ino == file->inode;
}

bool hp_kernel_file_open(hp_kernel_file *file, const char *folder, const char *name)
{
    static char path[PATH_MAX];
    struct stat status;
    if (hp_kernel_file_is_at(file, file->fd))
        return true;
    file->is_open = false;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path || stat(path, &status) < 0)
        return false;
    file->fd = hp_open_aside(AT_FDCWD, path, O_RDONLY);
    file->device = status.st_dev;
    file->inode = status.st_ino;
    return file->is_open = file->fd >= 0;
}

const char *hp_kernel_file_read(hp_kernel_file *file, const char *folder, const char *name)
{
    static char text[8192];
    if (!hp_kernel_file_open(file, folder, name))
        return NULL;
    ssize_t length = pread(file->fd, text, sizeof text - 1, 0);
    if (length <= 0)
        return NULL;
    text[length] = '\0';
    return text;
}

void hp_kernel_file_close(hp_kernel_file *file)
{
    if (!file->is_open) /* in a forked child, a store would copy the page */
        return;
    if (hp_kernel_file_is_at(file, file->fd))
        close(file->fd);
    file->is_open = false;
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
