#include "cli/proxy_client.h"

#include "cli/environment.h"
#include "common/file.h"
#include "common/text.h"
#include "proxy/http/parse.h"
#include "secrets/form.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <signal.h>

static const char *from_environment(void)
{
    static const char *const names[] = {PROXY_VARIABLE, "https_proxy", "HTTPS_PROXY", "http_proxy",
                                        "HTTP_PROXY"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value)
            return value;
    }
    return NULL;
}

static void take_credentials(struct proxy *proxy, struct slice text)
{
    struct slice user, password;
    SCOPED_BUFFER(name);
    SECRET_BUFFER(word);
    slice_cut(text, ':', &user, &password);
    text_decode_percent(&name, user);
    text_decode_percent(&word, password);
    form_render_basic(buffer_slice(&name), buffer_slice(&word), &proxy->authorization);
}

bool proxy_find(struct proxy *proxy, const char *given, struct error *error)
{
    *proxy = (struct proxy){.authorization.secret = true};
    const char *url = given ? given : from_environment();
    if (!url)
        return fail(error,
                    "no proxy is named; set https_proxy, as `eclusa env` does, or give --proxy");

    struct slice rest = slice_of(url), address;
    slice_skip(&rest, SLICE("http://"));
    if (slice_starts_with(rest, SLICE(UNIX_PREFIX)))
        slice_next_back(&rest, '\0', &address); /* all of it, since a path may have an "@" */
    else
        slice_next_back(&rest, '@', &address);
    if (rest.data)
        take_credentials(proxy, rest);
    buffer_add(&proxy->label, address);
    if (slice_skip(&address, SLICE(UNIX_PREFIX))) {
        proxy->unix_path = address.data;
        return true;
    }
    slice_chop(&address, SLICE("/"));
    /* The URL is not quoted, since it may hold a password. */
    return (!slice_contains(rest, SLICE("://")) &&
            authority_parse_or(address, scheme_port(SCHEME_HTTP), &proxy->authority, error)) ||
           fail(error, "the proxy is written http://[NAME:PASSWORD@]HOST:PORT, or unix:PATH");
}

void proxy_free(struct proxy *proxy)
{
    buffer_free(&proxy->authorization);
    buffer_free(&proxy->label);
}

static bool make_patient(int fd, int64_t patience)
{
    struct timeval time = {.tv_sec = patience / SECOND, .tv_usec = patience % SECOND * 1000};
    signal(SIGPIPE, SIG_IGN);
    return fd >= 0 && fcntl(fd, F_SETFL, 0) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time) == 0;
}

int tcp_open(const struct authority *to, int64_t patience, struct error *error)
{
    CLEANUP(string_free) char *port = string_format("%u", to->port);
    struct addrinfo *found;
    int failure = getaddrinfo(to->host.name, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                              &found),
        fd = -1;
    if (failure) {
        error_set(error, "%s", gai_strerror(failure));
        return -1;
    }
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next) {
        fd = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (!make_patient(fd, patience) || connect(fd, each->ai_addr, each->ai_addrlen) != 0) {
            error_set(error, "%s", strerror(errno == EINPROGRESS ? ETIMEDOUT : errno));
            descriptor_close(&fd);
        }
    }
    freeaddrinfo(found);
    return fd;
}

static int open_proxy(const struct proxy *proxy, int64_t patience, struct error *error)
{
    if (!proxy->unix_path)
        return tcp_open(&proxy->authority, patience, error);
    CLEANUP(descriptor_close) int fd = socket_connect_unix(proxy->unix_path);
    if (make_patient(fd, patience))
        return descriptor_take(&fd);
    error_set(error, "%s", strerror(errno));
    return -1;
}

bool socket_next_byte(void *fd, char *byte)
{
    return recv(*(int *)fd, byte, 1, 0) == 1;
}

struct head *reply_read(bool (*next)(void *source, char *byte), void *source)
{
    SCOPED_BUFFER(bytes);
    struct head_parser parser = {0};
    struct part part = {.kind = PART_NONE};
    size_t size;
    for (char byte; part.kind == PART_NONE && next(source, &byte);) {
        buffer_add_char(&bytes, byte);
        part = head_parse(&parser, BLOCK_REPLY, buffer_slice(&bytes), &size);
    }
    return part.head;
}

int proxy_connect(const struct proxy *proxy, const struct authority *to, int64_t patience,
                  struct head **reply, struct error *error)
{
    SCOPED_BUFFER(target);
    SECRET_BUFFER(request);
    authority_format(&target, to, 0);
    buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", buffer_string(&target),
                  target.data);
    if (buffer_length(&proxy->authorization))
        buffer_printf(&request, "Proxy-Authorization: %.*s\r\n",
                      SLICE_ARGS(buffer_slice(&proxy->authorization)));
    buffer_add_string(&request, "\r\n");

    CLEANUP(descriptor_close) int fd = open_proxy(proxy, patience, error);
    *reply = fd >= 0 && file_write_all(fd, buffer_slice(&request))
                 ? reply_read(socket_next_byte, &fd)
                 : NULL;
    if (*reply)
        return descriptor_take(&fd);
    if (fd >= 0)
        error_set(error, "it gave no HTTP reply");
    error_prefix(error, "cannot use the proxy at %.*s", SLICE_ARGS(buffer_slice(&proxy->label)));
    return -1;
}

struct slice reply_refusal(const struct head *reply)
{
    for (size_t i = 0; reply && i < reply->count; i++) {
        struct slice value = reply->fields[i].value, before, code;
        if (slice_is_nocase(reply->fields[i].name, "Proxy-Status") &&
            slice_starts_with(value, SLICE("eclusa;")) && slice_cut(value, '"', &before, &code))
            return slice_first(code, slice_find(code, '"'));
    }
    return SLICE("");
}
