#include "proxy/net/socket.h"

#include "common/host.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 65535 /* the kernel lowers it to its own limit */

/* Never used for origins, so that DNS works and a new policy can be received under any load. */
#define SPARE_DESCRIPTORS 6

/* A quiet stream stays known to NATs and firewalls, and a vanished peer is noticed. */
#define KEEPALIVE_IDLE_SECONDS 60

/* SO_ORIGINAL_DST and IP6T_SO_ORIGINAL_DST, whose headers clash with the C library's. */
#define ORIGINAL_DESTINATION 80

static int open_stream(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static bool set_option(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof value) == 0;
}

bool socket_reset_on_close(int fd, bool reset)
{
    struct linger linger = {.l_onoff = reset, .l_linger = 0};
    return setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger) == 0;
}

/* An accepted socket inherits these from its listener. */
static bool tune(int fd)
{
    return socket_reset_on_close(fd, true) && set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
           set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) &&
           set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
}

bool socket_parse_endpoint(struct slice text, struct endpoint *endpoint, struct error *error)
{
    struct slice name, port;
    struct host host;
    uint64_t number;
    authority_split(text, &name, &port);
    if (slice_is_nocase(name, "localhost"))
        name = SLICE("127.0.0.1");
    if (!host_parse(name, &host, error) || !host.literal ||
        !slice_to_number(port, UINT16_MAX, &number))
        return fail(error,
                    "cannot listen on \"%.*s\"; write an address and a port, such as "
                    "127.0.0.1:3128 or [::1]:3128, or unix:PATH",
                    SLICE_ARGS(text));
    *endpoint = (struct endpoint){host.address, (uint16_t)number};
    return true;
}

int socket_listen(struct endpoint *endpoint)
{
    struct sockaddr_storage storage;
    struct sockaddr *name = (struct sockaddr *)&storage;
    socklen_t size = endpoint_to_socket(*endpoint, &storage);
    CLEANUP(descriptor_close) int fd = open_stream(storage.ss_family);
    if (fd < 0 || !tune(fd) || !set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
        (storage.ss_family == AF_INET6 && !set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1)) ||
        bind(fd, name, size) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, name, &size) != 0 || !endpoint_from_socket(name, endpoint))
        return -1;
    return descriptor_take(&fd);
}

bool socket_adopt(int fd, int family, bool is_stream)
{
    return is_stream           ? tune(fd)
           : family == AF_INET ? set_option(fd, IPPROTO_IP, IP_PKTINFO, 1)
                               : set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
}

int socket_bind_datagrams(struct endpoint endpoint)
{
    struct sockaddr_storage name;
    socklen_t size = endpoint_to_socket(endpoint, &name);
    CLEANUP(descriptor_close)
    int fd = socket(name.ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool tuned = fd >= 0 && socket_adopt(fd, name.ss_family, false) &&
                 (name.ss_family == AF_INET || set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1));
    return tuned && bind(fd, (struct sockaddr *)&name, size) == 0 ? descriptor_take(&fd) : -1;
}

bool socket_destination(int fd, struct endpoint *endpoint)
{
    struct sockaddr_storage name = {0};
    socklen_t size = sizeof name;
    if (getsockname(fd, (struct sockaddr *)&name, &size) != 0)
        return false;
    /* This fails, and changes nothing, for a connection that the kernel does not track. */
    getsockopt(fd, name.ss_family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6, ORIGINAL_DESTINATION,
               &name, &size);
    return endpoint_from_socket((struct sockaddr *)&name, endpoint);
}

size_t descriptor_limit(void)
{
    static struct rlimit limit;
    if (!limit.rlim_cur)
        getrlimit(RLIMIT_NOFILE, &limit);
    return (size_t)limit.rlim_cur;
}

int socket_connect(struct endpoint endpoint)
{
    struct sockaddr_storage name;
    socklen_t size = endpoint_to_socket(endpoint, &name);
    CLEANUP(descriptor_close) int fd = open_stream(name.ss_family);
    if (fd >= 0 && (size_t)fd + SPARE_DESCRIPTORS >= descriptor_limit()) {
        errno = EMFILE;
        return -1;
    }
    if (fd < 0 || !tune(fd) ||
        (connect(fd, (struct sockaddr *)&name, size) != 0 && errno != EINPROGRESS))
        return -1;
    return descriptor_take(&fd);
}

bool socket_lacked_resources(int cause)
{
    return cause == EMFILE || cause == ENFILE || cause == ENOBUFS || cause == ENOMEM;
}

int socket_error(int fd)
{
    int error;
    socklen_t size = sizeof error;
    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

static int open_unix(const char *path, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof name->sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(name->sun_path, path, strlen(path) + 1);
    return open_stream(AF_UNIX);
}

int socket_connect_unix(const char *path)
{
    struct sockaddr_un name;
    CLEANUP(descriptor_close) int fd = open_unix(path, &name);
    if (fd < 0 || connect(fd, (struct sockaddr *)&name, sizeof name) != 0)
        return -1;
    return descriptor_take(&fd);
}

static bool is_abandoned(const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return false;
    CLEANUP(descriptor_close) int fd = socket_connect_unix(path);
    return fd < 0 && errno == ECONNREFUSED;
}

int socket_listen_unix(const char *path)
{
    if (is_abandoned(path))
        unlink(path);
    struct sockaddr_un name;
    CLEANUP(descriptor_close) int fd = open_unix(path, &name);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, sizeof name) != 0 || listen(fd, BACKLOG) != 0)
        return -1;
    return descriptor_take(&fd);
}

union descriptor_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

ssize_t socket_send_with(int fd, struct slice bytes, int passed)
{
    union descriptor_control control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof passed);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &passed, sizeof passed);
    struct iovec data = {(void *)bytes.data, bytes.length};
    struct msghdr header = {
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = passed < 0 ? NULL : &control,
        .msg_controllen = passed < 0 ? 0 : sizeof control,
    };
    return sendmsg(fd, &header, MSG_NOSIGNAL);
}

ssize_t socket_receive_with(int fd, void *out, size_t size, int *passed)
{
    union descriptor_control control;
    struct iovec room = {out, size};
    struct msghdr header = {
        .msg_iov = &room,
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = passed ? CMSG_LEN(sizeof *passed) : 0,
    };
    ssize_t count = recvmsg(fd, &header, MSG_CMSG_CLOEXEC);
    if (passed)
        *passed = -1;
    if (passed && count > 0 && CMSG_FIRSTHDR(&header))
        memcpy(passed, CMSG_DATA(&control.header), sizeof *passed);
    if (count > 0 && header.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return -1;
    }
    return count;
}
