#include "certs/vet.h"

#include "certs/describe.h"

#include <openssl/core_names.h>

#define RSA_BITS_MIN 2048
#define RSA_BITS_MAX 8192 /* Go takes no more */
#define SECURITY_LEVEL 2  /* 112 bits, as Python and Debian ask */

/* A name that no constraint would single out, to permit or to exclude. */
#define ANY_HOST SLICE("trial.eclusa.invalid")

DEFINE_CLEANUP(NAME_CONSTRAINTS, NAME_CONSTRAINTS_free)
DEFINE_CLEANUP(X509_STORE_CTX, X509_STORE_CTX_free)

/* One certificate of the chain. */
struct link {
    X509 *certificate;
    int cas_below;
    bool is_root;
    struct buffer *faults;
};

PRINTF_LIKE(2, 3) static void fault(const struct link *link, const char *format, ...)
{
    struct error cause;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&cause, format, arguments);
    va_end(arguments);
    buffer_printf(link->faults, "\"%s\" %s\n", describe_subject(link->certificate).text,
                  cause.message);
}

static void check_authority(const struct link *link)
{
    uint32_t flags = X509_get_extension_flags(link->certificate);
    long allowed = X509_get_pathlen(link->certificate);
    if (!(flags & EXFLAG_CA))
        fault(link, "is not a CA: it needs basicConstraints with CA:TRUE");
    else if (!(flags & EXFLAG_BCONS_CRITICAL))
        fault(link, "has basicConstraints that are not marked critical");
    if (allowed >= 0 && allowed < link->cas_below)
        fault(link, "has a path length of %ld, and needs %d for the CAs below it", allowed,
              link->cas_below);
}

static void check_usage(const struct link *link)
{
    if (!(X509_get_extension_flags(link->certificate) & EXFLAG_KUSAGE))
        fault(link, "has no keyUsage: it needs one with keyCertSign");
    else if (!(X509_get_key_usage(link->certificate) & KU_KEY_CERT_SIGN))
        fault(link, "has a keyUsage without keyCertSign");
    /* Without the extension, all bits are set. OpenSSL does not take anyExtendedKeyUsage. */
    if (!(X509_get_extended_key_usage(link->certificate) & XKU_SSL_SERVER))
        fault(link, "has an extendedKeyUsage without serverAuth");
}

static void check_identifiers(const struct link *link)
{
    if (!X509_get0_subject_key_id(link->certificate))
        fault(link, "has no subjectKeyIdentifier");
    if (!link->is_root && !X509_get0_authority_key_id(link->certificate))
        fault(link, "has no authorityKeyIdentifier with a key id");
}

static void check_critical_extensions(const struct link *link)
{
    for (int i = 0; i < X509_get_ext_count(link->certificate); i++) {
        X509_EXTENSION *extension = X509_get_ext(link->certificate, i);
        char name[80] = "";
        OBJ_obj2txt(name, sizeof name, X509_EXTENSION_get_object(extension), 0);
        if (X509_EXTENSION_get_critical(extension) && !X509_supported_extension(extension))
            fault(link, "has a critical extension that clients do not take as such: %s", name);
    }
}

static void check_validity(const struct link *link)
{
    int64_t now = clock_wall();
    if (now < certificate_start(link->certificate))
        fault(link, "is not valid until %s",
              describe_time(certificate_start(link->certificate)).text);
    if (now >= certificate_end(link->certificate))
        fault(link, "expired at %s", describe_time(certificate_end(link->certificate)).text);
}

static bool has_usual_curve(const EVP_PKEY *key)
{
    char name[80];
    int spelt_out = 0;
    EVP_PKEY_get_int_param(key, OSSL_PKEY_PARAM_EC_DECODED_FROM_EXPLICIT_PARAMS, &spelt_out);
    int curve = EVP_PKEY_get_group_name(key, name, sizeof name, NULL) ? OBJ_sn2nid(name) : 0;
    return !spelt_out &&
           (curve == NID_X9_62_prime256v1 || curve == NID_secp384r1 || curve == NID_secp521r1);
}

