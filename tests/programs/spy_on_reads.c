/* Preloaded: for each read of a file outside /proc, prints whether the process SPY_ON is held in a ptrace stop. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static void report(int fd)
{
    struct stat file;
    struct statfs system;
    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || fstatfs(fd, &system) != 0 ||
        system.f_type == PROC_SUPER_MAGIC)
        return;
    char path[64], text[256] = "";
    snprintf(path, sizeof path, "/proc/%s/stat", getenv("SPY_ON"));
    int state = open(path, O_RDONLY);
    syscall(SYS_read, state, text, sizeof text - 1);
    close(state);
    dprintf(STDERR_FILENO, "%s: %d\n", strstr(text, ") t ") ? "held" : "free", fd);
}

ssize_t read(int fd, void *buf, size_t nbytes)
{
    report(fd);
    return syscall(SYS_read, fd, buf, nbytes);
}

ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    report(fd);
    return syscall(SYS_pread64, fd, buf, nbytes, offset);
}
