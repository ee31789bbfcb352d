#include "certs/ca.h"

#include "certs/ca_file.h"
#include "certs/keystore.h"
#include "certs/roots.h"
#include "common/file.h"
#include "common/home.h"

#define PEM_SIZE_MAX (16 * MIB)

void ca_place_close(struct ca_place *place)
{
    buffer_free(&place->passphrase);
    buffer_free(&place->mac_key);
}

static bool home_has(const char *home, const char *name)
{
    CLEANUP(string_free) char *path = string_format("%s/%s", home, name);
    return file_exists(path);
}

bool ca_exists(const char *home)
{
    return home_has(home, CA_KEY_FILE) || home_has(home, CA_CERTIFICATE_FILE);
}

static void take_digest(struct slice text, uint8_t digest[SHA256_DIGEST_LENGTH])
{
    allocated(SHA256((const uint8_t *)text.data, text.length, digest));
}

bool ca_read(struct ca *ca, const struct ca_place *place, struct error *error)
{
    *ca = (struct ca){0};
    CLEANUP(string_free) char *path = string_format("%s/" CA_KEY_FILE, place->home);
    SCOPED_BUFFER(text);
    if (!file_exists(path))
        return fail(error,
                    "%s is missing; restore it, or remove %s/" CA_CERTIFICATE_FILE
                    " to start with a new CA",
                    path, place->home);
    if (!file_read(path, PEM_SIZE_MAX, &text, error))
        return false;
    take_digest(buffer_slice(&text), ca->file_digest);
    return ca_file_parse(buffer_slice(&text), place, ca) ||
           fail(error, "%s is damaged, or comes from another home; restore it from a backup", path);
}

bool ca_is_unchanged(const struct ca *ca, const char *home)
{
    CLEANUP(string_free) char *path = string_format("%s/" CA_KEY_FILE, home);
    SCOPED_BUFFER(text);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    if (!file_read(path, PEM_SIZE_MAX, &text, &(struct error){{0}}))
        return false;
    take_digest(buffer_slice(&text), digest);
    return memcmp(digest, ca->file_digest, sizeof digest) == 0;
}

void ca_close(struct ca *ca)
{
    issuer_clear(&ca->current);
    issuer_clear(&ca->next);
}

bool ca_advance(struct ca *ca, int64_t now)
{
    if (!ca_overlaps(ca) || now < ca->overlap_end)
        return false;
    issuer_move(&ca->current, &ca->next);
    ca->hurried = false;
    return true;
}

void ca_roots(const struct ca *ca, struct buffer *out)
{
    certificate_add_pem(issuer_root(&ca->current), out);
    if (ca_overlaps(ca) && X509_cmp(issuer_root(&ca->next), issuer_root(&ca->current)) != 0)
        certificate_add_pem(issuer_root(&ca->next), out);
}

bool ca_bundle(const struct ca *ca, struct buffer *out, struct error *error)
{
    const char *roots = system_roots_file();
    ca_roots(ca, out);
    if (roots)
        return file_read(roots, PEM_SIZE_MAX, out, error);
    report("warning: this system has no root certificates; install ca-certificates");
    return true;
}

static bool is_published(const char *home, const char *name, const struct buffer *contents)
{
    CLEANUP(string_free) char *path = string_format("%s/%s", home, name);
    SCOPED_BUFFER(present);
    return file_read(path, PEM_SIZE_MAX, &present, &(struct error){{0}}) &&
           slice_equal(buffer_slice(&present), buffer_slice(contents));
}

/* Readable by all, since a sandbox that mounts the file may run as another user. */
static bool publish(const char *home, const char *name, const struct buffer *contents,
                    struct error *error)
{
    CLEANUP(string_free) char *path = string_format("%s/%s", home, name);
    return is_published(home, name, contents) ||
           file_replace(path, buffer_slice(contents), 0644, error);
}

bool ca_publish_bundle(const struct ca *ca, const char *home, struct error *error)
{
    SCOPED_BUFFER(bundle);
    SCOPED_BUFFER(keystore);
    if (!ca_bundle(ca, &bundle, error))
        return false;
    keystore_from_bundle(buffer_slice(&bundle), &keystore);
    return publish(home, CA_BUNDLE_FILE, &bundle, error) &&
           publish(home, CA_JAVA_FILE, &keystore, error);
}

static bool refresh_bundle(const struct ca *ca, const char *home, struct error *error)
{
    return !home_has(home, CA_BUNDLE_FILE) || ca_publish_bundle(ca, home, error);
}

/* The roots' own file is right only when the bundle is too, so it alone need be compared. */
bool ca_mend(const struct ca *ca, const char *home, struct error *error)
{
    SCOPED_BUFFER(roots);
    ca_roots(ca, &roots);
    return is_published(home, CA_CERTIFICATE_FILE, &roots) ||
           (refresh_bundle(ca, home, error) && publish(home, CA_CERTIFICATE_FILE, &roots, error));
}

/* An overlap must not begin to run out while the files that sandboxes read lack the new root. */
static bool publish_ahead(const struct ca *ca, const char *home, struct error *error)
{
    SCOPED_BUFFER(roots);
    ca_roots(ca, &roots);
    return publish(home, CA_CERTIFICATE_FILE, &roots, error) && refresh_bundle(ca, home, error);
}

bool ca_save(const struct ca *ca, const struct ca_place *place, struct error *error)
{
    CLEANUP(string_free) char *path = string_format("%s/" CA_KEY_FILE, place->home);
    SCOPED_BUFFER(text);
    return ca_file_format(ca, place, &text, error) &&
           (!ca_overlaps(ca) || publish_ahead(ca, place->home, error)) &&
           file_replace(path, buffer_slice(&text), 0600, error);
}

bool ca_open(struct ca *ca, const struct ca_place *place, struct error *error)
{
    *ca = (struct ca){0};
    int64_t now = clock_wall();
    bool is_new = !ca_exists(place->home);
    if (!(is_new ? issuer_generate(&ca->current, now, error) : ca_read(ca, place, error)) ||
        ((is_new || ca_advance(ca, now)) && !ca_save(ca, place, error)))
        return false;
    if (now >= issuer_expiry(&ca->current))
        return fail(error, "the CA has expired; " CA_REMEDY);
    return ca_mend(ca, place->home, error);
}
