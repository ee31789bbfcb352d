#include "proxy/http/http2_head.h"

#include <stdlib.h>

/* The length and the Host may be added. */
#define FIELDS_ADDED_MAX 2

struct field_place {
    uint32_t name_length, value_length;
    bool sensitive;
};

static void add_field(struct http2_block *block, struct slice name, struct slice value,
                      bool sensitive)
{
    struct field_place place = {(uint32_t)name.length, (uint32_t)value.length, sensitive};
    BUFFER_PUSH(&block->fields, place);
    buffer_add(&block->text, name);
    buffer_add(&block->text, value);
}

void http2_block_add(struct http2_block *block, struct slice name, struct slice value,
                     bool sensitive)
{
    block->size += name.length + value.length + strlen(": \r\n");
    if (block->size > HEAD_SIZE_MAX)
        block->wrong = head_too_long;
    else if (BUFFER_COUNT(&block->fields, struct field_place) > HEAD_FIELDS_MAX + 2)
        block->wrong = too_many_fields;
    if (block->wrong)
        return;
    if (!slice_is(name, "cookie")) {
        add_field(block, name, value, sensitive);
        return;
    }
    /* RFC 9113, section 8.2.3. */
    buffer_add_string(&block->cookies, buffer_length(&block->cookies) ? "; " : "");
    buffer_add(&block->cookies, value);
    block->cookies_sensitive |= sensitive;
}

struct pseudo_fields {
    struct slice scheme, authority, path, status;
};

/* nghttp2 has seen that those which must be there are, once each, and that there are no others. */
static void note_pseudo(struct pseudo_fields *pseudo, struct head *head, struct slice name,
                        struct slice value)
{
    if (slice_is(name, ":method"))
        head->method = value;
    else if (slice_is(name, ":scheme"))
        pseudo->scheme = value;
    else if (slice_is(name, ":authority"))
        pseudo->authority = value;
    else if (slice_is(name, ":path"))
        pseudo->path = value;
    else if (slice_is(name, ":status"))
        pseudo->status = value;
}

static flaw read_request(struct head *head, const struct pseudo_fields *pseudo, bool ends)
{
    bool connects = slice_is(head->method, "CONNECT");
    flaw wrong = validate_method(head->method);
    if (!wrong)
        wrong = validate_target(connects ? pseudo->authority : pseudo->path, head);
    if (wrong || connects)
        return wrong;
    if (head->url.authority.data)
        return "the target is not a path";
    if (!slice_is(pseudo->scheme, "https") && !slice_is(pseudo->scheme, "http"))
        return "the scheme is neither http nor https";

    /* If both are there, each is held to the name of the connection. */
    head->url.scheme = slice_is(pseudo->scheme, "https") ? SCHEME_HTTPS : SCHEME_HTTP;
    if (head_find(head, FIELD_HOST))
        head->url.authority = pseudo->authority;
    else if (pseudo->authority.data)
        wrong = validate_field(head, SLICE("host"), pseudo->authority);

    /* Some HTTP/1.1 origins want a length with these, even of nothing. */
    bool usually_has_body = slice_is(head->method, "POST") || slice_is(head->method, "PUT") ||
                            slice_is(head->method, "PATCH");
    if (!wrong && ends && usually_has_body && !head_find(head, FIELD_CONTENT_LENGTH))
        wrong = validate_field(head, SLICE("content-length"), SLICE("0"));
    return wrong;
}

static flaw read_block(struct head *head, const struct http2_block *block, struct slice text,
                       enum block kind, bool ends)
{
    struct pseudo_fields pseudo = {0};
    flaw wrong = NULL;
    BUFFER_FOREACH(const struct field_place, place, &block->fields) {
        struct slice name = slice_first(text, place->name_length),
                     value = {name.data + name.length, place->value_length};
        text = slice_after(text, name.length + value.length);
        if (name.length && name.data[0] == ':')
            note_pseudo(&pseudo, head, name, value);
        else if ((wrong = validate_field(head, name, value)))
            return wrong;
        else
            head->fields[head->count - 1].unindexed = place->sensitive;
    }

