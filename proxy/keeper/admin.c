/* Answers on the admin socket: one request for each connection, and only to our own user. */
#include "proxy/keeper/admin_call.h"
#include "proxy/keeper/instance.h"

#include <errno.h>
#include <unistd.h>

#define REQUEST_TIME (10 * SECOND)
#define BODY_SIZE_MAX MIB
#define ACCEPT_PAUSE 50

static int socket_fd = -1;
static char *socket_path;
static struct watch accept_watch;
static struct timer accept_timer;
static LIST_HEAD(, call) calls;

enum call_state call_respond_text(struct call *call, unsigned status, struct slice json)
{
    CLEANUP(string_free) char *line = string_format("%.*s\n", SLICE_ARGS(json));
    CLEANUP(head_free_at) struct head *head = head_new(2, NULL);
    head->status = status;
    head->phrase = status < 300 ? SLICE("OK") : SLICE("Error");
    head_add(head,
             (struct field){.name = SLICE("Content-Type"), .value = SLICE("application/json")});
    call->http1.last = true;
    stream_reply(&call->http1.stream, head, slice_of(line));
    return CALL_ENDED;
}

enum call_state call_respond(struct call *call, unsigned status, json_t *object)
{
    CLEANUP(json_decref_at) json_t *owned = allocated(object);
    CLEANUP(string_free) char *text = allocated(json_dumps(owned, JSON_COMPACT));
    return call_respond_text(call, status, slice_of(text));
}

enum call_state call_refuse(struct call *call, unsigned status, const char *code,
                            const char *message)
{
    return call_respond(call, status,
                        json_pack("{ssso}", "error", code, "message", json_printable(message)));
}

enum call_state call_refuse_route(struct call *call, bool path_is_known)
{
    return path_is_known
               ? call_refuse(call, 405, "method_not_allowed", "this route takes another method")
               : call_refuse(call, 404, "not_found", "there is no such route");
}

enum call_state call_sync_workers(struct call *call)
{
    call->ticket = crew_sync();
    call->awaits_sources = !sources_are_settled();
    return CALL_SYNCING;
}

static void take_actor(struct call *call, const struct head *head)
{
    uint64_t uid;
    for (size_t i = 0; i < head->count; i++)
        if (slice_is_nocase(head->fields[i].name, ACTOR_FIELD) &&
            slice_to_number(head->fields[i].value, UINT32_MAX, &uid))
            call->actor = (uid_t)uid;
}

static enum call_state read_request(struct call *call)
{
    for (;;) {
        struct part part = stream_receive(&call->http1.stream);
        switch (part.kind) {
        case PART_HEAD:
            call->request = part.head;
            take_actor(call, part.head);
            break;
        case PART_DATA:
            buffer_add(&call->body, part.data);
            if (buffer_length(&call->body) > BODY_SIZE_MAX)
                return call_refuse(call, 413, "bad_request", "the body is over 1 MiB long");
            break;
        case PART_END:
            head_free(part.head);
            return admin_route(call);
        case PART_MALFORMED:
            return call_refuse(call, part.status, "bad_request", part.fault);
        default:
            return part.kind == PART_NONE && !timer_is_due(&call->timer) ? CALL_READING
                                                                         : CALL_ENDED;
        }
    }
}

static enum call_state await_reload(struct call *call)
{
    if (call->reload.result == RELOAD_PENDING)
        return CALL_RELOADING;
    if (call->reload.result == RELOAD_FAILED)
        return call_refuse(call, 422, "reload_failed", call->reload.failure.message);
    if (call->reload.result == RELOAD_UNAFFECTED)
        call->outcome = json_pack("{sb}", "unaffected", true);
    if (call->reload.diff)
        call->outcome = json_pack("{so}", "diff", TAKE(call->reload.diff));
    return call_sync_workers(call);
}

static enum call_state await_sync(struct call *call)
{
    if (!crew_is_synced(call->ticket))
        return CALL_SYNCING;
    if (call->awaits_sources) {
        if (!sources_are_settled())
            return CALL_SYNCING;
        call->awaits_sources = false;
        call->ticket = crew_sync(); /* for the values that they gave */
        return await_sync(call);
    }
    json_t *status = allocated(status_describe());
    if (call->outcome)
        json_object_update(status, call->outcome);
    if (call->ends_run)
        keeper_stop(call->actor);
    return call_respond(call, 200, status);
}

static enum call_state await_clerk(struct call *call)
{
    const struct errand *errand = &call->errand;
    return errand->status ? call_respond_text(call, errand->status, buffer_slice(&errand->reply))
                          : CALL_DELEGATED;
}

static void advance(struct task *task)
{
    static enum call_state (*const steps[CALL_ENDED])(struct call *) = {
        [CALL_READING] = read_request,
        [CALL_RELOADING] = await_reload,
        [CALL_SYNCING] = await_sync,
        [CALL_DELEGATED] = await_clerk,
    };
    struct call *call = CONTAINER_OF(task, struct call, task);
    while (call->state != CALL_ENDED) {
        enum call_state next = steps[call->state](call);
        if (next == call->state)
            return;
        call->state = next;
    }
    http1_close(&call->http1);
    LIST_REMOVE(call, link);
    timer_stop(&call->timer);
    task_cancel(&call->task);
    head_free(call->request);
    buffer_free(&call->body);
    buffer_free(&call->errand.reply);
    json_decref(call->arguments);
    json_decref(call->outcome);
    free(call);
}

/* While a call cannot be taken the socket stays readable, and watching it would be spinning. */
static int accept_or_pause(void)
{
    int fd = accept4(socket_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool is_short = fd < 0 && errno != EAGAIN && errno != ECONNABORTED;
    if (is_short && accept_watch.enabled)
        report("commands wait, as the admin socket cannot take them: %s", strerror(errno));
    if (is_short)
        timer_set_in(&accept_timer, ACCEPT_PAUSE);
    watch_enable(&accept_watch, !is_short);
    return fd;
}

static void accept_call(struct task *task)
{
    (void)task;
    struct ucred peer;
    socklen_t size = sizeof peer;
    CLEANUP(descriptor_close) int fd = accept_or_pause();
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        (peer.uid != geteuid() && peer.uid != 0))
        return;

    struct call *call = allocate(sizeof *call);
    call->actor = peer.uid;
    call->body.secret = true;
    call->task.run = advance;
    timer_init(&call->timer, &call->task);
    timer_set_in(&call->timer, REQUEST_TIME);
    http1_start(&call->http1, connection_new(descriptor_take(&fd), &call->task), PEER_CLIENT);
    LIST_INSERT_HEAD(&calls, call, link);
}

bool admin_open(struct error *error)
{
    static struct task task = {.run = accept_call};
    socket_fd = instance_listen(keeper.home, keeper.settings->run != NULL, &socket_path, error);
    if (socket_fd < 0)
        return false;
    timer_init(&accept_timer, &task);
    watch_init(&accept_watch, socket_fd, EV_READ, &task);
    watch_enable(&accept_watch, true);
    return true;
}

void admin_wake(void)
{
    struct call *call;
    LIST_FOREACH(call, &calls, link)
        task_post(&call->task);
}

void admin_close(void)
{
    if (socket_path)
        unlink(socket_path);
    string_free(&socket_path);
    watch_enable(&accept_watch, false);
    descriptor_close(&socket_fd);
}
