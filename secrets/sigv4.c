#include "secrets/sigv4.h"

#include "common/clock.h"
#include "common/text.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define UNSIGNED_PAYLOAD "UNSIGNED-PAYLOAD"
#define DAY_LENGTH 8

#define COPY_TO(array, slice) snprintf(array, sizeof(array), "%.*s", SLICE_ARGS(slice))

/* A parameter or a header, as it is signed. */
struct entry {
    struct buffer name, value;
};

static void entries_free(struct buffer *entries)
{
    BUFFER_FOREACH(struct entry, entry, entries) {
        buffer_free(&entry->name);
        buffer_free(&entry->value);
    }
    buffer_free(entries);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = slice_compare(buffer_slice(&a->name), buffer_slice(&b->name));
    return order ? order : slice_compare(buffer_slice(&a->value), buffer_slice(&b->value));
}

static void entries_sort(struct buffer *entries)
{
    if (entries->data)
        qsort(entries->data, BUFFER_COUNT(entries, struct entry), sizeof(struct entry),
              compare_entries);
}

static const struct field *find_field(const struct head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++)
        if (slice_is_nocase(head->fields[i].name, name))
            return &head->fields[i];
    return NULL;
}

static bool is_s3(const struct sigv4 *sigv4)
{
    return slice_lists(SLICE("s3,s3express,s3-outposts,s3-object-lambda"), ',',
                       slice_of(sigv4->service));
}

/* Appends "ID/DAY/REGION/SERVICE/aws4_request", if the request has one. */
static bool find_credential(const struct head *request, struct buffer *out)
{
    const struct field *field = find_field(request, "Authorization");
    struct slice text = field ? field->value : SLICE(""), item;
    if (slice_skip(&text, SLICE(ALGORITHM " "))) {
        while (http_list_next(&text, &item))
            if (slice_skip(&item, SLICE("Credential=")))
                buffer_add(out, item);
        return true;
    }
    for (text = target_query(request->url.target); slice_next(&text, '&', &item);)
        if (slice_skip(&item, SLICE("X-Amz-Credential="))) {
            text_decode_percent(out, item);
            return true;
        }
    return false;
}

static bool read_scope(struct slice credential, struct sigv4 *sigv4, struct error *error)
{
    struct slice service = {0}, region = {0};
    if (!slice_chop(&credential, SLICE("/aws4_request")) || slice_count(credential, '/') < 3 ||
        !slice_next_back(&credential, '/', &service) ||
        !slice_next_back(&credential, '/', &region) || !service.length ||
        service.length >= sizeof sigv4->service || region.length >= sizeof sigv4->region ||
        !slice_is_made_of(service, "-_.") || !slice_is_made_of(region, "-_."))
        return fail(error, "The request's AWS signature does not name a region and a service.");
    COPY_TO(sigv4->service, service);
    COPY_TO(sigv4->region, region);
    return true;
}

static bool is_hash(struct slice text)
{
    SCOPED_BUFFER(bytes);
    return text_decode_hex(&bytes, text) && buffer_length(&bytes) == SHA256_DIGEST_LENGTH;
}

/* A hash that the client states needs no checking here: the origin compares it with the body. */
static bool read_payload(const struct head *request, struct sigv4 *sigv4, struct error *error)
{
    const struct field *field = find_field(request, SIGV4_PAYLOAD);
    sigv4->needs_payload = !field && is_s3(sigv4);
    if (!field && !is_s3(sigv4)) {
        if (request->body == BODY_NONE)
            sigv4->payload = sigv4_hash_body(SLICE(""));
        return true;
    }

    struct slice mode = field ? field->value : SLICE(UNSIGNED_PAYLOAD);
    if (slice_ends_with(mode, SLICE("-EVENTS")))
        return fail(error, "Each event of this stream is signed, and the proxy cannot sign them "
                           "again. Use the operation that takes its input as one request.");
    if (!is_hash(mode) && !slice_is(mode, UNSIGNED_PAYLOAD) &&
        !slice_is(mode, "STREAMING-" UNSIGNED_PAYLOAD "-TRAILER"))
        return fail(error, "The proxy cannot sign this kind of payload again. Turn signed chunks "
                           "off: chunkedEncodingEnabled(false) in the SDK for Java, "
                           "UseChunkEncoding = false in .NET, enableAwsChunked = false in Kotlin.");
    COPY_TO(sigv4->payload.text, mode);
    return true;
}

