#include "cli/top_call.h"

#include "common/clock.h"
#include "common/file.h"
#include "proxy/http/parse.h"
#include "proxy/net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)
#define REPLY_SIZE_MAX (64 * MIB)

bool top_call_start(struct top_call *call, const char *socket, const char *route,
                    const json_t *body)
{
    SCOPED_BUFFER(request);
    CLEANUP(string_free) char *text = body ? allocated(json_dumps(body, JSON_COMPACT)) : NULL;
    buffer_printf(&request, "%s %s HTTP/1.1\r\nHost: eclusa\r\nContent-Length: %zu\r\n\r\n%s",
                  text ? "POST" : "GET", route, text ? strlen(text) : 0, text ? text : "");

    /* A socket's path may be only 107 bytes long, and a home's may be longer. */
    CLEANUP(descriptor_close) int file = open(socket, O_PATH | O_CLOEXEC);
    CLEANUP(string_free) char *path = string_format("/proc/self/fd/%d", file);
    CLEANUP(descriptor_close) int fd = file < 0 ? -1 : socket_connect_unix(path);
    struct slice bytes = buffer_slice(&request);
    if (fd < 0 || send(fd, bytes.data, bytes.length, MSG_NOSIGNAL) < 0)
        return false;
    *call = (struct top_call){.fd = descriptor_take(&fd), .began = clock_steady()};
    return true;
}

static json_t *read_reply(struct slice bytes)
{
    size_t size = 0;
    struct part part = head_parse(&(struct head_parser){0}, BLOCK_REPLY, bytes, &size);
    CLEANUP(head_free_at) struct head *head = part.head;
    struct slice body = slice_after(bytes, size);
    CLEANUP(json_decref_at)
    json_t *reply = head ? json_loadb(body.data, body.length, JSON_ALLOW_NUL, NULL) : NULL;
    if (head && json_is_object(reply) && (head->status == 200 || *json_text(reply, "error")))
        return TAKE(reply);
    return allocated(json_pack("{ss ss}", "error", CALL_UNANSWERED, "message",
                               "the instance gave no whole answer"));
}

json_t *top_call_finish(struct top_call *call)
{
    while (buffer_length(&call->received) < REPLY_SIZE_MAX) {
        ssize_t count = read(call->fd, buffer_reserve(&call->received, READ_SIZE), READ_SIZE);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return NULL;
        if (count <= 0)
            break;
        buffer_commit(&call->received, (size_t)count);
    }
    json_t *reply = read_reply(buffer_slice(&call->received));
    top_call_close(call);
    return reply;
}

void top_call_close(struct top_call *call)
{
    descriptor_close(&call->fd);
    buffer_free(&call->received);
}
