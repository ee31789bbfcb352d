/*
 * One client's connection through a whole worker, to origins that are the other ends of socket
 * pairs. Nothing is dialled or looked up: the linker hands those calls to this file, and stops the
 * clock, so no timeout passes.
 *
 * The input is a script of steps. Each is "@@", a letter from `enum step`, and bytes to send.
 */
/* Link with: -Wl,--wrap=socket_connect,--wrap=connect,--wrap=dns_ask,--wrap=clock_steady */
#include "certs/issuer.h"
#include "common/json.h"
#include "common/text.h"
#include "policy/path.h"
#include "proxy/http/http2.h"
#include "proxy/net/hello.h"
#include "proxy/net/resolver.h"
#include "proxy/net/tls.h"
#include "proxy/worker/client.h"
#include "proxy/worker/leaves.h"
#include "proxy/worker/record.h"
#include "proxy/worker/upstream.h"
#include "proxy/worker/worker.h"
#include "secrets/value.h"
#include "tests/fuzz/support/talk.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define FUZZ_RUNS 4000
#define ORIGINS_MAX 8
#define STEPS_MAX 64
#define QUIET_TURNS 4 /* with no byte moved, after which the worker has nothing left to do */

enum step {
    CLIENT_SENDS = 'C',
    CLIENT_ENDS = 'c',
    CLIENT_STALLS = 'S', /* or reads again */
    CLIENT_VANISHES = 'V',
    ORIGIN_SENDS = 'O',  /* the one that was dialled last */
    ORIGIN_ECHOES = 'E', /* the key, if it has been given that, and then sends */
    ORIGIN_ENDS = 'o',
    ORIGIN_STALLS = 's',
    ORIGIN_VANISHES = 'v',
};

static const char policy[] =
    "version: 1\n"
    "allow:\n"
    "  - {host: 'web.test:80', methods: [GET, HEAD, POST, WEBSOCKET], addresses: 127.0.0.2}\n"
    "  - {host: 'api.test:443', secret: key, addresses: 127.0.0.3}\n"
    "  - {host: 'raw.test:22', tunnel: true, addresses: 127.0.0.4}\n"
    "deny:\n"
    "  - {host: web.test, path: /private/**}\n";

enum site {
    WEB,
    API,
    RAW,
    SITE_COUNT
};

static struct {
    const char *name, *address;
    uint16_t port;
} const sites[SITE_COUNT] = {
    [WEB] = {"web.test", "127.0.0.2", 80},
    [API] = {"api.test", "127.0.0.3", 443},
    [RAW] = {"raw.test", "127.0.0.4", 22},
};

/* Our end of a socket pair. */
struct party {
    int fd;
    SSL *tls;
    enum site site;
    bool stalled, ending, has_ended, saw_end;
    struct buffer unsent, heard;
};

