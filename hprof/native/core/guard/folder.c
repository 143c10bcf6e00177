#include "guard/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "guard/meter.h"

#define DIGITS "0123456789"

typedef struct {
    char name[NAME_MAX + 1];
    uint64_t size, modified_ns;
} own_file;

/* One listing at a time: they share a buffer. */
typedef struct {
    int folder;
    long length, offset;
    own_file file;
} listing;

/* Moves past `least` or more of the `allowed` characters and then `ending`, if they are there. */
static bool skip(const char **text, const char *allowed, size_t least, const char *ending)
{
    size_t length = strspn(*text, allowed);
    if (length < least || strncmp(*text + length, ending, strlen(ending)) != 0)
        return false;
    *text += length + strlen(ending);
    return true;
}

static bool is_own_name(const char *name)
{
    if (strspn(name, DIGITS) != 8 || !skip(&name, DIGITS, 8, "-") || strspn(name, DIGITS) != 6 ||
        !skip(&name, DIGITS, 6, "-") || !skip(&name, DIGITS "abcdef", 4, ".") || !skip(&name, DIGITS, 1, "."))
        return false;
    if (strcmp(name, "hprec") == 0)
        return true;
    const char *word = DIGITS "abcdefghijklmnopqrstuvwxyz_";
    bool has_reason = skip(&name, word, 1, ".") || (skip(&name, word, 1, "-") && skip(&name, DIGITS, 1, "."));
    return has_reason && strcmp(name, "hpdump") == 0;
}

static listing list(int folder)
{
    lseek(folder, 0, SEEK_SET);
    return (listing){.folder = folder};
}

/* Not readdir, which calls malloc. */
static bool next_own_file(listing *files)
{
    static _Alignas(struct dirent64) char entries[4096];
    for (;;) {
        if (files->offset >= files->length) {
            files->offset = 0;
            if ((files->length = syscall(SYS_getdents64, files->folder, entries, sizeof entries)) <= 0)
                return false;
        }
        const struct dirent64 *entry = (const struct dirent64 *)(entries + files->offset);
        files->offset += entry->d_reclen;
        struct stat status;
        if (is_own_name(entry->d_name) && fstatat(files->folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode)) {
            strcpy(files->file.name, entry->d_name);
            files->file.size = (uint64_t)status.st_size;
            files->file.modified_ns = (uint64_t)status.st_mtim.tv_sec * HP_SECOND + (uint64_t)status.st_mtim.tv_nsec;
            return true;
        }
    }
}

/* A file that can't be tested is taken to be in use. */
static bool is_in_use(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return errno != ENOENT;
    bool is_free = flock(fd, LOCK_SH | LOCK_NB) == 0;
    close(fd);
    return !is_free;
}

int hp_folder_open(const char *path)
{
    static char partial[PATH_MAX];
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 || errno != ENOENT)
        return folder;
    snprintf(partial, sizeof partial, "%s", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        mkdir(partial, 0777);
    }
    if (mkdir(path, 0777) < 0 && errno != EEXIST)
        return -1;
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Where the file system has no locks, it is always everyone's turn. */
bool hp_folder_try_turn(int folder)
{
    return flock(folder, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void hp_folder_close(int folder)
{
    if (folder < 0)
        return;
    flock(folder, LOCK_UN); /* a child forked meanwhile would keep the lock */
    close(folder);
}

bool hp_folder_has_other_dump(int folder, const char *own_prefix, uint64_t since_ns)
{
    for (listing files = list(folder); next_own_file(&files);)
        if (files.file.modified_ns >= since_ns && strstr(files.file.name, ".near_limit") != NULL &&
            strncmp(files.file.name, own_prefix, strlen(own_prefix)) != 0)
            return true;
    return false;
}

uint64_t hp_folder_room(int folder, uint64_t budget, uint64_t spare_memory)
{
    uint64_t room = budget;
    for (listing files = list(folder); next_own_file(&files);)
        if (is_in_use(folder, files.file.name))
            room = hp_excess(room, files.file.size);
    struct statfs disk;
    if (fstatfs(folder, &disk) < 0)
        return room;
    if (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC)
        room = MIN(room, spare_memory);
    if (disk.f_blocks == 0) /* it does not tell its size */
        return room;
    uint64_t available = (uint64_t)disk.f_bavail * (uint64_t)disk.f_bsize;
    return MIN(room, available - MIN(available / 4, 64 * HP_MIB));
}

static bool is_older(const own_file *a, const own_file *b)
{
    return a->modified_ns != b->modified_ns ? a->modified_ns < b->modified_ns : strcmp(a->name, b->name) < 0;
}

/* With no memory to sort in, each pass over the folder picks the next few oldest. */
void hp_folder_enforce_budget(int folder, uint64_t budget)
{
    enum { BATCH = 32 };
    static own_file oldest[BATCH + 1], tried;
    tried = (own_file){0};
    for (int count = BATCH; count == BATCH; tried = oldest[BATCH - 1]) {
        uint64_t total = 0;
        count = 0;
        for (listing files = list(folder); next_own_file(&files);) {
            total += files.file.size;
            if (!is_older(&tried, &files.file))
                continue;
            int place = count;
            for (; place > 0 && is_older(&files.file, &oldest[place - 1]); place--)
                oldest[place] = oldest[place - 1];
            oldest[place] = files.file;
            count += count < BATCH;
        }
        for (int i = 0; i < count && total > budget; i++)
            if (!is_in_use(folder, oldest[i].name) && (unlinkat(folder, oldest[i].name, 0) == 0 || errno == ENOENT))
                total -= oldest[i].size;
        if (total <= budget)
            return;
    }
}
