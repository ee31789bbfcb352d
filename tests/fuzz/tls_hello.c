/* The first bytes of a tunnel: we find the name that the server will, however they are divided. */
#include "common/wire.h"
#include "proxy/net/hello.h"
#include "proxy/net/tls.h"
#include "tests/fuzz/fuzz.h"

#define FUZZ_RUNS 30000
#define FUZZ_LENGTH_MAX 2048 /* so that even in records of one byte it is within the limit */

struct finding {
    enum hello hello;
    struct host name;
};

static struct finding find(struct slice bytes)
{
    CLEANUP(string_free) char *copy = fuzz_copy(bytes);
    struct finding finding;
    finding.hello = hello_read((struct slice){copy, bytes.length}, &finding.name);
    return finding;
}

static bool agree(const struct finding *a, const struct finding *b)
{
    return a->hello == b->hello && (a->hello != HELLO_NAMED || host_equal(&a->name, &b->name));
}

static void check_splits(struct slice bytes, const struct finding *whole, struct dice *dice)
{
    for (struct slice rest = bytes; rest.length;) {
        fuzz_take_piece(&rest, dice);
        struct finding early = find(slice_first(bytes, bytes.length - rest.length));
        REQUIRE(early.hello == HELLO_INCOMPLETE || agree(&early, whole));
    }
}

static void check_other_records(struct slice bytes, const struct finding *whole, struct dice *dice)
{
    SCOPED_BUFFER(redivided);
    for (struct cursor records = {bytes, false}; cursor_has_more(&records);) {
        struct slice start = cursor_bytes(&records, 3), fragment = cursor_counted(&records, 2);
        while (fragment.length) {
            struct slice piece = fuzz_take_piece(&fragment, dice);
            buffer_add(&redivided, start);
            wire_put_number(&redivided, piece.length, 2);
            buffer_add(&redivided, piece);
        }
    }
    struct finding other = find(buffer_slice(&redivided));
    REQUIRE(agree(&other, whole));
}

static int on_hello(SSL *tls, int *alert, void *argument)
{
    (void)argument;
    const struct finding *ours = SSL_get_app_data(tls);
    const uint8_t *extension;
    size_t size;
    bool named = SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_server_name, &extension, &size);
    REQUIRE(ours->hello == (named ? HELLO_NAMED : HELLO_NAMELESS) || SSL_client_hello_isv2(tls));
    if (named) {
        /* The name follows the list's length, and its own type and length. */
        struct slice name = slice_after(fuzz_slice(extension, size), 5);
        struct host theirs;
        REQUIRE(host_parse(name, &theirs, &(struct error){{0}}));
        REQUIRE(host_equal(&theirs, &ours->name));
    }
    *alert = SSL_AD_HANDSHAKE_FAILURE;
    return SSL_CLIENT_HELLO_ERROR;
}

/* If OpenSSL, as the origin, finds a hello in bytes that we would pass, it is the one we saw. */
static void check_against_openssl(struct slice bytes, struct finding *ours)
{
    static SSL_CTX *context;
    if (!context) {
        context = allocated(SSL_CTX_new(TLS_server_method()));
        SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
    }
    SSL *tls = allocated(SSL_new(context));
    SSL_set_app_data(tls, ours);
    SSL_set_bio(tls, bio_reading(bytes), bio_collecting());
    SSL_accept(tls);
    ERR_clear_error();
    SSL_free(tls);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = fuzz_slice(data, size);
    struct dice dice = dice_of(bytes);
    struct finding whole = find(bytes);
    check_splits(bytes, &whole, &dice);
    if (whole.hello == HELLO_NAMED || whole.hello == HELLO_NAMELESS)
        check_other_records(bytes, &whole, &dice);
    if (whole.hello != HELLO_INCOMPLETE && whole.hello != HELLO_MALFORMED)
        check_against_openssl(bytes, &whole);
    return 0;
}
