/* Whether the proxy answers, its CA is trusted, and its policy is enforced. */
#include "certs/openssl.h"
#include "cli/doctor.h"
#include "cli/environment.h"

#include <openssl/ssl.h>

DEFINE_CLEANUP(SSL_CTX, SSL_CTX_free)
DEFINE_CLEANUP(SSL, SSL_free)
DEFINE_CLEANUP(X509_STORE, X509_STORE_free)
DEFINE_CLEANUP(X509_STORE_CTX, X509_STORE_CTX_free)

/* What came of one GET through the proxy. */
struct visit {
    unsigned connect_status; /* 0 if the proxy did not answer */
    certificate_list *chain; /* the leaf first */
    struct head *reply; /* to the GET, or else a refusal of the CONNECT; NULL if neither came */
    struct error error;
};

static void visit_free(struct visit *visit)
{
    certificate_list_free(visit->chain);
    head_free(visit->reply);
}

static bool tls_next_byte(void *tls, char *byte)
{
    return SSL_read(tls, byte, 1) == 1;
}

/* It sends nothing private, so the leaf is verified later: a missing CA hides no other result. */
static void get_over_tls(int fd, const struct authority *to, struct visit *visit)
{
    CLEANUP(SSL_CTX_free_at) SSL_CTX *context = allocated(SSL_CTX_new(TLS_client_method()));
    CLEANUP(SSL_free_at) SSL *tls = allocated(SSL_new(context));
    SCOPED_BUFFER(request);
    buffer_add_string(&request, "GET / HTTP/1.1\r\nConnection: close\r\nHost: ");
    authority_format(&request, to, scheme_port(SCHEME_HTTPS));
    buffer_add_string(&request, "\r\n\r\n");

    if (SSL_set_fd(tls, fd) && (to->host.literal || SSL_set_tlsext_host_name(tls, to->host.name)) &&
        SSL_connect(tls) == 1) {
        visit->chain = X509_chain_up_ref(SSL_get_peer_cert_chain(tls));
        if (SSL_write(tls, request.data, (int)buffer_length(&request)) > 0)
            visit->reply = reply_read(tls_next_byte, tls);
    }
    ERR_clear_error();
    error_set(&visit->error, "the CONNECT was accepted, and then no HTTPS reply came");
}

static void pay_visit(const struct examination *examination, const struct proxy *proxy,
                      const char *target, struct visit *visit)
{
    struct authority to = doctor_target(target, scheme_port(SCHEME_HTTPS));
    *visit = (struct visit){0};
    CLEANUP(descriptor_close)
    int fd = proxy_connect(proxy, &to, examination->patience, &visit->reply, &visit->error);
    if (fd < 0)
        return;
    visit->connect_status = visit->reply->status;
    if (visit->connect_status == 200) {
        head_free(TAKE(visit->reply));
        get_over_tls(fd, &to, visit);
    }
}

/* The probe's name is outside any constraints that a company puts on its CA. */
static int excuse_name(int passed, X509_STORE_CTX *context)
{
    return passed || X509_STORE_CTX_get_error(context) == X509_V_ERR_PERMITTED_VIOLATION;
}

/* NULL is OpenSSL's usual roots, which SSL_CERT_FILE replaces. */
static bool is_trusted_by(certificate_list *chain, const char *file)
{
    CLEANUP(X509_STORE_free_at) X509_STORE *store = allocated(X509_STORE_new());
    CLEANUP(X509_STORE_CTX_free_at) X509_STORE_CTX *context = allocated(X509_STORE_CTX_new());
    X509_STORE_set_verify_cb(store, excuse_name);
    bool trusted =
        (file ? X509_STORE_load_file(store, file) : X509_STORE_set_default_paths(store)) == 1 &&
        X509_STORE_CTX_init(context, store, sk_X509_value(chain, 0), chain) == 1 &&
        X509_verify_cert(context) == 1;
    ERR_clear_error();
    return trusted;
}

