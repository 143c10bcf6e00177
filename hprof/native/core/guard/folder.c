#include "guard/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "disk/own_files.h"

int hp_folder_open(const char *path)
{
    static char partial[PATH_MAX];
    int folder = hp_open_aside(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    if (folder >= 0 || errno != ENOENT)
        return folder;
    snprintf(partial, sizeof partial, "%s", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        mkdir(partial, 0777);
    }
    if (mkdir(path, 0777) < 0 && errno != EEXIST)
        return -1;
    return hp_open_aside(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
}

/* Where the file system has no locks, everyone gets it. */
bool hp_folder_try_lock(int folder)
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
    static hp_file_listing files; /* off the stack, which may be the program's and nearly full */
    for (hp_list_own_files(&files, folder); hp_next_own_file(&files);)
        if (files.file.modified_ns >= since_ns && strstr(files.file.name, ".near_limit") != NULL &&
            strncmp(files.file.name, own_prefix, strlen(own_prefix)) != 0)
            return true;
    return false;
}