enum sigv4_reading sigv4_read(const struct head *request, struct sigv4 *sigv4, struct error *error)
{
    *sigv4 = (struct sigv4){0};
    const struct field *field = find_field(request, "Authorization");
    if (field && slice_starts_with(field->value, SLICE("AWS4-ECDSA-"))) {
        error_set(error, "The proxy cannot sign with Signature Version 4A. Use an endpoint in one "
                         "region, and set AWS_AUTH_SCHEME_PREFERENCE=sigv4.");
        return SIGV4_REFUSED;
    }
    SCOPED_BUFFER(credential);
    if (!find_credential(request, &credential))
        return SIGV4_ABSENT;

    /* The time is ours, so that a sandbox cannot have a signature made for later. */
    struct tm parts;
    time_t now = (time_t)(clock_wall() / SECOND);
    strftime(sigv4->time, sizeof sigv4->time, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
    return read_scope(buffer_slice(&credential), sigv4, error) &&
                   read_payload(request, sigv4, error)
               ? SIGV4_READ
               : SIGV4_REFUSED;
}

static void add_hash(struct buffer *out, struct slice bytes)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    allocated(SHA256((const uint8_t *)bytes.data, bytes.length, hash));
    text_add_hex(out, SLICE_OF_BYTES(hash));
}

struct body_hash sigv4_hash_body(struct slice body)
{
    struct body_hash hash;
    SCOPED_BUFFER(digits);
    add_hash(&digits, body);
    COPY_TO(hash.text, buffer_slice(&digits));
    return hash;
}

/* S3 takes the path as it is. Every other service tidies it, and escapes it a second time. */
static void add_path(struct buffer *out, const struct sigv4 *sigv4, struct slice path)
{
    if (is_s3(sigv4)) {
        buffer_add(out, path);
        return;
    }
    size_t start = buffer_length(out);
    for (struct slice rest = path, segment; slice_next(&rest, '/', &segment);) {
        if (!segment.length || slice_is(segment, "."))
            continue;
        buffer_add_char(out, '/');
        text_encode_percent(out, segment);
    }
    if (buffer_length(out) == start || slice_ends_with(path, SLICE("/")))
        buffer_add_char(out, '/');
}

static void add_respelt(struct buffer *out, struct slice text)
{
    SECRET_BUFFER(plain);
    for (struct slice word; slice_next(&text, '+', &word);) {
        text_decode_percent(&plain, word);
        if (text.data)
            buffer_add_char(&plain, ' ');
    }
    text_encode_percent(out, buffer_slice(&plain));
}

static void add_query(struct buffer *out, struct slice query)
{
    CLEANUP(entries_free) struct buffer entries = {0};
    for (struct slice parameter, name, value; slice_next(&query, '&', &parameter);) {
        if (!parameter.length)
            continue;
        struct entry entry = {.value.secret = true};
        slice_cut(parameter, '=', &name, &value);
        add_respelt(&entry.name, name);
        add_respelt(&entry.value, value);
        BUFFER_PUSH(&entries, entry);
    }
    entries_sort(&entries);
    BUFFER_FOREACH(const struct entry, entry, &entries) {
        if (entry != BUFFER_ITEMS(&entries, struct entry))
            buffer_add_char(out, '&');
        buffer_add(out, buffer_slice(&entry->name));
        buffer_add_char(out, '=');
        buffer_add(out, buffer_slice(&entry->value));
    }
}

/* Those that AWS insists on, whichever the client chose. Others may yet change on the way. */
static bool is_signed(struct slice name)
{
    return slice_is_nocase(slice_first(name, strlen("x-amz-")), "x-amz-") ||
           http_list_has(SLICE("host, content-type, content-md5"), name);
}

