#include "proxy/keeper/manager.h"

#include "common/buffer.h"
#include "policy/revision.h"
#include "proxy/net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define FIRST_SOCKET 3
#define KEPT_PREFIX "kept-"

/* Its queue fills when many listeners open at once, and no message may be lost for that. */
#define SEND_SECONDS_MAX 1

static int notify_fd = -1;
static struct sockaddr_un notify_name = {.sun_family = AF_UNIX};
static socklen_t notify_size;
static bool is_stuck; /* so it is not waited for again until a message has gone through */
static struct buffer sockets;

static bool open_notifier(const char *path, struct error *error)
{
    size_t length = strlen(path);
    if ((path[0] != '/' && path[0] != '@') || length >= sizeof notify_name.sun_path)
        return fail(error, "$NOTIFY_SOCKET does not name a Unix socket; correct it or unset it");
    memcpy(notify_name.sun_path, path, length);
    if (path[0] == '@')
        notify_name.sun_path[0] = '\0';
    notify_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);

    struct timeval patience = {.tv_sec = SEND_SECONDS_MAX};
    notify_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return (notify_fd >= 0 &&
            setsockopt(notify_fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0) ||
           fail_errno(error, "cannot make a socket to the service manager");
}

/* It connects each time, since a manager that is upgraded may bind its name afresh. */
static bool tell(const char *message, int fd)
{
    if (notify_fd < 0)
        return false;
    bool sent = fcntl(notify_fd, F_SETFL, is_stuck ? O_NONBLOCK : 0) == 0 &&
                connect(notify_fd, (struct sockaddr *)&notify_name, notify_size) == 0 &&
                socket_send_with(notify_fd, slice_of(message), fd) >= 0;
    if (!sent && !is_stuck)
        report("cannot reach the service manager: %s", strerror(errno));
    is_stuck = !sent;
    return sent;
}

static int option_of(int fd, int option)
{
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(fd, SOL_SOCKET, option, &value, &size) == 0 ? value : 0;
}

static bool examine(struct given_socket *given)
{
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        char terminated[sizeof(struct sockaddr_storage)];
    } name = {.terminated = {0}};
    socklen_t size = sizeof name;
    int fd = given->fd;
    given->is_stream = option_of(fd, SO_TYPE) == SOCK_STREAM;
    if (getsockname(fd, &name.any, &size) != 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) != 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) != 0 ||
        !(given->is_stream ? option_of(fd, SO_ACCEPTCONN) : option_of(fd, SO_TYPE) == SOCK_DGRAM))
        return false;
    if (name.any.sa_family != AF_UNIX)
        return endpoint_from_socket(&name.any, &given->endpoint) &&
               socket_adopt(fd, name.any.sa_family, given->is_stream);
    if (given->is_stream && name.local.sun_path[0])
        given->path = string_format("%s", name.local.sun_path);
    return given->path;
}

static bool take_sockets(const char *amount, struct slice names, struct error *error)
{
    uint64_t count;
    if (!slice_to_number(slice_of(amount), INT32_MAX - FIRST_SOCKET, &count))
        return fail(error, "$LISTEN_FDS is not a number; correct it or unset it");
    for (int fd = FIRST_SOCKET; fd < FIRST_SOCKET + (int)count; fd++) {
        struct slice name = slice_first(names, slice_find(names, ':'));
        names = slice_after(names, name.length + 1);
        bool was_kept = slice_starts_with(name, SLICE(KEPT_PREFIX));
        struct given_socket given = {.fd = fd, .name = was_kept ? slice_to_string(name) : NULL};
        if (examine(&given)) {
            BUFFER_PUSH(&sockets, given);
            continue;
        }
        if (!was_kept)
            return fail(error,
                        "descriptor %d of $LISTEN_FDS does not listen on an address or a path; a "
                        "socket unit needs ListenStream= and Accept=no",
                        fd);
        manager_discard(fd, given.name); /* the last keeper was killed while discarding it */
        close(fd);
        free(given.name);
    }
    return true;
}

bool manager_open(struct error *error)
{
    static const char *const variables[] = {"NOTIFY_SOCKET", "LISTEN_PID", "LISTEN_FDS",
                                            "LISTEN_FDNAMES"};
    const char *path = getenv("NOTIFY_SOCKET"), *pid = getenv("LISTEN_PID"),
               *amount = getenv("LISTEN_FDS"), *names = getenv("LISTEN_FDNAMES");
    CLEANUP(string_free) char *own_pid = string_format("%d", getpid());
    bool has_sockets = pid && amount && strcmp(pid, own_pid) == 0;
    bool opened = (!path || !*path || open_notifier(path, error)) &&
                  (!has_sockets || take_sockets(amount, slice_of(names ? names : ""), error));
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    return opened;
}

struct given_socket *manager_next_socket(struct given_socket *previous)
{
    struct given_socket *all = BUFFER_ITEMS(&sockets, struct given_socket);
    for (size_t i = previous ? (size_t)(previous - all) + 1 : 0;
         i < BUFFER_COUNT(&sockets, struct given_socket); i++)
        if (all[i].fd >= 0)
            return &all[i];
    return NULL;
}

char *manager_name_for(const char *purpose)
{
    return string_format(KEPT_PREFIX "%.20s", digest_of(slice_of(purpose)).text);
}

char *manager_keep(int fd, const char *purpose)
{
    CLEANUP(string_free) char *name = manager_name_for(purpose);
    CLEANUP(string_free) char *message = string_format("FDSTORE=1\nFDNAME=%s", name);
    return tell(message, fd) ? TAKE(name) : NULL;
}

/* The manager closes its copy in its own time. Shutting it down frees a stream's address now. */
void manager_discard(int fd, const char *name)
{
    CLEANUP(string_free) char *message = string_format("FDSTOREREMOVE=1\nFDNAME=%s", name);
    shutdown(fd, SHUT_RDWR);
    tell(message, -1);
}

void manager_tell_ready(void)
{
    tell("READY=1", -1);
}

void manager_tell_reloading(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    CLEANUP(string_free)
    char *message = string_format("RELOADING=1\nMONOTONIC_USEC=%lld",
                                  now.tv_sec * 1000000LL + now.tv_nsec / 1000);
    tell(message, -1);
}

void manager_tell_stopping(void)
{
    tell("STOPPING=1", -1);
}
