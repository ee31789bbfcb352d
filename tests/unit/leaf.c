#include "certs/keystore.h"
#include "certs/leaf_cache.h"
#include "certs/roots.h"
#include "tests/unit/unit.h"

#include <openssl/pem.h>

#define NOW (20000 * DAY)

struct issuer {
    EVP_PKEY *ca_key, *leaf_key;
    X509 *ca;
};

static struct issuer issuer_new(void)
{
    struct error error;
    struct issuer issuer = {allocated(certificate_new_key(&error)),
                            allocated(certificate_new_key(&error))};
    issuer.ca = allocated(certificate_new_ca(issuer.ca_key, NOW, &error));
    return issuer;
}

static void issuer_free(struct issuer *issuer)
{
    X509_free(issuer->ca);
    EVP_PKEY_free(issuer->ca_key);
    EVP_PKEY_free(issuer->leaf_key);
}

static X509 *issue(const struct issuer *issuer, const char *name, int64_t now)
{
    struct host host = a_host(name);
    struct error error;
    X509 *leaf = certificate_new_leaf(&host, issuer->leaf_key, issuer->ca, issuer->ca_key, now,
                                      LEAF_LIFETIME, &error);
    expect(name, leaf);
    return leaf;
}

/* Returns X509_V_OK, or what a strict client would object to. */
static int verify(const struct issuer *issuer, X509 *leaf, const char *name, int64_t now)
{
    X509_STORE *roots = allocated(X509_STORE_new());
    X509_STORE_CTX *context = allocated(X509_STORE_CTX_new());
    assert_true(X509_STORE_add_cert(roots, issuer->ca));
    assert_true(X509_STORE_CTX_init(context, roots, leaf, NULL));

    X509_VERIFY_PARAM *demands = X509_STORE_CTX_get0_param(context);
    X509_VERIFY_PARAM_set_flags(demands, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
    X509_VERIFY_PARAM_set_purpose(demands, X509_PURPOSE_SSL_SERVER);
    X509_VERIFY_PARAM_set_hostflags(demands, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    X509_VERIFY_PARAM_set_time(demands, now / SECOND);
    assert_true(a_host(name).literal ? X509_VERIFY_PARAM_set1_ip_asc(demands, name)
                                     : X509_VERIFY_PARAM_set1_host(demands, name, 0));

    int result = X509_verify_cert(context) == 1 ? X509_V_OK : X509_STORE_CTX_get_error(context);
    X509_STORE_CTX_free(context);
    X509_STORE_free(roots);
    return result;
}

TEST(a_leaf_is_strictly_valid_for_its_host_and_no_other)
{
    SCOPED_BUFFER(longest);
    add_repeated(&longest, "a.", 126);
    buffer_add_char(&longest, 'b');
    const char *end = buffer_string(&longest) + HOST_LENGTH_MAX;
    const char *const names[] = {
        "api.test",    "localhost", "_a.b-c.test", "xn--bcher-kva.test",  "192.0.2.7",
        "2001:db8::7", end - 63,    end - 65,      end - HOST_LENGTH_MAX,
    };
    CLEANUP(issuer_free) struct issuer issuer = issuer_new();
    for (EACH(name, names)) {
        CLEANUP(X509_free_at) X509 *leaf = issue(&issuer, *name, NOW);
        expect(*name, verify(&issuer, leaf, *name, NOW) == X509_V_OK);
        expect(*name, verify(&issuer, leaf, "other.test", NOW) == X509_V_ERR_HOSTNAME_MISMATCH);
        expect(*name, X509_check_ca(leaf) == 0);
    }
}

TEST(a_leaf_suits_a_slow_clock_and_expires)
{
    CLEANUP(issuer_free) struct issuer issuer = issuer_new();
    CLEANUP(X509_free_at) X509 *leaf = issue(&issuer, "a.test", NOW);
    assert_int_equal(verify(&issuer, leaf, "a.test", NOW - 12 * HOUR), X509_V_OK);
    assert_int_equal(verify(&issuer, leaf, "a.test", NOW + LEAF_LIFETIME - SECOND), X509_V_OK);
    assert_int_equal(verify(&issuer, leaf, "a.test", NOW + LEAF_LIFETIME + SECOND),
                     X509_V_ERR_CERT_HAS_EXPIRED);
}

TEST(serial_numbers_and_the_names_of_cas_do_not_repeat)
{
    CLEANUP(issuer_free) struct issuer one = issuer_new();
    CLEANUP(issuer_free) struct issuer other = issuer_new();
    CLEANUP(X509_free_at) X509 *first = issue(&one, "a.test", NOW);
    CLEANUP(X509_free_at) X509 *second = issue(&one, "a.test", NOW);
    assert_int_not_equal(X509_issuer_and_serial_cmp(first, second), 0);
    assert_int_not_equal(X509_subject_name_cmp(one.ca, other.ca), 0);
}

TEST(a_leaf_and_its_key_survive_export)
{
    CLEANUP(issuer_free) struct issuer issuer = issuer_new();
    CLEANUP(X509_free_at) X509 *leaf = issue(&issuer, "a.test", NOW);
    SCOPED_BUFFER(leaf_der);
    SECRET_BUFFER(key_der);
    certificate_export(leaf, &leaf_der);
    private_key_export(issuer.leaf_key, &key_der);

    CLEANUP(X509_free_at) X509 *copy = certificate_import(buffer_slice(&leaf_der));
    CLEANUP(EVP_PKEY_free_at) EVP_PKEY *key = private_key_import(buffer_slice(&key_der));
    assert_int_equal(verify(&issuer, copy, "a.test", NOW), X509_V_OK);
    assert_int_equal(X509_check_private_key(copy, key), 1);
}

TEST(a_cached_leaf_is_renewed_at_half_its_life)
{
    CLEANUP(issuer_free) struct issuer issuer = issuer_new();
    CLEANUP(leaf_cache_clear) struct leaf_cache cache = {0};
    int64_t half_life = NOW + LEAF_LIFETIME / 2;
    X509 *old = issue(&issuer, "a.test", NOW), *fresh = issue(&issuer, "a.test", half_life);

    leaf_cache_put(&cache, SLICE("a.test"), old);
    assert_null(leaf_cache_get(&cache, SLICE("b.test"), NOW));
    assert_ptr_equal(leaf_cache_get(&cache, SLICE("a.test"), half_life - 1), old);
    assert_null(leaf_cache_get(&cache, SLICE("a.test"), half_life));

    leaf_cache_put(&cache, SLICE("a.test"), fresh);
    assert_ptr_equal(leaf_cache_get(&cache, SLICE("a.test"), half_life), fresh);
    assert_int_equal(cache.by_host.count, 1);
}

TEST(a_cached_leaf_is_renewed_when_the_clock_goes_back)
{
    CLEANUP(issuer_free) struct issuer issuer = issuer_new();
    CLEANUP(leaf_cache_clear) struct leaf_cache cache = {0};
    leaf_cache_put(&cache, SLICE("a.test"), issue(&issuer, "a.test", NOW));
    assert_non_null(leaf_cache_get(&cache, SLICE("a.test"), NOW - BACKDATING));
    assert_null(leaf_cache_get(&cache, SLICE("a.test"), NOW - BACKDATING - 1));
}

TEST(a_full_cache_evicts_the_leaf_least_recently_used)
{
    CLEANUP(issuer_free) struct issuer issuer = issuer_new();
    CLEANUP(X509_free_at) X509 *leaf = issue(&issuer, "a.test", NOW);
    CLEANUP(leaf_cache_clear) struct leaf_cache cache = {0};
    for (int i = 0; i <= LEAF_CACHE_MAX; i++) {
        CLEANUP(string_free) char *name = string_format("h%d", i);
        assert_true(X509_up_ref(leaf));
        leaf_cache_put(&cache, slice_of(name), leaf);
        assert_non_null(leaf_cache_get(&cache, SLICE("h0"), NOW));
    }
    assert_int_equal(cache.by_host.count, LEAF_CACHE_MAX);
    assert_null(leaf_cache_get(&cache, SLICE("h1"), NOW));
    assert_non_null(leaf_cache_get(&cache, SLICE("h2"), NOW));
}

TEST(every_root_of_the_system_is_found_for_a_chain_that_names_it)
{
    if (!system_roots_file())
        skip();
    CLEANUP(BIO_free_all_at) BIO *bundle = BIO_new_file(system_roots_file(), "r");
    size_t count = 0;
    for (X509 *root; (root = PEM_read_bio_X509(bundle, NULL, NULL, NULL)); X509_free(root)) {
        X509_STORE *store = X509_STORE_new();
        roots_add_issuers(store, root);
        assert_non_null(X509_OBJECT_retrieve_by_subject(X509_STORE_get0_objects(store),
                                                        X509_LU_X509, X509_get_subject_name(root)));
        assert_in_range(sk_X509_OBJECT_num(X509_STORE_get0_objects(store)), 1, 4);
        X509_STORE_free(store);
        count++;
    }
    ERR_clear_error();
    assert_true(count > 0);
}

TEST(a_damaged_entry_changes_nothing_of_the_keystore)
{
#define ENTRY(text) "-----BEGIN CERTIFICATE-----\n" text "\n-----END CERTIFICATE-----\n"
    static const char *const entries[] = {ENTRY("not*base64"), ENTRY(""), ENTRY("AAAA"),
                                          ENTRY("MIIBszCCAVmgAwIBAgIU")};
    CLEANUP(issuer_free) struct issuer issuer = issuer_new();
    SCOPED_BUFFER(root);
    SCOPED_BUFFER(der);
    certificate_add_pem(issuer.ca, &root);
    certificate_export(issuer.ca, &der);
    const char *pem = buffer_string(&root);
    CLEANUP(string_free) char *sound = string_format("%s%s", pem, pem);
    SCOPED_BUFFER(whole);
    keystore_from_bundle(slice_of(sound), &whole);
    assert_true(buffer_length(&whole) > 2 * buffer_length(&der));

    for (EACH(entry, entries)) {
        CLEANUP(string_free) char *damaged = string_format("%s%s%s", pem, *entry, pem);
        SCOPED_BUFFER(store);
        keystore_from_bundle(slice_of(damaged), &store);
        expect(*entry, slice_equal(buffer_slice(&store), buffer_slice(&whole)));
    }
}

int run_leaf_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leaf_is_strictly_valid_for_its_host_and_no_other),
        cmocka_unit_test(a_leaf_suits_a_slow_clock_and_expires),
        cmocka_unit_test(serial_numbers_and_the_names_of_cas_do_not_repeat),
        cmocka_unit_test(a_leaf_and_its_key_survive_export),
        cmocka_unit_test(a_cached_leaf_is_renewed_at_half_its_life),
        cmocka_unit_test(a_cached_leaf_is_renewed_when_the_clock_goes_back),
        cmocka_unit_test(a_full_cache_evicts_the_leaf_least_recently_used),
        cmocka_unit_test(every_root_of_the_system_is_found_for_a_chain_that_names_it),
        cmocka_unit_test(a_damaged_entry_changes_nothing_of_the_keystore),
    };
    return cmocka_run_group_tests_name("leaf", tests, NULL, NULL);
}