static void add_squeezed(struct buffer *out, struct slice value)
{
    bool after_space = false;
    for (size_t i = 0; i < value.length; i++) {
        bool space = value.data[i] == ' ' || value.data[i] == '\t';
        if (!space || !after_space)
            buffer_add_char(out, (char)(space ? ' ' : value.data[i]));
        after_space = space;
    }
}

/* The values of a repeated header are joined, in the order that they came in. */
static void enter_field(struct buffer *entries, const struct field *field)
{
    BUFFER_FOREACH(struct entry, earlier, entries)
        if (slice_equal_nocase(buffer_slice(&earlier->name), field->name)) {
            buffer_add_char(&earlier->value, ',');
            add_squeezed(&earlier->value, field->value);
            return;
        }
    struct entry entry = {.value.secret = field->secret};
    for (size_t i = 0; i < field->name.length; i++)
        buffer_add_char(&entry.name, ascii_lower(field->name.data[i]));
    add_squeezed(&entry.value, field->value);
    BUFFER_PUSH(entries, entry);
}

static void add_headers(struct buffer *out, struct buffer *names, const struct head *head)
{
    CLEANUP(entries_free) struct buffer entries = {0};
    for (size_t i = 0; i < head->count; i++)
        if (is_signed(head->fields[i].name))
            enter_field(&entries, &head->fields[i]);
    entries_sort(&entries);
    BUFFER_FOREACH(struct entry, entry, &entries) {
        buffer_printf(names, "%s%s", buffer_length(names) ? ";" : "", buffer_string(&entry->name));
        buffer_printf(out, "%s:%s\n", buffer_string(&entry->name), buffer_string(&entry->value));
    }
}

/* Replaces the key with its MAC of the text. */
static void chain(struct buffer *key, struct slice text)
{
    uint8_t mac[SHA256_DIGEST_LENGTH];
    allocated(HMAC(EVP_sha256(), key->data, (int)buffer_length(key), (const uint8_t *)text.data,
                   text.length, mac, NULL));
    buffer_free(key);
    buffer_add(key, SLICE_OF_BYTES(mac));
    explicit_bzero(mac, sizeof mac);
}

void sigv4_sign(const struct sigv4 *sigv4, const struct aws_keys *keys, const struct head *head,
                struct buffer *out)
{
    SECRET_BUFFER(canonical);
    SCOPED_BUFFER(names);
    buffer_printf(&canonical, "%.*s\n", SLICE_ARGS(head->method));
    add_path(&canonical, sigv4, target_path(head->url.target));
    buffer_add_char(&canonical, '\n');
    add_query(&canonical, target_query(head->url.target));
    buffer_add_char(&canonical, '\n');
    add_headers(&canonical, &names, head);
    buffer_printf(&canonical, "\n%s\n%s", buffer_string(&names), sigv4->payload.text);

    SCOPED_BUFFER(scope);
    SCOPED_BUFFER(statement);
    buffer_printf(&scope, "%.*s/%s/%s/aws4_request", DAY_LENGTH, sigv4->time, sigv4->region,
                  sigv4->service);
    buffer_printf(&statement, ALGORITHM "\n%s\n%s\n", sigv4->time, buffer_string(&scope));
    add_hash(&statement, buffer_slice(&canonical));

    SECRET_BUFFER(key);
    buffer_add_string(&key, "AWS4");
    buffer_add(&key, buffer_slice(&keys->parts[AWS_SECRET_KEY]));
    for (struct slice rest = buffer_slice(&scope), step; slice_next(&rest, '/', &step);)
        chain(&key, step);
    chain(&key, buffer_slice(&statement));

    buffer_printf(out, ALGORITHM " Credential=%.*s/%s, SignedHeaders=%s, Signature=",
                  SLICE_ARGS(buffer_slice(&keys->parts[AWS_KEY_ID])), buffer_string(&scope),
                  buffer_string(&names));
    text_add_hex(out, buffer_slice(&key));
}
