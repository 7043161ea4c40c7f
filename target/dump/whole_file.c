#include "target/dump/whole_file.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <string.h>

const char *whole_file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

bool whole_file_read_from(struct target *target, int fd, const char *name, struct buffer *bytes)
{
    char part[1 << 16];
    for (ssize_t size; (size = read(fd, part, sizeof part)) != 0;) {
        if (size < 0)
            return target_fail(target, "cannot read %s: %s", name, strerror(errno));
        buffer_add(bytes, part, (size_t)size);
        if (bytes->failed || bytes->size > WHOLE_FILE_LIMIT)
            return target_fail(target, "cannot read %s: %s", name,
                               bytes->failed ? "out of memory" : "it is larger than 1 GiB");
    }
    return true;
}

bool whole_file_read(struct target *target, const char *path, struct buffer *bytes)
{
    AUTO_CLOSE int fd =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd >= 0 ? whole_file_read_from(target, fd, whole_file_name(path), bytes)
                   : target_fail(target, "cannot read %s: %s", path, strerror(errno));
}
