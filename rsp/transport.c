#include "rsp/transport.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <termios.h>

enum {
    BACKLOG = 64,
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* The socket addresses that one `rsp_address` stands for. */
struct endpoints {
    union socket_address addresses[RSP_LISTENER_LIMIT];
    socklen_t sizes[RSP_LISTENER_LIMIT];
    size_t count;
};

static bool fail(struct buffer *error, const char *action, const struct rsp_address *address, const char *cause)
{
    buffer_printf(error, "cannot %s ", action);
    text_escape_terminal(error, address->text);
    buffer_printf(error, ": %s", cause);
    return false;
}

static bool skip_prefix(const char **text, const char *prefix)
{
    bool found = strncasecmp(*text, prefix, strlen(prefix)) == 0;
    if (found)
        *text += strlen(prefix);
    return found;
}

static bool parse_tcp(const char *text, struct rsp_address *address, struct buffer *error)
{
    if (skip_prefix(&text, "tcp4:"))
        address->family = AF_INET;
    else if (skip_prefix(&text, "tcp6:"))
        address->family = AF_INET6;
    else
        skip_prefix(&text, "tcp:");
    skip_prefix(&text, "//");
    const char *colon = strrchr(text, ':');
    size_t length = colon ? (size_t)(colon - text) : 0;
    uint64_t port;
    if (!text_parse_number(colon ? colon + 1 : text, 10, &port) || port > UINT16_MAX)
        return fail(error, "use", address, "expected HOST:PORT with a port up to 65535, unix:PATH or a device");
    if (length >= 2 && text[0] == '[' && text[length - 1] == ']') {
        text++;
        length -= 2;
    }
    if (length >= sizeof address->host)
        return fail(error, "use", address, "the host's name is too long");
    if (length != 1 || text[0] != '*')
        memcpy(address->host, text, length);
    address->port = (uint16_t)port;
    return true;
}

bool rsp_address_parse(const char *text, struct rsp_address *address, struct buffer *error)
{
    *address = (struct rsp_address){.text = text, .path = text, .family = AF_UNSPEC};
    if (strcmp(text, "-") == 0 || strcasecmp(text, "stdio") == 0)
        address->transport = RSP_STDIO;
    else if (skip_prefix(&address->path, "unix://") || skip_prefix(&address->path, "unix:"))
        address->transport = RSP_UNIX;
    else if (text[0] == '/' || text[0] == '.')
        address->transport = RSP_SERIAL;
    else
        return parse_tcp(text, address, error);
    return true;
}

static void add_endpoint(struct endpoints *endpoints, const void *address, socklen_t size)
{
    for (size_t i = 0; i < endpoints->count; i++)
        if (endpoints->sizes[i] == size && memcmp(&endpoints->addresses[i], address, size) == 0)
            return;
    if (endpoints->count < RSP_LISTENER_LIMIT && size <= sizeof(union socket_address)) {
        memcpy(&endpoints->addresses[endpoints->count], address, size);
        endpoints->sizes[endpoints->count++] = size;
    }
}

static const char *resolve_unix(const char *path, struct endpoints *endpoints)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof local.sun_path)
        return "a socket's path must have 1 to 107 bytes";
    memcpy(local.sun_path, path, length + 1);
    if (path[0] == '@')
        local.sun_path[0] = 0;
    add_endpoint(endpoints, &local, (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
    return NULL;
}

/* Returns why it could not, or NULL. "localhost" means loopback even on a board with no hosts file. */
static const char *resolve(const struct rsp_address *address, bool listening, struct endpoints *endpoints)
{
    *endpoints = (struct endpoints){0};
    if (address->transport == RSP_UNIX)
        return resolve_unix(address->path, endpoints);
    bool loopback = strcasecmp(address->host, "localhost") == 0;
    const char *host = address->host[0] && !loopback ? address->host : NULL;
    struct addrinfo *found, hints = {.ai_family = address->family, .ai_socktype = SOCK_STREAM};
    hints.ai_flags = AI_NUMERICSERV | (listening && !loopback ? AI_PASSIVE : 0);
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    int status = getaddrinfo(host, port, &hints, &found);
    /* Scripts written for gdbserver look for these first words. */
    if (status == EAI_NONAME || status == EAI_AGAIN)
        return status == EAI_NONAME ? "cannot resolve name: no such host" : "cannot resolve name: no answer from DNS";
    if (status != 0)
        return status == EAI_SYSTEM ? strerror(errno) : gai_strerror(status);
    for (const struct addrinfo *each = found; each; each = each->ai_next)
        add_endpoint(endpoints, each->ai_addr, each->ai_addrlen);
    freeaddrinfo(found);
    return NULL;
}

static void turn_on(int fd, int level, int option)
{
    setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

/* Harmless on what is not TCP. */
static void tune_socket(int fd)
{
    turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
    turn_on(fd, SOL_SOCKET, SO_KEEPALIVE);
}

/* A socket file that nobody listens on was left by a server that was killed. */
static void remove_stale_socket(const union socket_address *address, socklen_t size)
{
    struct stat status;
    if (lstat(address->local.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe >= 0 && connect(probe, &address->any, size) != 0 && errno == ECONNREFUSED)
        unlink(address->local.sun_path);
}

static bool listen_at(union socket_address *address, socklen_t size, struct rsp_listener *listener)
{
    int family = address->any.sa_family;
    AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return false;
    in_port_t *port = family == AF_INET6 ? &address->v6.sin6_port : &address->v4.sin_port;
    if (family == AF_UNIX) {
        remove_stale_socket(address, size);
        /* Linux gives the file the socket's own mode, so it is never open to others. */
        if (fchmod(fd, S_IRUSR | S_IWUSR) != 0)
            return false;
    } else {
        *port = htons(listener->port);
        turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
    }
    if (family == AF_INET6)
        turn_on(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    if (bind(fd, &address->any, size) != 0 || listen(fd, BACKLOG) != 0 || getsockname(fd, &address->any, &size) != 0)
        return false;
    if (family != AF_UNIX)
        listener->port = ntohs(*port);
    listener->fds[listener->count++] = TAKE(fd, -1);
    return true;
}

/* Returns an errno value, or 0. A family that this machine lacks is passed over. */
static int listen_at_all(struct endpoints endpoints, uint16_t port, struct rsp_listener *listener)
{
    int cause = EADDRNOTAVAIL;
    *listener = (struct rsp_listener){.port = port};
    for (size_t i = 0; i < endpoints.count; i++) {
        if (listen_at(&endpoints.addresses[i], endpoints.sizes[i], listener))
            continue;
        cause = errno;
        if (cause != EAFNOSUPPORT && cause != EADDRNOTAVAIL) {
            rsp_listener_close(listener);
            break;
        }
    }
    return listener->count ? 0 : cause;
}

bool rsp_listen(const struct rsp_address *address, struct rsp_listener *listener, struct buffer *error)
{
    struct endpoints endpoints;
    const char *unresolved = resolve(address, true, &endpoints);
    if (unresolved)
        return fail(error, "listen on", address, unresolved);
    /* A port that was picked for one family may be taken in the other. */
    int cause, tries = address->transport == RSP_TCP && address->port == 0 ? 16 : 1;
    do
        cause = listen_at_all(endpoints, address->port, listener);
    while (cause == EADDRINUSE && --tries);
    if (cause)
        return fail(error, "listen on", address, strerror(cause));
    if (address->transport == RSP_UNIX && address->path[0] != '@')
        listener->unix_path = address->path;
    return true;
}

void rsp_listener_close(struct rsp_listener *listener)
{
    while (listener->count)
        close(listener->fds[--listener->count]);
    if (listener->unix_path)
        unlink(TAKE(listener->unix_path, NULL));
}

int rsp_accept(int listener_fd)
{
    int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0)
        tune_socket(fd);
    return fd;
}

#define SPEED(baud)   \
    {                 \
        baud, B##baud \
    }

static bool set_speed(struct termios *settings, unsigned baud)
{
    static const struct {
        unsigned baud;
        speed_t code;
    } speeds[] = {
        SPEED(300),     SPEED(1200),    SPEED(2400),    SPEED(4800),    SPEED(9600),    SPEED(19200),
        SPEED(38400),   SPEED(57600),   SPEED(115200),  SPEED(230400),  SPEED(460800),  SPEED(500000),
        SPEED(576000),  SPEED(921600),  SPEED(1000000), SPEED(1152000), SPEED(1500000), SPEED(2000000),
        SPEED(2500000), SPEED(3000000), SPEED(3500000), SPEED(4000000),
    };
    for (size_t i = 0; i < COUNT_OF(speeds); i++)
        if (speeds[i].baud == baud)
            return cfsetspeed(settings, speeds[i].code) == 0;
    return false;
}

/* Opened without blocking, so that a line with no carrier opens at all. Returns why it could not, or NULL. */
static const char *make_raw(int fd, unsigned baud)
{
    struct termios settings;
    if (fd < 0)
        return strerror(errno);
    if (tcgetattr(fd, &settings) != 0)
        return "it is not a serial line";
    cfmakeraw(&settings);
    settings.c_iflag &= ~(tcflag_t)IXOFF;
    settings.c_cflag |= CLOCAL | CREAD;
    if (baud && !set_speed(&settings, baud))
        return "that is not a standard baud rate";
    return tcsetattr(fd, TCSANOW, &settings) == 0 && fcntl(fd, F_SETFL, 0) == 0 ? NULL : strerror(errno);
}

/* On Linux the send timeout bounds `connect` too. */
static int connect_to(const union socket_address *address, socklen_t size, int timeout_ms)
{
    AUTO_CLOSE int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval timeout = {.tv_sec = MAX(timeout_ms, 0) / 1000, .tv_usec = MAX(timeout_ms, 0) % 1000 * 1000};
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (connect(fd, &address->any, size) != 0) {
        if (errno == EINPROGRESS)
            errno = ETIMEDOUT;
        return -1;
    }
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0}, sizeof timeout);
    tune_socket(fd);
    return TAKE(fd, -1);
}

static int open_serial(const struct rsp_address *address, struct buffer *error)
{
    AUTO_CLOSE int fd = open(address->path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    const char *cause = make_raw(fd, address->baud);
    if (!cause)
        return TAKE(fd, -1);
    fail(error, "open", address, cause);
    return -1;
}

int rsp_connect(const struct rsp_address *address, int timeout_ms, struct buffer *error)
{
    if (address->transport == RSP_SERIAL)
        return open_serial(address, error);
    struct endpoints endpoints = {0};
    const char *cause =
        address->transport == RSP_STDIO ? "it is not a socket or a device" : resolve(address, false, &endpoints);
    for (size_t i = 0; i < endpoints.count; i++) {
        int fd = connect_to(&endpoints.addresses[i], endpoints.sizes[i], timeout_ms);
        if (fd >= 0)
            return fd;
        if (!cause || (errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL))
            cause = strerror(errno);
    }
    fail(error, "connect to", address, cause ? cause : "it has no address");
    return -1;
}
