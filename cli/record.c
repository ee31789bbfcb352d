#include "cli/record.h"

#include "common/clock.h"
#include "common/reason.h"
#include "common/url.h"

struct slice record_text(const json_t *record, const char *key)
{
    const json_t *value = json_object_get(record, key);
    return json_is_string(value)
               ? (struct slice){json_string_value(value), json_string_length(value)}
               : SLICE("");
}

/* An `ask` that nobody approved is a refusal too. */
bool record_is_refusal(const json_t *record)
{
    return slice_is(record_text(record, "decision"), "deny") ||
           slice_is(record_text(record, "reason"), reason_info(REASON_APPROVAL_REQUIRED)->code);
}

int64_t time_of_text(struct slice text)
{
    int64_t time;
    bool whole_day;
    struct error unused;
    return clock_parse(text, &time, &whole_day, &unused) ? time : 0;
}

int64_t record_time(const json_t *record)
{
    int64_t began = time_of_text(record_text(record, "time"));
    return began ? began + (uint32_t)json_count(record, "duration_ms") : 0;
}

/* A CONNECT's scheme is tcp, and its port most likely HTTPS's. */
void record_add_place(struct buffer *out, const json_t *request, bool is_brief)
{
    const char *host = json_text(request, "host");
    long long port = json_count(request, "port");
    bool is_plain = strcmp(json_text(request, "scheme"), "http") == 0;
    buffer_printf(out, strchr(host, ':') ? "[%s]" : "%s", host);
    if (port && !(is_brief && port == scheme_port(is_plain ? SCHEME_HTTP : SCHEME_HTTPS)))
        buffer_printf(out, ":%lld", port);
    buffer_add_string(out, json_text(request, "path"));
    if (json_object_get(request, "query"))
        buffer_printf(out, "?%s", json_text(request, "query"));
}

void record_add_target(struct buffer *out, const json_t *request)
{
    if (*json_text(request, "scheme"))
        buffer_printf(out, "%s://", json_text(request, "scheme"));
    record_add_place(out, request, false);
}

const char *record_carries(const json_t *approval)
{
    if (strcmp(json_text(approval, "scheme"), scheme_name(SCHEME_TCP)) == 0)
        return "a tunnel: anything, unread";
    return json_is_true(json_object_get(approval, "websocket"))
               ? "a WebSocket: any messages, unread"
               : NULL;
}
