/* Reading an audit record, or an approval, which describes its request with the same members. */
#pragma once

#include "common/buffer.h"
#include "common/json.h"

/* A member that is a string, NULs and all. It is empty if there is none. */
struct slice record_text(const json_t *record, const char *key);
bool record_is_refusal(const json_t *record);

/* A time as JSON has it, or 0 for any other text. */
int64_t time_of_text(struct slice text);
int64_t record_time(const json_t *record); /* when it was written, or 0 */

/* Appends "https://host:port/path?query", less what the request lacks. */
void record_add_target(struct buffer *out, const json_t *request);

/* The same without the scheme and, if it is brief, without the usual port. */
void record_add_place(struct buffer *out, const json_t *request, bool is_brief);

/* What passes unread once a tunnel or a WebSocket is approved; NULL for any other request. */
const char *record_carries(const json_t *approval);
