#include "proxy/keeper/listener.h"

#include "common/file.h"

#include <errno.h>
#include <unistd.h>

const char *way_option(enum way way)
{
    return way == WAY_PROXY ? "listen" : way == WAY_TRANSPARENT ? "transparent" : "dns";
}

bool listener_open(struct listener *listener, const char *text, enum way way, struct error *error)
{
    struct slice path = slice_of(text);
    bool is_unix = slice_skip(&path, SLICE(UNIX_PREFIX)) && path.length;
    *listener = (struct listener){.fd = -1, .way = way};
    if (is_unix && way != WAY_PROXY)
        return fail(error, "--%s takes an address and a port, not a Unix socket", way_option(way));
    if (!is_unix && !socket_parse_endpoint(slice_of(text), &listener->endpoint, error))
        return false;

    listener->fd = is_unix                    ? socket_listen_unix(path.data)
                   : way == WAY_DNS_DATAGRAMS ? socket_bind_datagrams(listener->endpoint)
                                              : socket_listen(&listener->endpoint);
    if (listener->fd < 0 && errno == EADDRINUSE)
        return fail(error, "cannot listen on %s: it is already in use; choose another with --%s",
                    text, way_option(way));
    if (listener->fd < 0)
        return fail_errno(error, "cannot listen on %s", text);

    listener->path = is_unix ? path_absolute(path.data) : NULL;
    listener->label = is_unix ? string_format(UNIX_PREFIX "%s", listener->path)
                              : string_format("%s", endpoint_text(listener->endpoint).text);
    return true;
}

void listener_close(struct listener *listener)
{
    if (listener->path)
        unlink(listener->path);
    descriptor_close(&listener->fd);
    string_free(&listener->path);
    string_free(&listener->label);
}
