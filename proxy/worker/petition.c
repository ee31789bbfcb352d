#include "proxy/worker/petition.h"

#include "common/grant.h"
#include "common/host.h"
#include "common/wire.h"

/* Room for the names of all the secrets that one request can be granted, and their options. */
#define GRANTS_TEXT_MAX ((size_t)GRANTS_MAX * 2 * IDENTIFIER_MAX)

bool petition_is_too_long(const struct petition *petition)
{
    return petition->method.length + petition->overrides.length + petition->path.length +
               petition->query.length >
           PETITION_TEXT_MAX;
}

void petition_write(const struct petition *petition, struct buffer *out)
{
    wire_put_number(out, petition->ticket, 8);
    wire_put(out, slice_first(petition->rule, PETITION_NOTE_MAX));
    wire_put(out, slice_first(petition->reason, PETITION_NOTE_MAX));

    wire_put(out, petition->sandbox);
    wire_put(out, petition->method);
    wire_put(out, petition->overrides);
    wire_put_number(out, petition->websocket, 1);
    wire_put_number(out, petition->scheme, 1);
    wire_put(out, petition->host);
    wire_put_number(out, petition->port, 2);
    wire_put(out, petition->path);
    wire_put(out, petition->query);
    wire_put_number(out, petition->body_size, 8);
    wire_put(out, petition->secrets);
    wire_put(out, petition->terms);
    wire_put_number(out, petition->fingerprint, 8);
}

static bool is_sound(const struct petition *petition)
{
    struct error unused;
    struct host host;
    return !petition_is_too_long(petition) && petition->method.length && petition->port &&
           LARGER(petition->rule.length, petition->reason.length) <= PETITION_NOTE_MAX &&
           LARGER(petition->secrets.length, petition->terms.length) <= GRANTS_TEXT_MAX &&
           (petition->body_size <= INT64_MAX || petition->body_size == SIZE_UNKNOWN) &&
           identifier_check(petition->sandbox, "sandbox", &unused) &&
           host_parse(petition->host, &host, &unused) &&
           slice_equal(host_name(&host), petition->host);
}

bool petition_read(struct slice message, struct petition *petition)
{
    struct cursor body = {message, false};
    petition->ticket = cursor_number(&body, 8);
    petition->rule = cursor_take(&body);
    petition->reason = cursor_take(&body);

    petition->identity = body.rest;
    petition->sandbox = cursor_take(&body);
    petition->method = cursor_take(&body);
    petition->overrides = cursor_take(&body);
    petition->websocket = cursor_number(&body, 1);
    uint64_t scheme = cursor_number(&body, 1);
    petition->scheme = (enum scheme)SMALLER(scheme, SCHEME_HTTPS);
    petition->host = cursor_take(&body);
    petition->port = (uint16_t)cursor_number(&body, 2);
    petition->path = cursor_take(&body);
    petition->query = cursor_take(&body);
    petition->body_size = cursor_number(&body, 8);
    petition->secrets = cursor_take(&body);
    petition->terms = cursor_take(&body);
    petition->fingerprint = cursor_number(&body, 8);
    return cursor_finished(&body) && scheme == petition->scheme && is_sound(petition);
}