static void check_key(const struct link *link)
{
    const EVP_PKEY *key = X509_get0_pubkey(link->certificate);
    int kind = key ? EVP_PKEY_get_base_id(key) : NID_undef, bits = EVP_PKEY_get_bits(key);
    if (kind == EVP_PKEY_RSA && (bits < RSA_BITS_MIN || bits > RSA_BITS_MAX))
        fault(link, "has an RSA key of %d bits: it needs %d to %d", bits, RSA_BITS_MIN,
              RSA_BITS_MAX);
    else if (kind == EVP_PKEY_EC && !has_usual_curve(key))
        fault(link, "has an EC key whose curve is not P-256, P-384 or P-521, given by name");
    else if (kind != EVP_PKEY_RSA && kind != EVP_PKEY_EC)
        fault(link, "has a key of type %s: it needs RSA or EC", OBJ_nid2sn(kind));
}

/* Nobody relies on a root's signature of itself. */
static void check_digest(const struct link *link)
{
    int digest = NID_undef;
    X509_get_signature_info(link->certificate, &digest, NULL, NULL, NULL);
    if (!link->is_root && digest != NID_sha256 && digest != NID_sha384 && digest != NID_sha512)
        fault(link, "is signed with %s: it needs SHA-256, SHA-384 or SHA-512",
              OBJ_nid2ln(X509_get_signature_nid(link->certificate)));
}