static void check_trust(const struct examination *examination, certificate_list *chain)
{
    const char *good_file = "";
    for (size_t i = 0; bundle_variables[i]; i++) {
        const char *file = getenv(bundle_variables[i]);
        if (!file || !*file || strcmp(file, good_file) == 0)
            continue;
        if (!is_trusted_by(chain, file)) {
            doctor_note(
                examination, "ca", RESULT_FAILED,
                "%s names %s, which does not hold the proxy's CA; `eclusa ca bundle` prints it",
                bundle_variables[i], file);
            return;
        }
        good_file = file;
    }
    if (is_trusted_by(chain, NULL))
        doctor_note(examination, "ca", RESULT_OK, "the proxy's CA is trusted");
    else
        doctor_note(examination, "ca", RESULT_FAILED,
                    "the proxy's CA is not trusted; mount the output of `eclusa ca bundle`, and "
                    "name it with `eclusa env --ca-path`");
}

static void judge_visit(const struct examination *examination, const struct visit *visit,
                        const char *subject, bool should_pass)
{
    const char *check = should_pass ? "allowed" : "refusal";
    struct slice code = reply_refusal(visit->reply);
    unsigned status = visit->reply ? visit->reply->status : 0;
    if (!status)
        doctor_note(examination, check, RESULT_FAILED, "%s: %s", subject, visit->error.message);
    else if (!code.length)
        doctor_note(examination, check,
                    should_pass && visit->connect_status == 200 ? RESULT_OK : RESULT_FAILED,
                    "%s got %u, which was no refusal of eclusa's", subject, status);
    else if (status == 403 && !slice_is(code, "sandbox_paused"))
        doctor_note(examination, check, should_pass ? RESULT_FAILED : RESULT_OK,
                    "%s is refused (%.*s)", subject, SLICE_ARGS(code));
    else
        doctor_note(examination, check, RESULT_FAILED,
                    "%s was not refused by the policy, and got %u (%.*s)", subject, status,
                    SLICE_ARGS(code));
}

static void visit_each(const struct examination *examination, const struct proxy *proxy,
                       struct strings targets, bool should_pass)
{
    for (size_t i = 0; i < targets.count; i++) {
        CLEANUP(visit_free) struct visit visit;
        pay_visit(examination, proxy, targets.items[i], &visit);
        judge_visit(examination, &visit, targets.items[i], should_pass);
    }
}

static bool check_answer(const struct examination *examination, struct proxy *proxy,
                         const struct visit *probe)
{
    const char *label = buffer_string(&proxy->label);
    if (!probe->connect_status)
        doctor_note(examination, "proxy", RESULT_FAILED, "%s", probe->error.message);
    else if (probe->connect_status != 200)
        doctor_note(examination, "proxy", RESULT_FAILED, "%s answers %u %.*s", label,
                    probe->connect_status, SLICE_ARGS(probe->reply->phrase));
    else if (!reply_refusal(probe->reply).length)
        doctor_note(examination, "proxy", RESULT_FAILED, "%s answers, but not as eclusa does",
                    label);
    else
        doctor_note(examination, "proxy", RESULT_OK, "%s answers, and knows this sandbox", label);
    return sk_X509_num(probe->chain) > 0;
}

void doctor_check_proxy(const struct examination *examination)
{
    CLEANUP(proxy_free) struct proxy proxy;
    CLEANUP(visit_free) struct visit probe = {0};
    if (proxy_find(&proxy, examination->proxy, &probe.error))
        pay_visit(examination, &proxy, PROBE_HOST, &probe);
    if (!check_answer(examination, &proxy, &probe)) {
        doctor_note(examination, "ca", RESULT_UNCHECKED, "that needs the proxy");
        doctor_note(examination, "refusal", RESULT_UNCHECKED, "that needs the proxy");
        return;
    }
    check_trust(examination, probe.chain);
    if (!examination->denied.count)
        judge_visit(examination, &probe, "a name that nobody has", false);
    visit_each(examination, &proxy, examination->denied, false);
    visit_each(examination, &proxy, examination->allowed, true);
}
