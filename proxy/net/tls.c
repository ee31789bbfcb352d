#include "proxy/net/tls.h"

#include "certs/openssl.h"
#include "certs/roots.h"
#include "common/pattern.h"
#include "common/table.h"
#include "proxy/net/connection.h"

#include <openssl/pem.h>

#define HTTP1_PROTOCOL "\x08http/1.1"

/* In order of preference. */
static const uint8_t both_protocols[] = "\x02h2" HTTP1_PROTOCOL, http1_protocol[] = HTTP1_PROTOCOL;

static struct extra_roots {
    char *pattern;
    STACK_OF(X509) * certificates;
} extra_roots[TRUST_FILES_MAX];
static size_t extra_root_count;

/* One context for each combination of `extra_roots` that some host has needed. */
struct trust {
    struct table_entry entry;
    uint64_t combination;
    SSL_CTX *context;
};
static struct table trusts;

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = allocated(SSL_CTX_new(method));
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* A resumed session skips the checks on the name, on either side. */
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, CONNECTION_QUEUE_MAX);
    return context;
}

/* A hello with no name is let in: the CONNECT gave one, and each request's Host must agree. */
static int check_server_name(SSL *tls, int *alert, void *argument)
{
    (void)argument;
    struct expected_name *expected = SSL_get_app_data(tls);
    const char *name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    struct host host;
    struct error error;
    if (!name || (host_parse(slice_of(name), &host, &error) && host_equal(&host, expected->host)))
        return SSL_TLSEXT_ERR_OK;
    expected->mismatched = true;
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int choose_protocol(SSL *tls, const uint8_t **chosen, uint8_t *chosen_length,
                           const uint8_t *offered, unsigned offered_length, void *argument)
{
    (void)tls, (void)argument;
    int result = SSL_select_next_proto((uint8_t **)chosen, chosen_length, both_protocols,
                                       sizeof both_protocols - 1, offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static SSL *discard(SSL *tls)
{
    ERR_clear_error();
    SSL_free(tls);
    return NULL;
}

SSL *tls_accepting(X509 *leaf, certificate_list *chain, EVP_PKEY *key,
                   struct expected_name *expected)
{
    static SSL_CTX *context;
    if (!context) {
        context = context_new(TLS_server_method());
        SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
        SSL_CTX_set_tlsext_servername_callback(context, check_server_name);
        SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    }
    SSL *tls = allocated(SSL_new(context));
    SSL_set_accept_state(tls);
    if (!SSL_set_app_data(tls, expected) || SSL_use_cert_and_key(tls, leaf, key, chain, 1) != 1)
        return discard(tls);
    return tls;
}

/* OpenSSL's own verification, once it has the roots that this chain could lead to. */
static int verify_chain(X509_STORE_CTX *check, void *argument)
{
    (void)argument;
    STACK_OF(X509) *sent = X509_STORE_CTX_get0_untrusted(check);
    for (int i = 0; i < sk_X509_num(sent); i++)
        roots_add_issuers(X509_STORE_CTX_get0_store(check), sk_X509_value(sent, i));
    return X509_verify_cert(check) == 1;
}

static SSL_CTX *verifying_context_new(uint64_t combination)
{
    SSL_CTX *context = context_new(TLS_client_method());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(context),
                                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                        X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    SSL_CTX_set_alpn_protos(context, http1_protocol, sizeof http1_protocol - 1);

    SSL_CTX_set_cert_verify_callback(context, verify_chain, NULL);

    X509_STORE *store = SSL_CTX_get_cert_store(context);
    for (size_t i = 0; i < extra_root_count; i++) {
        for (int k = 0; combination >> i & 1 && k < sk_X509_num(extra_roots[i].certificates); k++) {
            X509 *certificate = sk_X509_value(extra_roots[i].certificates, k);
            X509_STORE_add_cert(store, certificate);
            if (X509_self_signed(certificate, 0) != 1)
                roots_add_issuers(store, certificate);
        }
    }
    ERR_clear_error();
    return context;
}

static SSL_CTX *verifying_context(const struct host *host)
{
    uint64_t combination = 0;
    for (size_t i = 0; i < extra_root_count; i++) {
        struct slice pattern = slice_of(extra_roots[i].pattern);
        if (!pattern.length || host_pattern_matches(pattern, host))
            combination |= (uint64_t)1 << i;
    }

    struct slice key = {(const char *)&combination, sizeof combination};
    struct table_entry *entry = table_find(&trusts, key);
    if (entry)
        return CONTAINER_OF(entry, struct trust, entry)->context;

    struct trust *trust = allocate(sizeof *trust);
    trust->combination = combination;
    trust->context = verifying_context_new(combination);
    key.data = (const char *)&trust->combination;
    table_insert(&trusts, &trust->entry, key);
    return trust->context;
}

SSL *tls_connecting(const struct host *host)
{
    SSL *tls = allocated(SSL_new(verifying_context(host)));
    SSL_set_connect_state(tls);
    X509_VERIFY_PARAM *checks = SSL_get0_param(tls);
    /* An empty name would turn the check off. */
    bool named = host->literal
                     ? X509_VERIFY_PARAM_set1_ip_asc(checks, host->name)
                     : host->length && X509_VERIFY_PARAM_set1_host(checks, host->name, 0) &&
                           SSL_set_tlsext_host_name(tls, host->name);
    return named ? tls : discard(tls);
}

void tls_offer_http2(SSL *tls)
{
    SSL_set_alpn_protos(tls, both_protocols, sizeof both_protocols - 1);
}

bool tls_chose_http2(const SSL *tls)
{
    const uint8_t *chosen;
    unsigned length;
    SSL_get0_alpn_selected(tls, &chosen, &length);
    return slice_is((struct slice){(const char *)chosen, length}, "h2");
}

static STACK_OF(X509) * read_roots(struct slice pem, struct error *error)
{
    CLEANUP(BIO_free_all_at) BIO *reader = bio_reading(pem);
    STACK_OF(X509) *certificates = allocated(sk_X509_new_null());
    for (X509 *certificate; (certificate = PEM_read_bio_X509(reader, NULL, NULL, (void *)""));)
        sk_X509_push(certificates, certificate);

    bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    if (reached_end && sk_X509_num(certificates) > 0)
        return certificates;
    error_set(error, reached_end ? "it holds no certificate in PEM form"
                                 : "one of its certificates is damaged");
    sk_X509_pop_free(certificates, X509_free);
    return NULL;
}

bool tls_check_roots(struct slice pem, struct error *error)
{
    STACK_OF(X509) *certificates = read_roots(pem, error);
    bool readable = certificates != NULL;
    sk_X509_pop_free(certificates, X509_free);
    return readable;
}

bool tls_trust(struct slice pattern, struct slice pem, struct error *error)
{
    if (extra_root_count == TRUST_FILES_MAX)
        return fail(error, "more than %d files of roots", TRUST_FILES_MAX);
    STACK_OF(X509) *certificates = read_roots(pem, error);
    if (certificates)
        extra_roots[extra_root_count++] =
            (struct extra_roots){slice_to_string(pattern), certificates};
    return certificates != NULL;
}