static struct party client, origins[ORIGINS_MAX];
static size_t origin_count, record_count;
static SSL_CTX *api_context;
static struct channel keeper;
static struct error error;
static struct buffer key;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
int __wrap_socket_connect(struct endpoint endpoint);
int __wrap_connect(void);
void __wrap_dns_ask(void);
int64_t __wrap_clock_steady(void);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static int open_pair(int *ours)
{
    int fds[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
    /* Small, so that the worker's queues soon fill, and so that it drains one in a turn or two. */
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        REQUIRE(setsockopt(fds[i], SOL_SOCKET, SO_SNDBUF, &(int){8 * KIB}, sizeof(int)) == 0);
    *ours = fds[0];
    return fds[1];
}

int __wrap_socket_connect(struct endpoint endpoint)
{
    enum site site = 0;
    while (site < SITE_COUNT &&
           strcmp(sites[site].address, address_text(endpoint.address).text) != 0)
        site++;
    REQUIRE(site < SITE_COUNT && endpoint.port == sites[site].port);
    if (origin_count == ORIGINS_MAX) {
        errno = ECONNREFUSED;
        return -1;
    }
    struct party *origin = &origins[origin_count++];
    *origin = (struct party){.site = site};
    int theirs = open_pair(&origin->fd);
    if (site == API) {
        origin->tls = allocated(SSL_new(api_context));
        SSL_set_fd(origin->tls, origin->fd);
        SSL_set_accept_state(origin->tls);
    }
    return theirs;
}

int __wrap_connect(void)
{
    fuzz_fail(__FILE__, __LINE__, "every dial goes through socket_connect");
}

void __wrap_dns_ask(void)
{
    fuzz_fail(__FILE__, __LINE__, "only an allowed name is looked up");
}

int64_t __wrap_clock_steady(void)
{
    return HOUR;
}

static uint64_t count_ciphertext(const struct party *party)
{
    return party->tls ? BIO_number_read(SSL_get_rbio(party->tls)) : 0;
}

/* This and the next return whether anything happened. */
static bool hear(struct party *party)
{
    char bytes[16 * KIB];
    if (party->fd < 0 || party->stalled || party->saw_end)
        return false;
    uint64_t before = count_ciphertext(party);
    ssize_t count = party->tls ? SSL_read(party->tls, bytes, sizeof bytes)
                               : read(party->fd, bytes, sizeof bytes);
    if (count > 0)
        buffer_add_bytes(&party->heard, bytes, (size_t)count);
    else if (party->tls)
        party->saw_end = SSL_get_error(party->tls, (int)count) != SSL_ERROR_WANT_READ;
    else
        party->saw_end = count == 0 || errno != EAGAIN;
    ERR_clear_error();
    return count > 0 || party->saw_end || count_ciphertext(party) > before;
}

static bool speak(struct party *party)
{
    struct slice unsent = buffer_slice(&party->unsent);
    if (party->fd < 0 || party->has_ended)
        return false;
    if (!unsent.length && party->ending) {
        if (party->tls && !party->saw_end)
            SSL_shutdown(party->tls);
        ERR_clear_error();
        shutdown(party->fd, SHUT_WR);
        return party->has_ended = true;
    }
    if (!unsent.length)
        return false;
    ssize_t count = party->tls ? SSL_write(party->tls, unsent.data, (int)unsent.length)
                               : write(party->fd, unsent.data, unsent.length);
    ERR_clear_error();
    buffer_consume(&party->unsent, count > 0 ? (size_t)count : 0);
    return count > 0;
}

static void check_records(struct slice lines)
{
    for (struct slice line; slice_cut(lines, '\n', &line, &lines); record_count++) {
        json_t *record =
            json_loadb(line.data, line.length, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
        REQUIRE(json_is_string(json_object_get(record, "decision")));
        json_decref(record);
    }
}

/* It has no leaf to give, so TLS with the client ends there. */
static void play_keeper(struct task *task)
{
    (void)task;
    for (struct message message; channel_receive(&keeper, &message);) {
        REQUIRE(!slice_contains(message.body, buffer_slice(&key)));
        if (message.type == REPORT_RECORDS)
            check_records(message.body);
        if (message.type == ASK_LEAF)
            leaves_deliver(message.body, SLICE(""));
    }
}

/* Each `loop_run` is one turn, because of the watch that is always ready. */
static void settle(void)
{
    for (int quiet = 0; quiet < QUIET_TURNS; quiet++) {
        loop_run();
        bool moved = false;
        for (size_t i = 0; i <= origin_count; i++) {
            struct party *party = i < origin_count ? &origins[i] : &client;
            moved |= hear(party);
            moved |= speak(party);
        }
        if (moved)
            quiet = -1;
    }
}

static void take_step(enum step step, struct slice bytes)
{
    bool is_clients = step == CLIENT_SENDS || step == CLIENT_ENDS || step == CLIENT_STALLS ||
                      step == CLIENT_VANISHES;
    if (!is_clients && !origin_count)
        return;
    struct party *party = is_clients ? &client : &origins[origin_count - 1];
    if (step == ORIGIN_ECHOES && slice_contains(buffer_slice(&party->heard), buffer_slice(&key)))
        buffer_add(&party->unsent, buffer_slice(&key));
    buffer_add(&party->unsent, bytes);
    party->ending |= step == CLIENT_ENDS || step == ORIGIN_ENDS;
    party->stalled ^= step == CLIENT_STALLS || step == ORIGIN_STALLS;
    if (step == CLIENT_VANISHES || step == ORIGIN_VANISHES)
        descriptor_close(&party->fd);
    settle();
}

/* Once every peer has stopped sending, the worker must let go of everything without a timeout. */
static void finish(void)
{
    for (size_t known = SIZE_MAX; known != origin_count;) {
        known = origin_count;
        for (size_t i = 0; i <= known; i++) {
            struct party *party = i < known ? &origins[i] : &client;
            buffer_free(&party->unsent);
            party->stalled = false;
            party->ending = true;
        }
        settle();
    }
    records_flush();
    settle();
    REQUIRE(worker.counters->connections == 0 && connections_closing() == 0);
    REQUIRE(client.fd < 0 || client.saw_end);
    for (size_t i = 0; i < origin_count; i++)
        REQUIRE(origins[i].fd < 0 || origins[i].saw_end);
}

static void check_request(const struct head *request, enum site site)
{
    struct authority named;
    REQUIRE(authority_parse_or(head_find(request, FIELD_HOST)->value, sites[site].port, &named,
                               &error));
    REQUIRE(slice_is(host_name(&named.host), sites[site].name) && named.port == sites[site].port);
    REQUIRE(!request->url.authority.data && !request->proxy_authorization.data);
    if (site == WEB) {
        struct slice method = request->method;
        REQUIRE(slice_is_nocase(method, "GET") || slice_is_nocase(method, "HEAD") ||
                slice_is_nocase(method, "POST"));
        CLEANUP(path_free) struct path path;
        path_read(&path, target_path(request->url.target));
        REQUIRE(!path.climbs && !slice_starts_with(buffer_slice(&path.folded), SLICE("/private/")));
    }
}

/* Returns how many requests it got. */
static size_t check_origin(const struct party *origin)
{
    struct slice heard = buffer_slice(&origin->heard);
    REQUIRE(origin->site == API || !slice_contains(heard, buffer_slice(&key)));
    if (origin->site == RAW) {
        struct host name;
        enum hello hello = hello_read(heard, &name);
        REQUIRE(hello != HELLO_NAMELESS && hello != HELLO_MALFORMED);
        REQUIRE(hello != HELLO_NAMED || slice_is(host_name(&name), sites[RAW].name));
        return heard.length > 0;
    }
    if (slice_starts_with(heard, SLICE(HTTP2_PREFACE)))
        return 0;

    CLEANUP(talk_free) struct talk talk;
    talk_read(&talk, SLICE(""), heard, NULL);
    /* Writing a head afresh may take it past a limit that is only ours. */
    REQUIRE(talk.ending != PART_MALFORMED || heard.length > HEAD_TARGET_MAX ||
            slice_count(heard, '\n') > HEAD_FIELDS_MAX);
    BUFFER_FOREACH(const struct utterance, request, &talk.utterances)
        check_request(request->head, origin->site);
    return BUFFER_COUNT(&talk.utterances, struct utterance);
}

static void leave(struct party *party)
{
    SSL_free(party->tls);
    descriptor_close(&party->fd);
    buffer_free(&party->unsent);
    buffer_free(&party->heard);
}

/* The fuzzer sees what is compared, and would learn a fixed key as no client can. */
static void set_key_for(struct slice input)
{
    uint64_t hash = hash_slice(input, 0);
    buffer_truncate(&key, 0);
    buffer_add_string(&key, "sk-7Qx2mV9r");
    text_add_hex(&key, SLICE_OF_BYTES(hash));
    const struct binding binding = {slice_of(sites[API].name),
                                    {FORM_HEADER, SLICE(DEFAULT_HEADER)}};
    const struct secret secret = {.name = SLICE("key"),
                                  .placeholder = SLICE("placeholder"),
                                  .bindings = &binding,
                                  .binding_count = 1};
    secrets_put(&worker.secrets, &secret, buffer_slice(&key), (struct source_login){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    set_key_for(fuzz_slice(data, size));
    SCOPED_BUFFER(stretched);
    talk_stretch(&stretched, fuzz_slice(data, size));
    origin_count = record_count = 0;
    client = (struct party){0};
    client_start(open_pair(&client.fd), &(struct sockaddr){.sa_family = AF_UNIX}, WAY_PROXY, NULL);

    struct slice script = buffer_slice(&stretched);
    fuzz_take_until(&script, SLICE("@@"));
    for (int i = 0; i < STEPS_MAX && script.length; i++) {
        enum step step = fuzz_take_byte(&script);
        take_step(step, fuzz_take_until(&script, SLICE("@@")));
    }
    finish();

    REQUIRE(!slice_contains(buffer_slice(&client.heard), buffer_slice(&key)));
    leave(&client);
    for (size_t i = 0; i < origin_count; i++) {
        REQUIRE(check_origin(&origins[i]) <= record_count);
        leave(&origins[i]);
    }
    return 0;
}

static void set_up_api(void)
{
    struct issuer issuer = {0};
    struct host host;
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *pair = certificate_new_key(&error);
    REQUIRE(pair && issuer_generate(&issuer, clock_wall(), &error));
    REQUIRE(host_parse(slice_of(sites[API].name), &host, &error));
    CLEANUP(X509_free_at) X509 *leaf = issuer_sign(&issuer, &host, pair, clock_wall(), &error);
    api_context = allocated(SSL_CTX_new(TLS_server_method()));
    REQUIRE(SSL_CTX_use_cert_and_key(api_context, leaf, pair, NULL, 1) == 1);
    SSL_CTX_set_num_tickets(api_context, 0);
    SSL_CTX_set_mode(api_context,
                     SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);

    SCOPED_BUFFER(root);
    certificate_add_pem(issuer_root(&issuer), &root);
    REQUIRE(tls_trust(SLICE(""), buffer_slice(&root), &error));
    issuer_clear(&issuer);
}

/* What the keeper would have told it. */
static void set_up_worker(void)
{
    static struct counters counters;
    worker.counters = &counters;
    worker.settings = (struct worker_settings){
        .timeouts = {HOUR, HOUR, HOUR, HOUR, HOUR, HOUR, HOUR, HOUR},
        .count = 1,
        .for_run = true,
        .anonymous_local = true,
    };
    worker.accounts.memory = allocated(aligned_alloc(64, account_size(1)));
    memset(worker.accounts.memory, 0, account_size(1));
    worker.policy = policy_load_text("policy.yaml", slice_of(policy), &error);
    if (!worker.policy)
        fuzz_fail(__FILE__, __LINE__, error.message);
    worker.policies = 1;
    tenant_add(sandbox_new(DEFAULT_SANDBOX, DEFAULT_PROFILE_NAME), (struct tenancy){0});
    for (enum site site = 0; site < SITE_COUNT; site++) {
        struct address address;
        REQUIRE(address_parse(slice_of(sites[site].address), &address));
        resolver_add_host(slice_of(sites[site].name), address);
    }
    records_open();
    upstreams_open();
}

static void end_turn(struct task *task)
{
    (void)task;
    loop_stop();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    static struct task keeper_task = {.run = play_keeper}, turn_task = {.run = end_turn};
    static struct watch always;
    signal(SIGPIPE, SIG_IGN);
    REQUIRE(loop_open(&error));
    watch_init(&always, eventfd(1, 0), EV_READ, &turn_task);
    watch_enable(&always, true);

    int ours, theirs = open_pair(&ours);
    channel_open(&keeper, ours, false, &keeper_task);
    channel_open(&worker.keeper, theirs, false, NULL);
    set_up_api();
    set_up_worker();
    return 0;
}
