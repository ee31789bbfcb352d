/* Makes a source's or a webhook's request, with this instance's DNS, roots and proxy. */
#include "certs/roots.h"
#include "common/file.h"
#include "proxy/keeper/state.h"
#include "secrets/proxy_password.h"

#include <ares.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <netdb.h>
#include <poll.h>

#define LIBCURL "libcurl.so.4"
#define LOOKUP_POLL 50
#define LOOKUP_SOCKETS_MAX 16

/* Loaded only here: with all that it needs, it would slow the start of every command and worker. */
static struct {
    __typeof__(curl_easy_init) *init;
    CURLcode (*set)(CURL *, CURLoption, ...);
    CURLcode (*get)(CURL *, CURLINFO, ...);
    __typeof__(curl_easy_perform) *perform;
    __typeof__(curl_easy_strerror) *explain;
    __typeof__(curl_easy_cleanup) *cleanup;
    __typeof__(curl_slist_append) *append;
    __typeof__(curl_slist_free_all) *free_list;
} curl;

struct trip {
    CURL *handle;
    struct curl_slist *headers, *proxy_headers, *addresses;
    CURLcode result; /* the first that was not CURLE_OK */
};

#define SET(trip, option, value) \
    ((trip)->result = (trip)->result ? (trip)->result : curl.set((trip)->handle, option, value))

static bool load_curl(struct error *error)
{
    void *library = dlopen(LIBCURL, RTLD_NOW);
#define LOAD(member, name) (curl.member = (__typeof__(curl.member))dlsym(library, name))
    return (library && LOAD(init, "curl_easy_init") && LOAD(set, "curl_easy_setopt") &&
            LOAD(get, "curl_easy_getinfo") && LOAD(perform, "curl_easy_perform") &&
            LOAD(explain, "curl_easy_strerror") && LOAD(cleanup, "curl_easy_cleanup") &&
            LOAD(append, "curl_slist_append") && LOAD(free_list, "curl_slist_free_all")) ||
           fail(error, "this needs libcurl: %s", dlerror());
#undef LOAD
}

static void trip_free(struct trip *trip)
{
    curl.cleanup(trip->handle);
    curl.free_list(trip->headers);
    curl.free_list(trip->proxy_headers);
    curl.free_list(trip->addresses);
}

/* libcurl cannot be told of --resolver, so it is given the answers instead. */
struct search {
    struct pollfd sockets[LOOKUP_SOCKETS_MAX]; /* a free one has the descriptor -1 */
    bool done;
    struct buffer found; /* as CURLOPT_RESOLVE has them */
    struct host first;
};

static void on_socket(void *data, ares_socket_t fd, int readable, int writable)
{
    struct pollfd *sockets = ((struct search *)data)->sockets, *slot = NULL;
    for (size_t i = 0; i < LOOKUP_SOCKETS_MAX; i++)
        if (sockets[i].fd == fd || (!slot && sockets[i].fd < 0))
            slot = &sockets[i];
    short events = (short)((readable ? POLLIN : 0) | (writable ? POLLOUT : 0));
    if (slot)
        *slot = (struct pollfd){.fd = events ? fd : -1, .events = events};
}

static void on_answer(void *data, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)status, (void)timeouts;
    struct search *search = data;
    search->done = true;
    for (const struct ares_addrinfo_node *node = answer ? answer->nodes : NULL; node;
         node = node->ai_next) {
        char text[NI_MAXHOST];
        struct host host;
        if (getnameinfo(node->ai_addr, node->ai_addrlen, text, sizeof text, NULL, 0,
                        NI_NUMERICHOST) != 0 ||
            !host_parse(slice_of(text), &host, &(struct error){{0}}))
            continue;
        if (!search->first.length)
            search->first = host;
        buffer_printf(&search->found, node->ai_family == AF_INET6 ? "%s[%s]" : "%s%s",
                      buffer_length(&search->found) ? "," : "", text);
    }
    if (answer)
        ares_freeaddrinfo(answer);
}

static void run_search(struct search *search, const char *name)
{
    for (size_t i = 0; i < LOOKUP_SOCKETS_MAX; i++)
        search->sockets[i].fd = -1;
    struct ares_options options = {.sock_state_cb = on_socket, .sock_state_cb_data = search};
    ares_channel channel;
    if (ares_init_options(&channel, &options, ARES_OPT_SOCK_STATE_CB | ARES_OPT_DOMAINS))
        return;
    const char *given = network_given_resolvers();
    search->done = *given && ares_set_servers_ports_csv(channel, given) != ARES_SUCCESS;
    if (!search->done)
        ares_getaddrinfo(channel, name, NULL,
                         &(struct ares_addrinfo_hints){.ai_flags = ARES_AI_NOSORT}, on_answer,
                         search);
    int64_t deadline = clock_steady() + keeper.settings->worker.timeouts.dns;
    while (!search->done && clock_steady() < deadline) {
        poll(search->sockets, LOOKUP_SOCKETS_MAX, LOOKUP_POLL);
        for (size_t i = 0; i < LOOKUP_SOCKETS_MAX; i++) {
            struct pollfd each = search->sockets[i];
            ares_process_fd(channel, each.revents & ~POLLOUT ? each.fd : ARES_SOCKET_BAD,
                            each.revents & POLLOUT ? each.fd : ARES_SOCKET_BAD);
        }
    }
    ares_destroy(channel);
}

