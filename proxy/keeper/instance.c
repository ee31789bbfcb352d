#include "proxy/keeper/instance.h"

#include "common/file.h"
#include "common/text.h"
#include "proxy/http/parse.h"
#include "proxy/net/socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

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
                     "declared_in", sandbox->declared_in ? json_printable(sandbox->declared_in) : NULL,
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

static bool read_to_end(int fd, struct buffer *out, struct error *error)
{
    int64_t deadline = clock_steady() + INSTANCE_REPLY_TIME;
    while (buffer_length(out) < REPLY_SIZE_MAX) {
        int64_t left = deadline - clock_steady();
        if (left <= 0 || poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left) == 0)
            return fail(error, "it did not answer in time");
        ssize_t count = read(fd, buffer_reserve(out, 4 * KIB), 4 * KIB);
        if (count == 0)
            break;
        if (count < 0 && errno != EAGAIN && errno != EINTR)
            return fail_errno(error, "it did not answer");
        buffer_commit(out, count < 0 ? 0 : (size_t)count);
    }
    return true;
}

static json_t *converse(int fd, struct slice request, struct error *error)
{
    SCOPED_BUFFER(bytes);
    if (fd < 0 || send(fd, request.data, request.length, MSG_NOSIGNAL) < 0) {
        error_set_errno(error, "cannot reach it");
        return NULL;
    }
    if (!read_to_end(fd, &bytes, error))
        return NULL;

    size_t size = 0;
    struct part part =
        head_parse(&(struct head_parser){0}, BLOCK_REPLY, buffer_slice(&bytes), &size);
    CLEANUP(head_free_at) struct head *head = part.head;
    struct slice body = slice_after(buffer_slice(&bytes), size);
    CLEANUP(json_decref_at)
    json_t *reply = head ? json_loadb(body.data, body.length, 0, NULL) : NULL;
    if (head && json_is_object(reply) && (head->status == 200 || json_object_get(reply, "error")))
        return TAKE(reply);
    error_set(error, "it did not answer");
    return NULL;
}

/* NULL if the instance has gone. */
static json_t *ask_one(int directory, const char *name, struct slice request)
{
    CLEANUP(string_free) char *path = short_path(directory, name);
    CLEANUP(descriptor_close) int fd = socket_connect_unix(path);
    if (fd < 0 && errno == ECONNREFUSED) {
        unlinkat(directory, name, 0);
        return NULL;
    }

    struct error error;
    json_t *reply = converse(fd, request, &error);
    if (!reply && faccessat(directory, name, F_OK, 0) != 0)
        return NULL;
    if (!reply)
        reply =
            json_pack("{ssso}", "error", "unreachable", "message", json_printable(error.message));
    json_object_set_new(allocated(reply), "pid", json_integer(instance_pid(name)));
    return reply;
}

json_t *instances_ask(const struct home *home, const char *method, const char *route,
                      const json_t *body, struct error *error)
{
    SCOPED_BUFFER(request);
    CLEANUP(string_free) char *text = body ? allocated(json_dumps(body, JSON_COMPACT)) : NULL;
    buffer_printf(&request, "%s %s HTTP/1.1\r\nHost: eclusa\r\n", method, route);
    if (home->actor)
        buffer_printf(&request, ACTOR_FIELD ": %u\r\n", *home->actor);
    buffer_printf(&request, "Content-Length: %zu\r\n\r\n%s", text ? strlen(text) : 0,
                  text ? text : "");

    CLEANUP(string_free) char *path = home_file(home, INSTANCES_DIRECTORY);
    DIR *directory = opendir(path);
    if (!directory && errno != ENOENT) {
        error_set_errno(error, "cannot look for running instances in %s", path);
        return NULL;
    }

    json_t *replies = allocated(json_array());
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        json_t *reply = slice_ends_with(slice_of(entry->d_name), SLICE(INSTANCE_SOCKET_SUFFIX))
                            ? ask_one(dirfd(directory), entry->d_name, buffer_slice(&request))
                            : NULL;
        if (reply)
            json_array_append_new(replies, reply);
    }
    if (directory)
        closedir(directory);
    return replies;
}
