#include "proxy/keeper/listener.h"

#include "common/file.h"
#include "proxy/keeper/manager.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

const char *way_option(enum way way)
{
    return way == WAY_PROXY ? "listen" : way == WAY_TRANSPARENT ? "transparent" : "dns";
}

static void set_label(struct listener *listener)
{
    listener->label = listener->path ? string_format(UNIX_PREFIX "%s", listener->path)
                                     : string_format("%s", endpoint_text(listener->endpoint).text);
}

static void take(struct listener *listener, struct given_socket *given)
{
    free(listener->path);
    listener->fd = descriptor_take(&given->fd);
    listener->path = TAKE(given->path);
    listener->endpoint = given->endpoint;
    listener->kept_as = TAKE(given->name);
    listener->is_managers = !listener->kept_as;
    set_label(listener);
}

static void discard(struct given_socket *given)
{
    struct listener listener = {0};
    take(&listener, given);
    listener_close(&listener);
}

static bool shares_port_or_path(const struct listener *listener, const struct given_socket *given)
{
    if (given->is_stream == (listener->way == WAY_DNS_DATAGRAMS) || !given->path != !listener->path)
        return false;
    return given->path ? strcmp(given->path, listener->path) == 0
                       : given->endpoint.port == listener->endpoint.port;
}

/* One that the manager made is known by its address, and one that it kept by its purpose. */
static bool take_from_manager(struct listener *listener, const char *purpose)
{
    CLEANUP(string_free) char *name = manager_name_for(purpose);
    for (struct given_socket *given = NULL; (given = manager_next_socket(given));) {
        bool suits = given->name ? strcmp(given->name, name) == 0
                                 : shares_port_or_path(listener, given) &&
                                       (given->path || address_equal(given->endpoint.address,
                                                                     listener->endpoint.address));
        if (suits && given->name && given->path && !file_exists(given->path)) {
            discard(given);
        } else if (suits) {
            take(listener, given);
            return true;
        }
    }
    return false;
}

static bool bind_afresh(struct listener *listener, const char *path)
{
    listener->fd = listener->path                       ? socket_listen_unix(path)
                   : listener->way == WAY_DNS_DATAGRAMS ? socket_bind_datagrams(listener->endpoint)
                                                        : socket_listen(&listener->endpoint);
    return listener->fd >= 0;
}

/* What was kept for an older configuration may hold the address. */
static bool clear_the_way(const struct listener *listener)
{
    bool cleared = false;
    for (struct given_socket *given = NULL; (given = manager_next_socket(given));) {
        if (given->name && shares_port_or_path(listener, given)) {
            discard(given);
            cleared = true;
        }
    }
    return cleared;
}

static bool open_as(struct listener *listener, const char *text, enum way way, const char *option,
                    const char *owner, struct error *error)
{
    struct slice path = slice_of(text);
    bool is_unix = slice_skip(&path, SLICE(UNIX_PREFIX)) && path.length;
    *listener = (struct listener){.fd = -1, .way = way};
    if (is_unix && way != WAY_PROXY)
        return fail(error, "--%s takes an address and a port, not a Unix socket", option);
    if (!is_unix && !socket_parse_endpoint(slice_of(text), &listener->endpoint, error))
        return false;
    listener->path = is_unix ? path_absolute(path.data) : NULL;

    CLEANUP(string_free)
    char *purpose = string_format("%s %d %s %s", option, way == WAY_DNS_DATAGRAMS, owner,
                                  is_unix ? listener->path : text);
    if (take_from_manager(listener, purpose))
        return true;
    if (bind_afresh(listener, path.data) ||
        (errno == EADDRINUSE && clear_the_way(listener) && bind_afresh(listener, path.data))) {
        listener->kept_as = manager_keep(listener->fd, purpose);
        set_label(listener);
        return true;
    }
    string_free(&listener->path);
    if (errno == EADDRINUSE)
        return fail(error, "cannot listen on %s: it is already in use; choose another with --%s",
                    text, option);
    return fail_errno(error, "cannot listen on %s", text);
}

bool listener_open_for(struct listener *listener, const char *text, enum way way, const char *owner,
                       struct error *error)
{
    return open_as(listener, text, way, way_option(way), owner, error);
}

bool listener_open_metrics(struct listener *listener, const char *text, struct error *error)
{
    return open_as(listener, text, WAY_PROXY, "metrics", "", error);
}

bool listener_open(struct listener *listener, const char *text, enum way way, struct error *error)
{
    return listener_open_for(listener, text, way, "", error);
}

bool listener_take_unnamed(struct listener *listener)
{
    for (struct given_socket *given = NULL; (given = manager_next_socket(given));) {
        if (!given->name && given->is_stream) {
            *listener = (struct listener){.way = WAY_PROXY};
            take(listener, given);
            return true;
        }
    }
    return false;
}

bool listeners_settle(struct error *error)
{
    for (struct given_socket *given = NULL; (given = manager_next_socket(given));) {
        if (!given->name)
            return fail(error,
                        "nothing uses the service manager's socket on %s; for datagrams, name it "
                        "with --dns, and there can be at most %d listeners",
                        given->path ? given->path : endpoint_text(given->endpoint).text,
                        LISTENERS_MAX);
        discard(given);
    }
    return true;
}

static void forget(struct listener *listener)
{
    descriptor_close(&listener->fd);
    string_free(&listener->path);
    string_free(&listener->label);
    string_free(&listener->kept_as);
}

void listener_close(struct listener *listener)
{
    if (listener->kept_as)
        manager_discard(listener->fd, listener->kept_as);
    if (listener->path && !listener->is_managers)
        unlink(listener->path);
    forget(listener);
}

void listener_leave(struct listener *listener)
{
    if (listener->kept_as)
        forget(listener);
    else
        listener_close(listener);
}
