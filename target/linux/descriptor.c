#include "target/linux/descriptor.h"

#include "base/cleanup.h"
#include "target/linux/proc.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>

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

/* A socket takes the traffic class of whoever receives it. */
static bool has_our_traffic_class(pid_t tid)
{
    AUTO_BUFFER struct buffer theirs = {0};
    AUTO_BUFFER struct buffer ours = {0};
    if (!proc_read(tid, "cgroup", &theirs) || !proc_read(getpid(), "cgroup", &ours))
        return errno == ENOENT;
    for (const char *line = buffer_string(&theirs); (line = strstr(line, "net_")); line++)
        if (!memmem(buffer_string(&ours), ours.size, line, strcspn(line, "\n") + 1))
            return false;
    return true;
}

int descriptor_copy(pid_t tid, int fd)
{
#ifdef SYS_pidfd_getfd
    struct proc_status status;
    AUTO_CLOSE int process = has_our_traffic_class(tid) && proc_read_status(tid, &status)
                                 ? (int)syscall(SYS_pidfd_open, status.process, 0)
                                 : -1;
    return process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
#else
    (void)has_our_traffic_class, (void)tid, (void)fd;
    errno = ENOSYS;
    return -1;
#endif
}

union socket_address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    struct sockaddr_un local;
    char room[sizeof(struct sockaddr_un) + 1];
};

static void add_address(struct buffer *name, const char *before, const union socket_address *address)
{
    char host[INET6_ADDRSTRLEN];
    const char *path = address->local.sun_path;
    if (address->any.sa_family == AF_INET && inet_ntop(AF_INET, &address->four.sin_addr, host, sizeof host))
        buffer_printf(name, "%s%s:%u", before, host, ntohs(address->four.sin_port));
    else if (address->any.sa_family == AF_INET6 && inet_ntop(AF_INET6, &address->six.sin6_addr, host, sizeof host))
        buffer_printf(name, "%s[%s]:%u", before, host, ntohs(address->six.sin6_port));
    else if (address->any.sa_family == AF_UNIX && (path[0] || path[1]))
        buffer_printf(name, "%s%s%s", before, path[0] ? "" : "@", path + !path[0]);
}

static void add_addresses(struct buffer *name, int socket)
{
    union socket_address own = {0}, peer = {0};
    int protocol = 0;
    getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol});
    if (getsockname(socket, &own.any, &(socklen_t){sizeof own.local}) != 0)
        return;
    bool is_internet = own.any.sa_family == AF_INET || own.any.sa_family == AF_INET6;
    buffer_add_string(name, own.any.sa_family == AF_UNIX ? " unix"
                            : !is_internet               ? ""
                            : protocol == IPPROTO_TCP    ? " tcp"
                            : protocol == IPPROTO_UDP    ? " udp"
                                                         : "");
    add_address(name, " ", &own);
    if (getpeername(socket, &peer.any, &(socklen_t){sizeof peer.local}) == 0)
        add_address(name, " to ", &peer);
}

bool descriptor_name(pid_t tid, int fd, struct buffer *name)
{
    char link[PATH_SIZE];
    snprintf(link, sizeof link, "fd/%d", fd);
    size_t start = name->size;
    if (!proc_read_link(tid, link, name))
        return false;
    AUTO_CLOSE int socket =
        strncmp(name->data + start, "socket:", strlen("socket:")) == 0 ? descriptor_copy(tid, fd) : -1;
    if (socket >= 0)
        add_addresses(name, socket);
    return !name->failed;
}
