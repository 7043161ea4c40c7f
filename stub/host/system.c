#include "stub/host/system.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

/* Lines of both files start NAME:PASSWORD:ID. */
static bool account_name(const char *path, unsigned long id, struct buffer *out)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    AUTO_FREE char *line = NULL;
    bool found = false;
    for (size_t size = 0; !found && getline(&line, &size, file) > 0;) {
        size_t length = strcspn(line, ":");
        char *field = line[length] ? strchr(line + length + 1, ':') : NULL, *end;
        found = field && strtoul(field + 1, &end, 10) == id && end != field + 1;
        if (found)
            buffer_add(out, line, length);
    }
    fclose(file);
    return found;
}

bool system_user_name(uid_t user, struct buffer *out)
{
    return account_name("/etc/passwd", user, out);
}

bool system_group_name(gid_t group, struct buffer *out)
{
    return account_name("/etc/group", group, out);
}

static bool shares_our_mounts(pid_t pid)
{
    AUTO_BUFFER struct buffer ours = {0}, theirs = {0};
    /* A kernel without namespaces has no such link. */
    return !proc_read_link(getpid(), "ns/mnt", &ours) ||
           (proc_read_link(pid, "ns/mnt", &theirs) && strcmp(ours.data, theirs.data) == 0);
}

/* Before Linux 5.6, an absolute symbolic link inside a container leads back out of it. */
static int open_under(int root, const char *path, int flags, mode_t mode)
{
#ifdef SYS_openat2
    enum {
        IN_ROOT = 0x10
    };
    uint64_t how[] = {(uint64_t)flags, flags & O_CREAT ? mode : 0, IN_ROOT};
    int fd = (int)syscall(SYS_openat2, root, path, how, sizeof how);
    if (fd >= 0 || (errno != ENOSYS && errno != EPERM && errno != EXDEV))
        return fd;
#endif
    path += strspn(path, "/");
    return openat(root, *path ? path : ".", flags, mode);
}

int system_open(pid_t viewer, const char *path, int flags, mode_t mode)
{
    flags |= O_CLOEXEC | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY);
    if (viewer == 0 || shares_our_mounts(viewer))
        return open(path, flags, mode);
    AUTO_CLOSE int root = proc_open(viewer, "root", O_PATH | O_DIRECTORY);
    return root < 0 ? -1 : open_under(root, path, flags, mode);
}

bool system_find_processes(const char *name, pid_array *ids)
{
    if (!proc_list_processes(ids))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < ids->count; i++) {
        AUTO_BUFFER struct buffer path = {0};
        if (ids->items[i] != getpid() && proc_program_path(ids->items[i], &path) &&
            (strcmp(path.data, name) == 0 || strcmp(basename(path.data), name) == 0))
            ids->items[kept++] = ids->items[i];
    }
    ids->count = kept;
    return true;
}
