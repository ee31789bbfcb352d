#include "proxy/keeper/instance.h"

#include "common/file.h"
#include "proxy/http/parse.h"
#include "proxy/net/socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)
#define REPLY_SIZE_MAX (32 * MIB)

json_t *json_sandbox(const struct sandbox *sandbox, int64_t halt)
{
    json_t *sources = json_array(), *secrets = json_array();
    json_t *limits = buffer_length(&sandbox->limits) ? json_array() : NULL;
    BUFFER_FOREACH(struct limit, limit, &sandbox->limits) {
        SCOPED_BUFFER(text);
        limit_format(&text, *limit);
        json_array_append_new(limits, json_slice(buffer_slice(&text)));
    }
    for (size_t i = 0; i < sandbox->source_count; i++)
        json_array_append_new(sources, json_string(range_text(sandbox->sources[i]).text));
    SECRETS_FOREACH(secret, &sandbox->secrets)
        json_array_append_new(secrets, json_slice(secret->name));
    // clang-format off
    return allocated(json_pack("{ss ss ss ss* so* so* so* so sb so* so* so}",
                     "name", sandbox->name,
                     "state", sandbox_is_paused(sandbox, halt) ? "paused" : "active",
                     "profile", sandbox->profile,
                     "group", *sandbox->group ? sandbox->group : NULL,
                     "created", sandbox->created ? json_time(sandbox->created) : NULL,
                     "expires", sandbox->expires != NEVER ? json_time(sandbox->expires) : NULL,
                     "listen", sandbox->listener ? json_printable(sandbox->listener) : NULL,
                     "sources", sources,
                     "require_both", sandbox->needs_both,
                     "declared_in",
                         sandbox->declared_in ? json_printable(sandbox->declared_in) : NULL,
                     "limits", limits,
                     "secrets", secrets));
    // clang-format on
}

/* A socket's path may be only 107 bytes long, and a home's may be longer. */
static char *short_path(int directory, const char *name)
{
    return string_format("/proc/self/fd/%d/%s", directory, name);
}

int instance_listen(const struct home *home, bool for_run, char **path, struct error *error)
{
    CLEANUP(string_free) char *directory = home_file(home, INSTANCES_DIRECTORY);
    if (!directory_make(directory, error))
        return -1;

    /* Containers that share a home can share a pid too. */
    uint32_t mark;
    random_fill(&mark, sizeof mark);
    CLEANUP(string_free)
    char *draft = string_format("%s%d-%08x", for_run ? INSTANCE_RUN_PREFIX : "", getpid(), mark);
    CLEANUP(string_free) char *name = string_format("%s" INSTANCE_SOCKET_SUFFIX, draft);

    /* It gets its real name once it listens, or a command could take it for abandoned. */
    CLEANUP(descriptor_close) int at = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(string_free) char *draft_path = short_path(at, draft);
    CLEANUP(descriptor_close) int fd = at < 0 ? -1 : socket_listen_unix(draft_path);
    if (fd < 0 || fchmodat(at, draft, 0600, 0) != 0 || renameat(at, draft, at, name) != 0) {
        error_set_errno(error, "cannot make an admin socket in %s", directory);
        return -1;
    }
    *path = string_format("%s/%s", directory, name);
    return descriptor_take(&fd);
}

long instance_pid(const char *socket)
{
    struct slice name = slice_of(socket);
    slice_skip(&name, SLICE(INSTANCE_RUN_PREFIX));
    return strtol(name.data, NULL, 10);
}

bool instance_call_start(struct instance_call *call, const struct home *home, const char *socket,
                         const char *method, const char *route, const json_t *body)
{
    SCOPED_BUFFER(request);
    CLEANUP(string_free) char *text = body ? allocated(json_dumps(body, JSON_COMPACT)) : NULL;
    buffer_printf(&request, "%s %s HTTP/1.1\r\nHost: eclusa\r\n", method, route);
    if (home->actor)
        buffer_printf(&request, ACTOR_FIELD ": %u\r\n", *home->actor);
    buffer_printf(&request, "Content-Length: %zu\r\n\r\n%s", text ? strlen(text) : 0,
                  text ? text : "");

    CLEANUP(string_free) char *directory = home_file(home, INSTANCES_DIRECTORY);
    CLEANUP(descriptor_close) int at = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(string_free) char *path = short_path(at, socket);
    CLEANUP(descriptor_close) int fd = at < 0 ? -1 : socket_connect_unix(path);
    struct slice bytes = buffer_slice(&request);
    if (fd < 0 || send(fd, bytes.data, bytes.length, MSG_NOSIGNAL) < 0)
        return false;
    *call = (struct instance_call){.fd = descriptor_take(&fd), .began = clock_steady()};
    return true;
}

static json_t *unanswered(const char *why)
{
    return allocated(
        json_pack("{ss so}", "error", INSTANCE_UNANSWERED, "message", json_printable(why)));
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
    return unanswered("it did not answer");
}

json_t *instance_call_finish(struct instance_call *call)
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
    instance_call_close(call);
    return reply;
}

void instance_call_close(struct instance_call *call)
{
    descriptor_close(&call->fd);
    buffer_free(&call->received);
}

static json_t *await_reply(struct instance_call *call)
{
    json_t *reply;
    while (!(reply = instance_call_finish(call))) {
        int64_t left = call->began + INSTANCE_REPLY_TIME - clock_steady();
        if (left <= 0)
            return unanswered("it did not answer in time");
        poll(&(struct pollfd){.fd = call->fd, .events = POLLIN}, 1, (int)left);
    }
    return reply;
}

/* NULL if the instance has gone. */
static json_t *ask_one(const struct home *home, int directory, const char *socket,
                       const char *method, const char *route, const json_t *body)
{
    CLEANUP(instance_call_close) struct instance_call call = {.fd = -1};
    struct error error;
    bool started = instance_call_start(&call, home, socket, method, route, body);
    if (!started && errno == ECONNREFUSED) {
        unlinkat(directory, socket, 0);
        return NULL;
    }
    if (!started)
        error_set_errno(&error, "cannot reach it");

    CLEANUP(json_decref_at)
    json_t *reply = started ? await_reply(&call) : unanswered(error.message);
    if (strcmp(json_text(reply, "error"), INSTANCE_UNANSWERED) == 0 &&
        faccessat(directory, socket, F_OK, 0) != 0)
        return NULL;
    json_object_set_new(reply, "pid", json_integer(instance_pid(socket)));
    return TAKE(reply);
}

json_t *instances_ask(const struct home *home, const char *method, const char *route,
                      const json_t *body, struct error *error)
{
    CLEANUP(string_free) char *path = home_file(home, INSTANCES_DIRECTORY);
    DIR *directory = opendir(path);
    if (!directory && errno != ENOENT) {
        error_set_errno(error, "cannot look for running instances in %s", path);
        return NULL;
    }

    json_t *replies = allocated(json_array());
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        json_t *reply = slice_ends_with(slice_of(entry->d_name), SLICE(INSTANCE_SOCKET_SUFFIX))
                            ? ask_one(home, dirfd(directory), entry->d_name, method, route, body)
                            : NULL;
        if (reply)
            json_array_append_new(replies, reply);
    }
    if (directory)
        closedir(directory);
    return replies;
}
