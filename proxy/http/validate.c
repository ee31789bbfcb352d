#include "proxy/http/validate.h"

#define BAD_REQUEST 400
#define FIELDS_TOO_LARGE 431

const char target_too_long[] = "the target is over 16 KiB long";
const char head_too_long[] = "the headers are over 64 KiB long";
const char too_many_fields[] = "there are more than 256 headers";

struct part part_faulty(flaw wrong)
{
    bool too_large = wrong == head_too_long || wrong == too_many_fields;
    return part_malformed(too_large                  ? FIELDS_TOO_LARGE
                          : wrong == target_too_long ? URI_TOO_LONG
                                                     : BAD_REQUEST,
                          wrong);
}

flaw validate_method(struct slice method)
{
    return http_is_token(method) && method.length <= METHOD_LENGTH_MAX ? NULL : "this is not HTTP";
}

flaw validate_target(struct slice target, struct head *head)
{
    if (target.length > HEAD_TARGET_MAX)
        return target_too_long;
    for (size_t i = 0; i < target.length; i++)
        if ((uint8_t)target.data[i] <= ' ' || target.data[i] == 0x7f || target.data[i] == '#')
            return "the target holds a control character or a \"#\"";

    if (slice_is(head->method, "CONNECT"))
        head->url = (struct url){.scheme = SCHEME_TCP, .authority = target};
    else if (slice_starts_with(target, SLICE("/")) ||
             (slice_is(target, "*") && slice_is(head->method, "OPTIONS")))
        head->url = (struct url){.scheme = SCHEME_HTTP, .target = target};
    else if (!url_split(target, &head->url) || head->url.scheme == SCHEME_TCP)
        return "the target is neither a path nor an http or https URL";
    return NULL;
}

flaw validate_field(struct head *head, struct slice name, struct slice value)
{
    if (!http_is_token(name))
        return "a header's name is malformed, or has a space before its colon";
    if (!http_is_field_value(value))
        return "a header's value holds a control character";
    head_add(head, (struct field){name, slice_trim(value), field_kind_of(name), false});
    return NULL;
}

static size_t count_kind(const struct head *head, enum field_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++)
        count += head->fields[i].kind == kind;
    return count;
}

/* Some origins repeat a length. If every copy agrees, the first stands for all. */
static void drop_repeated_lengths(struct head *head)
{
    const struct field *first = head_find(head, FIELD_CONTENT_LENGTH);
    for (size_t i = head->count; first && &head->fields[--i] != first;)
        if (head->fields[i].kind == FIELD_CONTENT_LENGTH &&
            slice_equal(head->fields[i].value, first->value))
            head_remove(head, i);
}

/* RFC 9112, section 6.3, with every case that it calls suspicious refused. */
static flaw find_body(struct head *head, const struct envelope *envelope, enum body otherwise)
{
    const struct field *length = head_find(head, FIELD_CONTENT_LENGTH);
    const struct field *coding = head_find(head, FIELD_TRANSFER_ENCODING);
    if (count_kind(head, FIELD_CONTENT_LENGTH) + count_kind(head, FIELD_TRANSFER_ENCODING) > 1)
        return "the body's length is given more than once";
    if (coding && (envelope->old_version || !slice_is_nocase(coding->value, "chunked")))
        return "the only transfer coding is \"chunked\", in HTTP/1.1";
    if (length && !slice_to_number(length->value, INT64_MAX, &head->length))
        return "Content-Length is not a number";

    /* In HTTP/2, trailers may follow even a length of nothing. */
    if (length)
        head->body = head->length || envelope->goes_on ? BODY_SIZED : BODY_NONE;
    else
        head->body = coding ? BODY_STREAMED : otherwise;
    return NULL;
}

static bool names_websocket(const struct head *head)
{
    for (const struct field *field = head->fields; field < head->fields + head->count; field++)
        if (field->kind == FIELD_UPGRADE && http_list_has(field->value, SLICE("websocket")))
            return true;
    return false;
}