/* Gives the trip all of the addresses, and the caller the first. */
static bool look_up(struct trip *trip, const struct authority *at, struct address *first,
                    struct error *error)
{
    *first = at->host.address;
    if (at->host.literal)
        return true;
    struct search search = {0};
    run_search(&search, at->host.name);
    CLEANUP(string_free)
    char *entry = string_format("%s:%u:%s", at->host.name, at->port, buffer_string(&search.found));
    buffer_free(&search.found);
    if (!search.first.length)
        return fail(error, "%s did not resolve", at->host.name);
    trip->addresses = allocated(curl.append(trip->addresses, entry));
    *first = search.first.address;
    return true;
}

static void set_roots(struct trip *trip, CURLoption option, const struct host *host)
{
    SCOPED_BUFFER(pem);
    trust_add_roots(host, &pem);
    if (system_roots_file() &&
        !file_read(system_roots_file(), 16 * MIB, &pem, &(struct error){{0}}))
        trip->result = CURLE_SSL_CACERT_BADFILE;
    struct curl_blob blob = {pem.data, buffer_length(&pem), CURL_BLOB_COPY};
    if (blob.len)
        SET(trip, option, &blob);
}

static bool go_through(struct trip *trip, const struct parent *parent, struct error *error)
{
    SCOPED_BUFFER(url);
    SECRET_BUFFER(login);
    SECRET_BUFFER(line);
    buffer_printf(&url, "%s://", scheme_name(parent->scheme));
    authority_format(&url, &parent->at, 0);
    SET(trip, CURLOPT_PROXY, buffer_string(&url));
    SET(trip, CURLOPT_HTTPPROXYTUNNEL, 1L);
    if (parent->scheme == SCHEME_HTTPS)
        set_roots(trip, CURLOPT_PROXY_CAINFO_BLOB, &parent->at.host);

    proxy_password_render(&keeper.store, &parent->at.host, &login);
    if (buffer_length(&login)) {
        buffer_add_string(&line, "Proxy-Authorization: ");
        buffer_add(&line, buffer_slice(&login));
        trip->proxy_headers = allocated(curl.append(NULL, buffer_string(&line)));
        SET(trip, CURLOPT_PROXYHEADER, trip->proxy_headers);
    }
    return look_up(trip, &parent->at, &(struct address){0}, error);
}

static bool choose_route(struct trip *trip, struct slice text, struct error *error)
{
    const struct parent *parent = &keeper.settings->worker.parent;
    struct url url;
    struct authority at;
    struct address address = {0};
    if (!url_split(text, &url) ||
        !authority_parse_or(url.authority, scheme_port(url.scheme), &at, error))
        return fail(error, "this is not a URL");

    /* The environment's proxy is not ours. Plain HTTP is only for loopback, and never leaves it. */
    SET(trip, CURLOPT_PROXY, "");
    SET(trip, CURLOPT_NOPROXY, "");
    if (url.scheme != SCHEME_HTTPS)
        return true;
    set_roots(trip, CURLOPT_CAINFO_BLOB, &at.host);
    if (!parent_resolves(parent, &at.host) && !look_up(trip, &at, &address, error))
        return false;
    return parent_passage(parent, &at.host, address, false) == PASSAGE_DIRECT ||
           go_through(trip, parent, error);
}

static size_t on_data(const char *data, size_t size, size_t count, void *reply)
{
    if (buffer_length(reply) + size * count > SOURCE_REPLY_MAX)
        return 0;
    buffer_add_bytes(reply, data, size * count);
    return size * count;
}

/* No redirect is followed, and libcurl's detailed messages, which can quote a reply, go unread. */
bool courier_call(struct source_call *call, struct error *error)
{
    unsetenv("SSLKEYLOGFILE");
    if (!load_curl(error))
        return false;
    CLEANUP(trip_free) struct trip trip = {.handle = allocated(curl.init())};
    if (!choose_route(&trip, call->url, error))
        return false;
    for (struct slice rest = buffer_slice(&call->headers), line;
         slice_cut(rest, '\0', &line, &rest);)
        trip.headers = allocated(curl.append(trip.headers, line.data));

    CLEANUP(string_free) char *url = slice_to_string(call->url);
    SET(&trip, CURLOPT_URL, url);
    SET(&trip, CURLOPT_RESOLVE, trip.addresses);
    SET(&trip, CURLOPT_HTTPHEADER, trip.headers);
    SET(&trip, CURLOPT_USERAGENT, "eclusa/" PACKAGE_VERSION);
    SET(&trip, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    SET(&trip, CURLOPT_NOSIGNAL, 1L);
    SET(&trip, CURLOPT_TIMEOUT_MS, (long)call->timeout);
    SET(&trip, CURLOPT_WRITEFUNCTION, on_data);
    SET(&trip, CURLOPT_WRITEDATA, &call->reply);
    if (buffer_length(&call->body))
        SET(&trip, CURLOPT_POSTFIELDS, buffer_string(&call->body));

    CURLcode result = trip.result ? trip.result : curl.perform(trip.handle);
    long from_proxy = 0;
    curl.get(trip.handle, CURLINFO_RESPONSE_CODE, &call->status);
    curl.get(trip.handle, CURLINFO_HTTP_CONNECTCODE, &from_proxy);
    if (from_proxy >= 300)
        return fail(error, "the upstream proxy answered %ld", from_proxy);
    if (result == CURLE_WRITE_ERROR)
        return fail(error, "the reply is over 1 MiB long");
    return result == CURLE_OK || fail(error, "%s", curl.explain(result));
}
