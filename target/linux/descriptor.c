#include "target/linux/descriptor.h"

#include "base/cleanup.h"
#include "target/linux/proc.h"

#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    PATH_SIZE = 64,
};

bool descriptor_describe(pid_t tid, int fd, struct stat *file, int *flags)
{
    static const char label[] = "\nflags:";
    char path[PATH_SIZE], name[PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    AUTO_BUFFER struct buffer text = {0};
    const char *line =
        stat(path, file) == 0 && proc_read(tid, name, &text) ? strstr(buffer_string(&text), label) : NULL;
    *flags = line ? (int)strtol(line + strlen(label), NULL, 8) : 0;
    return line;
}

int descriptor_copy(pid_t tid, int fd)
{
#ifdef SYS_pidfd_getfd
    struct proc_status status;
    AUTO_CLOSE int process = proc_read_status(tid, &status) ? (int)syscall(SYS_pidfd_open, status.process, 0) : -1;
    return process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
#else
    (void)tid, (void)fd;
    errno = ENOSYS;
    return -1;
#endif
}