static void check_link(const struct link *link)
{
    static void (*const checks[])(const struct link *) = {
        check_authority, check_usage, check_identifiers, check_critical_extensions,
        check_validity,  check_key,   check_digest,
    };
    /* OpenSSL then answers no question about any of them. */
    if (X509_get_extension_flags(link->certificate) & EXFLAG_INVALID) {
        fault(link, "has an extension that is malformed, or is there twice");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        checks[i](link);
}

static void add_subtrees(struct buffer *out, const char *word, STACK_OF(GENERAL_SUBTREE) * subtrees)
{
    for (int i = 0; i < sk_GENERAL_SUBTREE_num(subtrees); i++) {
        const GENERAL_NAME *base = sk_GENERAL_SUBTREE_value(subtrees, i)->base;
        if (base->type != GEN_DNS && base->type != GEN_IPADD && base->type != GEN_DIRNAME)
            continue; /* a leaf has no such name */
        buffer_printf(out, "%s%s", buffer_length(out) ? ", " : "", word);
        if (base->type == GEN_DNS)
            buffer_printf(out, " %.*s", base->d.dNSName->length, base->d.dNSName->data);
        else if (base->type == GEN_DIRNAME)
            buffer_printf(out, " subjects under \"%s\"", describe_name(base->d.dirn).text);
        else
            buffer_printf(out, " a range of IPv%d addresses", base->d.ip->length == 8 ? 4 : 6);
    }
}

void vet_describe_constraints(const struct issuer *issuer, struct buffer *out)
{
    for (int i = 0; i < sk_X509_num(issuer->chain); i++) {
        CLEANUP(NAME_CONSTRAINTS_free_at)
        NAME_CONSTRAINTS *constraints =
            X509_get_ext_d2i(sk_X509_value(issuer->chain, i), NID_name_constraints, NULL, NULL);
        if (constraints) {
            add_subtrees(out, "only", constraints->permittedSubtrees);
            add_subtrees(out, "not", constraints->excludedSubtrees);
        }
    }
}

/* A leaf that is issued, and verified, as a client's would be. */
struct trial {
    const struct issuer *issuer;
    const struct host *host;
    bool faulted_before; /* so most of what fails now would only repeat that */
    struct buffer *faults;
};

static void fault_constraints(const struct trial *trial, const struct link *link, bool is_leaf)
{
    SCOPED_BUFFER(names);
    vet_describe_constraints(trial->issuer, &names);
    const char *list = buffer_string(&names);
    if (!is_leaf)
        fault(link, "is outside the name constraints above it (%s)", list);
    else if (slice_equal(host_name(trial->host), ANY_HOST))
        buffer_printf(trial->faults,
                      "name constraints (%s) keep it from signing for every host; if that is "
                      "meant, name those that it must serve with --host\n",
                      list);
    else
        buffer_printf(trial->faults, "name constraints (%s) forbid \"%s\"\n", list,
                      describe_subject(link->certificate).text);
}

/* Goes on after each objection, to hear them all. */
static int note_objection(int passed, X509_STORE_CTX *context)
{
    if (passed)
        return 1;
    const struct trial *trial = X509_STORE_CTX_get_app_data(context);
    X509 *culprit = X509_STORE_CTX_get_current_cert(context);
    struct link link = {.certificate = culprit ? culprit : issuer_certificate(trial->issuer),
                        .faults = trial->faults};
    int code = X509_STORE_CTX_get_error(context);
    if (code == X509_V_ERR_PERMITTED_VIOLATION || code == X509_V_ERR_EXCLUDED_VIOLATION)
        fault_constraints(trial, &link, X509_STORE_CTX_get_error_depth(context) == 0);
    else if (code == X509_V_ERR_NO_EXPLICIT_POLICY)
        fault(&link, "is under policyConstraints that require a policy, and leaves have none");
    else if (!trial->faulted_before)
        fault(&link, "fails strict verification: %s", X509_verify_cert_error_string(code));
    return 1;
}

static bool verify(struct trial *trial, X509 *leaf, struct error *error)
{
    CLEANUP(certificate_list_free_at) certificate_list *roots = NULL;
    certificate_list_add(&roots, allocated(X509_dup(issuer_root(trial->issuer))));
    CLEANUP(X509_STORE_CTX_free_at) X509_STORE_CTX *context = allocated(X509_STORE_CTX_new());
    if (!X509_STORE_CTX_init(context, NULL, leaf, trial->issuer->chain) ||
        !X509_STORE_CTX_set_app_data(context, trial) ||
        !X509_STORE_CTX_set_purpose(context, X509_PURPOSE_SSL_SERVER))
        return fail_openssl(error, "cannot verify a trial leaf");
    X509_STORE_CTX_set0_trusted_stack(context, roots);
    X509_STORE_CTX_set_verify_cb(context, note_objection);

    /* Java and Chromium check policies, and take any. */
    X509_VERIFY_PARAM *demands = X509_STORE_CTX_get0_param(context);
    X509_VERIFY_PARAM_set_flags(demands, X509_V_FLAG_X509_STRICT | X509_V_FLAG_POLICY_CHECK);
    X509_VERIFY_PARAM_set_auth_level(demands, SECURITY_LEVEL);
    return (X509_VERIFY_PARAM_add0_policy(demands, OBJ_nid2obj(NID_any_policy)) &&
            X509_verify_cert(context) == 1) ||
           fail_openssl(error, "cannot verify a trial leaf");
}

static void run_trial(struct trial *trial)
{
    struct error error;
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *key = certificate_new_key(&error);
    CLEANUP(X509_free_at)
    X509 *leaf = key ? issuer_sign(trial->issuer, trial->host, key, clock_wall(), &error) : NULL;
    if (!(leaf && verify(trial, leaf, &error)) && !buffer_length(trial->faults))
        buffer_printf(trial->faults, "%s\n", error.message);
}

void vet_issuer(const struct issuer *issuer, const struct host *hosts, size_t host_count,
                struct buffer *faults)
{
    struct link link = {.faults = faults};
    for (int i = 0; i < sk_X509_num(issuer->chain); i++) {
        link.certificate = sk_X509_value(issuer->chain, i);
        link.is_root = certificate_is_root(link.certificate);
        check_link(&link);
        /* RFC 5280, section 6.1.4: one that only renews a CA's key does not count. */
        link.cas_below += !(X509_get_extension_flags(link.certificate) & EXFLAG_SI);
    }
    if (!link.is_root)
        fault(&link, "is signed by \"%s\", which no file holds; give the chain up to its root",
              describe_name(X509_get_issuer_name(link.certificate)).text);

    struct host any = {.length = (uint8_t)ANY_HOST.length};
    memcpy(any.name, ANY_HOST.data, any.length);
    for (size_t i = 0; i < LARGER(host_count, 1); i++)
        run_trial(&(struct trial){issuer, host_count ? &hosts[i] : &any, buffer_length(faults) > 0,
                                  faults});
    ERR_clear_error();
}
