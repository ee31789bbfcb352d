#include "proxy/worker/refusal.h"

#include "common/text.h"

#define FIELDS_MAX 5

static void add_field(struct head *head, const char *name, struct slice value)
{
    head_add(head, (struct field){.name = slice_of(name), .value = value});
}

void refusal_send(struct stream *client, const struct refusal *refusal)
{
    const struct reason_info *info = reason_info(refusal->reason);
    SCOPED_BUFFER(phrase);
    SCOPED_BUFFER(proxy_status);
    SCOPED_BUFFER(body);

    buffer_printf(&phrase, "%s (eclusa: %s", info->code, info->summary);
    if (refusal->preset)
        buffer_printf(&phrase, "; the preset %s would", refusal->preset);
    buffer_add_char(&phrase, ')');
    buffer_printf(&proxy_status, "eclusa; error=%s; details=\"%s\"", info->proxy_error, info->code);
    buffer_printf(&body, "{\"error\":\"%s\",\"message\":", info->code);
    text_add_json(&body, buffer_slice(&refusal->message));
    buffer_add_string(&body, "}\n");

    CLEANUP(head_free_at) struct head *head = head_new(FIELDS_MAX, NULL);
    head->status = refusal->status;
    head->phrase = buffer_slice(&phrase);
    add_field(head, "Proxy-Status", buffer_slice(&proxy_status));
    /* git shows a body only if it is plain text; the SDKs read it as JSON whatever its type. */
    add_field(head, "Content-Type", SLICE("text/plain; charset=utf-8"));
    if (refusal->reason == REASON_UNIDENTIFIED)
        add_field(head, "Proxy-Authenticate", SLICE("Basic realm=\"eclusa\""));
    /* The model SDKs would try these three times. */
    if (refusal->reason == REASON_UPSTREAM_TLS || refusal->reason == REASON_BUDGET_SPENT)
        add_field(head, "X-Should-Retry", SLICE("false"));
    SCOPED_BUFFER(seconds);
    if (refusal->retry_seconds) {
        buffer_add_number(&seconds, (uint64_t)refusal->retry_seconds);
        add_field(head, "Retry-After", buffer_slice(&seconds));
    }
    stream_reply(client, head, buffer_slice(&body));
}

void refusal_free(struct refusal *refusal)
{
    buffer_free(&refusal->message);
    buffer_free(&refusal->advice);
}
