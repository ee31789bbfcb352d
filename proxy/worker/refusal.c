#include "proxy/worker/refusal.h"

#include "common/text.h"

#define FIELDS_MAX 5
#define GRPC_MESSAGE_MAX 2000 /* its clients take 8 KiB of metadata */

static void add_field(struct head *head, const char *name, struct slice value)
{
    head_add(head, (struct field){.name = slice_of(name), .value = value});
}

static void add_proxy_status(struct buffer *out, const struct reason_info *info)
{
    buffer_printf(out, "eclusa; error=%s; details=\"%s\"", info->proxy_error, info->code);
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
    add_proxy_status(&proxy_status, info);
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
    if (refusal->reason == REASON_UPSTREAM_TLS || refusal->reason == REASON_BUDGET_SPENT ||
        refusal->reason == REASON_UPSTREAM_PROXY_PASSWORD ||
        refusal->reason == REASON_UPSTREAM_PROXY_REFUSED)
        add_field(head, "X-Should-Retry", SLICE("false"));
    SCOPED_BUFFER(seconds);
    if (refusal->retry_seconds) {
        buffer_add_number(&seconds, (uint64_t)refusal->retry_seconds);
        add_field(head, "Retry-After", buffer_slice(&seconds));
    }
    stream_reply(client, head, buffer_slice(&body));
}

static const char *grpc_status_of(unsigned status)
{
    switch (status) {
    case 403:
        return "7"; /* PERMISSION_DENIED */
    case 407:
        return "16"; /* UNAUTHENTICATED */
    case 429:
        return "8"; /* RESOURCE_EXHAUSTED */
    default:
        return status >= 500 ? "14" : "13"; /* UNAVAILABLE, INTERNAL */
    }
}

void refusal_send_grpc(struct stream *client, const struct refusal *refusal, bool has_begun)
{
    const struct reason_info *info = reason_info(refusal->reason);
    struct slice text = slice_first(buffer_slice(&refusal->message), GRPC_MESSAGE_MAX);
    SCOPED_BUFFER(message);
    SCOPED_BUFFER(proxy_status);
    add_proxy_status(&proxy_status, info);
    buffer_printf(&message, "eclusa: %s: ", info->code);
    for (size_t i = 0; i < text.length; i++) {
        uint8_t c = (uint8_t)text.data[i];
        bool plain = (c > ' ' && c < 0x7f && c != '%') || (c == ' ' && i + 1 < text.length);
        buffer_printf(&message, plain ? "%c" : "%%%02X", c);
    }

    CLEANUP(head_free_at) struct head *head = head_new(FIELDS_MAX, NULL);
    add_field(head, "grpc-status", slice_of(grpc_status_of(refusal->status)));
    add_field(head, "grpc-message", buffer_slice(&message));
    add_field(head, "Proxy-Status", buffer_slice(&proxy_status));
    if (has_begun) {
        stream_send(client, &(struct part){.kind = PART_END, .head = head});
        return;
    }
    head->status = 200;
    add_field(head, "Content-Type", SLICE("application/grpc"));
    stream_send(client, &(struct part){.kind = PART_HEAD, .head = head});
    stream_send(client, &(struct part){.kind = PART_END});
}

void refusal_free(struct refusal *refusal)
{
    buffer_free(&refusal->message);
    buffer_free(&refusal->advice);
}