    uint64_t status = 0;
    if (kind == BLOCK_REPLY &&
        (!slice_to_number(pseudo.status, 999, &status) || status < 100 || status == 101))
        return "the status is malformed";
    head->status = (unsigned)status;
    if (kind == BLOCK_REQUEST)
        wrong = read_request(head, &pseudo, ends);
    if (!wrong && (head_find(head, FIELD_UPGRADE) || head_find(head, FIELD_TRANSFER_ENCODING)))
        wrong = "a header belongs to HTTP/1.1";
    return wrong ? wrong
                 : validate_block(head, kind, &(struct envelope){.framed = true, .goes_on = !ends});
}

struct part http2_block_finish(struct http2_block *block, enum block kind, bool ends)
{
    if (buffer_length(&block->cookies))
        add_field(block, SLICE("cookie"), buffer_slice(&block->cookies), block->cookies_sensitive);
    struct slice text = buffer_slice(&block->text);
    CLEANUP(head_free_at)
    struct head *head =
        head_new(BUFFER_COUNT(&block->fields, struct field_place) + FIELDS_ADDED_MAX, &text);
    flaw wrong = block->wrong ? block->wrong : read_block(head, block, text, kind, ends);
    http2_block_clear(block);
    return wrong ? part_faulty(wrong) : (struct part){.kind = PART_HEAD, .head = TAKE(head)};
}

void http2_block_clear(struct http2_block *block)
{
    buffer_truncate(&block->text, 0);
    buffer_truncate(&block->fields, 0);
    buffer_free(&block->cookies);
    block->size = 0;
    block->cookies_sensitive = false;
    block->wrong = NULL;
}

void http2_block_free(struct http2_block *block)
{
    http2_block_clear(block);
    buffer_free(&block->text);
    buffer_free(&block->fields);
}

/* Whether a value is in the compression table shows in the size of what follows. */
static void put(struct http2_fields *fields, struct slice name, struct slice value, bool secret)
{
    if (fields->count == COUNT_OF(fields->items))
        abort(); /* a head has its limit, and injection adds a few */
    fields->items[fields->count++] =
        (nghttp2_nv){(uint8_t *)name.data, (uint8_t *)(value.data ? value.data : ""), name.length,
                     value.length, secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE};
}

static struct slice spell(char (*digits)[20], uint64_t number)
{
    char *end = *digits + sizeof *digits, *start = end;
    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    return (struct slice){start, (size_t)(end - start)};
}

static void put_request_line(struct http2_fields *fields, const struct head *head,
                             enum scheme scheme)
{
    struct slice path = head->url.target;
    if (!path.length || path.data[0] == '?') {
        buffer_printf(&fields->path, "/%.*s", SLICE_ARGS(path));
        path = buffer_slice(&fields->path);
    }
    put(fields, SLICE(":method"), head->method, false);
    put(fields, SLICE(":scheme"), slice_of(scheme_name(scheme)), false);
    put(fields, SLICE(":authority"), head_find(head, FIELD_HOST)->value, false);
    put(fields, SLICE(":path"), path, slice_has(path, '?')); /* a query may hold a secret */
}

void http2_fields_make(struct http2_fields *fields, const struct head *head, enum scheme scheme)
{
    fields->count = 0;
    fields->path = (struct buffer){.secret = true};
    if (head->status)
        put(fields, SLICE(":status"), spell(&fields->status, head->status), false);
    else if (head->method.length)
        put_request_line(fields, head, scheme);

    for (const struct field *field = head->fields; field < head->fields + head->count; field++) {
        if (field->kind == FIELD_TE)
            put(fields, field->name, SLICE("trailers"), false);
        else if (field->kind != FIELD_CONTENT_LENGTH && field->kind != FIELD_HOST)
            put(fields, field->name, field->value, field->secret || field->unindexed);
        else if (field->kind == FIELD_CONTENT_LENGTH && head->status / 100 != 1 &&
                 head->status != 204)
            put(fields, field->name, spell(&fields->length, head->length), false);
    }
}

void http2_fields_free(struct http2_fields *fields)
{
    buffer_free(&fields->path);
}
