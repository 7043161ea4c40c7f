/* Preloaded into the server: each thread's status gains CLAIMED_FEATURES, which few machines can really turn on. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int open64(const char *file, int oflag, ...)
{
    char text[8192];
    int fd = (int)syscall(SYS_openat, AT_FDCWD, file, oflag, 0600);
    if (fd < 0 || strncmp(file, "/proc/", 6) != 0 || !strstr(file, "/status"))
        return fd;
    ssize_t size = read(fd, text, sizeof text);
    close(fd);
    fd = memfd_create("status", MFD_CLOEXEC);
    char *own = memmem(text, size > 0 ? (size_t)size : 0, "x86_Thread_features", 19);
    dprintf(fd, "%.*sx86_Thread_features:\t%s \n",
            (int)(own        ? own - text
                  : size > 0 ? size
                             : 0),
            text, getenv("CLAIMED_FEATURES"));
    lseek(fd, 0, SEEK_SET);
    return fd;
}
