#include "disk/own_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/sizes.h"
#include "os/kernel_file.h"
#include "os/process.h"

#define DIGITS "0123456789"

/* Moves past `least` or more of the `allowed` characters and then `ending`, if they are there. */
static bool skip(const char **text, const char *allowed, size_t least, const char *ending)
{
    size_t length = strspn(*text, allowed);
    if (length < least || strncmp(*text + length, ending, strlen(ending)) != 0)
        return false;
    *text += length + strlen(ending);
    return true;
}

/* Likewise for a number and a dot. */
static bool read_number(const char **text, uint64_t *number)
{
    const char *digits = *text;
    *number = hp_next_number(&digits);
    return skip(text, DIGITS, 1, ".");
}

static bool has_reason(const char *text, const char *reason)
{
    size_t length = strlen(reason);
    return strncmp(text, reason, length) == 0 && (text[length] == '.' || text[length] == '-');
}

/* "<run>.<pid>.<reason>[-N].hpdump" or "<run>.<pid>.hprec" */
static bool parse_name(const char *name, hp_own_file *file)
{
    if (strspn(name, DIGITS) != 8 || !skip(&name, DIGITS, 8, "-") || strspn(name, DIGITS) != 6 ||
        !skip(&name, DIGITS, 6, "-") || !skip(&name, DIGITS "abcdef", 4, ".") || !read_number(&name, &file->pid))
        return false;
    file->number = 1;
    file->is_out_of_memory_dump = has_reason(name, "near_limit") || has_reason(name, "memory_error");
    if ((file->is_recorder = strcmp(name, "hprec") == 0))
        return true;
    const char *word = DIGITS "abcdefghijklmnopqrstuvwxyz_";
    return (skip(&name, word, 1, ".") || (skip(&name, word, 1, "-") && read_number(&name, &file->number))) &&
           strcmp(name, "hpdump") == 0;
}

void hp_list_own_files(hp_file_listing *files, int folder)
{
    struct stat status;
    files->user = geteuid();
    files->can_delete_all = files->user == 0 || fstat(folder, &status) < 0 || !(status.st_mode & S_ISVTX) ||
                            status.st_uid == files->user;
    hp_read_folder(&files->reader, folder);
}

bool hp_next_own_file(hp_file_listing *files)
{
    hp_own_file *file = &files->file;
    for (const char *name; (name = hp_next_name(&files->reader)) != NULL;) {
        struct stat status;
        if (strlen(name) < sizeof file->name && parse_name(name, file) &&
            fstatat(files->reader.folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode)) {
            strcpy(file->name, name);
            file->size = (uint64_t)status.st_size;
            file->modified_ns = (uint64_t)status.st_mtim.tv_sec * HP_SECOND + (uint64_t)status.st_mtim.tv_nsec;
            file->user = status.st_uid;
            if (files->can_delete_all || file->user == files->user || hp_file_is_in_use(files->reader.folder, file))
                return true;
        }
    }
    return false;
}

bool hp_file_is_older(const hp_own_file *a, const hp_own_file *b)
{
    if (a->modified_ns != b->modified_ns)
        return a->modified_ns < b->modified_ns;
    bool is_same_run = strncmp(a->name, b->name, strcspn(a->name, ".") + 1) == 0;
    return is_same_run && a->number != b->number ? a->number < b->number : strcmp(a->name, b->name) < 0;
}

bool hp_file_is_fresh(const hp_own_file *file)
{
    return file->modified_ns + 60 * HP_SECOND > hp_unix_ns();
}

bool hp_dump_is_whole(int folder, const hp_own_file *file)
{
    static const char end_record[] = "\x93\xa3" "end\xc6";
    char tail[256];
    int fd = hp_open_aside(folder, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;
    ssize_t size = pread(fd, tail, sizeof tail, (off_t)hp_excess(file->size, sizeof tail));
    close(fd);
    return size > 0 && memmem(tail, (size_t)size, end_record, strlen(end_record)) != NULL;
}

/* For a file whose lock can't be asked, such as another user's. Its pid may be another process's by now. */
static bool seems_in_use(const hp_own_file *file)
{
    uint64_t age_ns;
    if (!hp_process_age(file->pid, &age_ns))
        return false;
    bool is_of_this_process = file->modified_ns + age_ns + HP_SECOND >= hp_unix_ns();
    return is_of_this_process && (file->is_recorder || hp_file_is_fresh(file));
}

/* Writers hold an exclusive flock, which the kernel drops at their death. Unlike a pid, that means the same in
 * every container that shares the folder; the pid serves only where the lock can't be asked. */
bool hp_file_is_in_use(int folder, const hp_own_file *file)
{
    int fd = hp_open_aside(folder, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    int error = fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    if (error == 0 || error == ENOENT)
        return false;
    /* For want of a descriptor or of memory, which passes, a file is taken to be in use. */
    bool is_shortage = error == EMFILE || error == ENFILE || error == ENOMEM;
    return error == EWOULDBLOCK || is_shortage || seems_in_use(file);
}