/* Clients offer h2c and TLS unasked, and carry on without. Those are dropped with their header. */
static bool needs_other_upgrade(const struct head *head)
{
    const struct field *upgrade = head_find(head, FIELD_UPGRADE);
    struct slice list = upgrade ? upgrade->value : SLICE(""), protocol;
    while (!head->websocket && http_list_next(&list, &protocol))
        if (!slice_is_nocase(protocol, "h2c") && !slice_is_nocase(slice_first(protocol, 4), "TLS/"))
            return true;
    return false;
}

static flaw check_request(struct head *head, const struct envelope *envelope)
{
    bool connects = head->url.scheme == SCHEME_TCP;
    size_t hosts = count_kind(head, FIELD_HOST);
    if (hosts > 1 || (hosts == 0 && !envelope->old_version && !connects))
        return "there must be one Host header";
    if (count_kind(head, FIELD_PROXY_AUTHORIZATION) > 1)
        return "there is more than one Proxy-Authorization header";

    const struct field *credentials = head_find(head, FIELD_PROXY_AUTHORIZATION);
    if (credentials)
        head->proxy_authorization = credentials->value;
    head->websocket = !connects && names_websocket(head);
    flaw wrong =
        find_body(head, envelope, envelope->goes_on && !connects ? BODY_STREAMED : BODY_NONE);
    if (!wrong && connects && head->body != BODY_NONE)
        wrong = "a CONNECT has no body";
    if (!wrong && !connects && needs_other_upgrade(head))
        wrong =
            "the only upgrade is to WebSocket; other protocols need a rule with \"tunnel: true\"";
    if (!wrong && head->websocket &&
        (head->body != BODY_NONE || !slice_is(head->method, "GET") || envelope->old_version))
        wrong = "a WebSocket starts with an HTTP/1.1 GET that has no body";
    return wrong;
}

static flaw check_reply(struct head *head, const struct envelope *envelope)
{
    head->websocket = head->status == 101;
    if (head->websocket && !names_websocket(head))
        return "it switches to a protocol that was not asked for";
    drop_repeated_lengths(head);
    flaw wrong = find_body(head, envelope,
                           !envelope->framed   ? BODY_UNTIL_CLOSE
                           : envelope->goes_on ? BODY_STREAMED
                                               : BODY_NONE);
    if (head->status < 200 || head->status == 204)
        head->length = 0;
    if (head->status < 200 || head->status == 204 || head->status == 304)
        head->body = BODY_NONE;
    return wrong;
}

/* Marks the fields that a Connection header claims for this hop. It cannot claim those we read. */
static flaw mark_nominated(struct head *head, struct envelope *envelope)
{
    size_t options = 0;
    for (size_t i = 0; i < head->count; i++) {
        struct slice list = head->fields[i].value, option;
        while (head->fields[i].kind == FIELD_CONNECTION && http_list_next(&list, &option)) {
            if (++options > HEAD_FIELDS_MAX)
                return "the Connection header is too long";
            envelope->last_on_connection |= slice_is_nocase(option, "close");
            for (struct field *field = head->fields; field < head->fields + head->count; field++)
                if (field->kind == FIELD_OTHER && slice_equal_nocase(field->name, option))
                    field->kind = FIELD_HOP_BY_HOP;
        }
    }
    return NULL;
}

static bool is_end_to_end(const struct field *field, enum block block)
{
    switch (field->kind) {
    case FIELD_OTHER:
        return true;
    case FIELD_HOST:
    case FIELD_METHOD_OVERRIDE:
    case FIELD_CONTENT_LENGTH:
        return block != BLOCK_TRAILERS;
    case FIELD_TE: /* trailers are relayed, so the client's word on them holds for us */
        return block == BLOCK_REQUEST && slice_is_nocase(field->value, "trailers");
    default:
        return false;
    }
}

flaw validate_block(struct head *head, enum block block, struct envelope *envelope)
{
    flaw wrong = NULL;
    if (block != BLOCK_TRAILERS)
        wrong =
            block == BLOCK_REQUEST ? check_request(head, envelope) : check_reply(head, envelope);
    if (!wrong && block != BLOCK_TRAILERS)
        wrong = mark_nominated(head, envelope);

    size_t kept = 0;
    for (size_t i = 0; i < head->count; i++)
        if (is_end_to_end(&head->fields[i], block))
            head->fields[kept++] = head->fields[i];
    head->count = kept;
    return wrong;
}
