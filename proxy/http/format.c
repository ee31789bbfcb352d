#include "proxy/http/format.h"

#define CRLF SLICE("\r\n")

static void format_fields(struct buffer *out, const struct head *head)
{
    for (const struct field *field = head->fields; field < head->fields + head->count; field++) {
        buffer_add(out, field->name);
        buffer_add(out, SLICE(": "));
        if (field->kind == FIELD_CONTENT_LENGTH)
            buffer_add_number(out, head->length);
        else
            buffer_add(out, field->value);
        buffer_add(out, CRLF);
    }
}

void format_head(struct buffer *out, const struct head *head, struct framing framing)
{
    if (head->status) {
        buffer_add(out, SLICE("HTTP/1.1 "));
        buffer_add_number(out, head->status);
        buffer_add_char(out, ' ');
        buffer_add(out, head->phrase);
    } else {
        buffer_add(out, head->method);
        buffer_add_char(out, ' ');
        if (!head->url.target.length || head->url.target.data[0] == '?')
            buffer_add_char(out, '/');
        buffer_add(out, head->url.target);
        buffer_add(out, SLICE(" HTTP/1.1"));
    }
    buffer_add(out, CRLF);

    format_fields(out, head);
    if (head->websocket)
        buffer_add(out, SLICE("Connection: Upgrade\r\nUpgrade: websocket\r\n"));
    if (framing.chunked)
        buffer_add(out, SLICE("Transfer-Encoding: chunked\r\n"));
    if (framing.empty)
        buffer_add(out, SLICE("Content-Length: 0\r\n"));
    if (framing.last_on_connection)
        buffer_add(out, SLICE("Connection: close\r\n"));
    buffer_add(out, CRLF);
}

void format_chunk(struct buffer *out, struct slice data)
{
    if (!data.length)
        return; /* an empty chunk would end the body */
    buffer_printf(out, "%zx\r\n", data.length);
    buffer_reserve(out, data.length + CRLF.length);
    buffer_add(out, data);
    buffer_add(out, CRLF);
}

void format_last_chunk(struct buffer *out, const struct head *trailers)
{
    buffer_add(out, SLICE("0\r\n"));
    if (trailers)
        format_fields(out, trailers);
    buffer_add(out, CRLF);
}
