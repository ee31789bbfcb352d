#include "proxy/worker/monitor.h"

#include "common/wire.h"
#include "proxy/http/http1.h"
#include "proxy/net/channel.h"
#include "proxy/net/socket.h"
#include "proxy/worker/confine.h"
#include "proxy/worker/protocol.h"

#include <errno.h>
#include <sys/stat.h>

#define VISITS_MAX 128
#define VISIT_TIME (10 * SECOND) /* to send a request, and again to take the reply */
#define KEEPER_TIME (5 * SECOND)
#define ACCEPT_PAUSE 50

static const struct {
    const char *path, *type;
} pages[PAGE_COUNT] = {
    [PAGE_METRICS] = {"/metrics", "text/plain; version=0.0.4; charset=utf-8"},
    [PAGE_HEALTH] = {"/healthz", "text/plain"},
    [PAGE_READINESS] = {"/readyz", "text/plain"},
};

/* One connection, which gets one reply. */
struct visit {
    enum {
        VISIT_READING,
        VISIT_WAITING, /* for the answer to a question that was put after its request came */
        VISIT_LEAVING,
    } state;
    enum monitor_page page;
    uint64_t question;
    struct connection *connection; /* NULL once it has closed */
    struct http1 http1;
    struct task task;
    struct timer timer;
    TAILQ_ENTRY(visit) link;
};

static struct channel keeper;
static uint64_t asked, answered;
static struct buffer answer;

static TAILQ_HEAD(, visit) visits = TAILQ_HEAD_INITIALIZER(visits);
static size_t visit_count;
static int listener = -1;
static struct watch listener_watch;
static struct timer accept_timer;

static void respond(struct visit *visit, unsigned status, struct slice body)
{
    const char *type = status == 200 ? pages[visit->page].type : "text/plain";
    CLEANUP(head_free_at) struct head *head = head_new(3, NULL);
    head->status = status;
    head->phrase = status == 200 ? SLICE("OK") : SLICE("Error");
    head_add(head, (struct field){.name = SLICE("Content-Type"), .value = slice_of(type)});
    if (status == 405)
        head_add(head, (struct field){.name = SLICE("Allow"), .value = SLICE("GET, HEAD")});
    visit->http1.last = true;
    stream_reply(&visit->http1.stream, head,
                 visit->http1.request == REQUEST_HEAD ? SLICE("") : body);
    connection_follow(&visit->connection, &visit->task);
    http1_close(&visit->http1);
    visit->state = VISIT_LEAVING;
    timer_set_in(&visit->timer, VISIT_TIME);
}

static void route(struct visit *visit, const struct head *request)
{
    while (visit->page < PAGE_COUNT &&
           !slice_is(target_path(request->url.target), pages[visit->page].path))
        visit->page++;
    if (!slice_is(request->method, "GET") && !slice_is(request->method, "HEAD")) {
        respond(visit, 405, SLICE("only GET and HEAD\n"));
    } else if (visit->page == PAGE_COUNT) {
        respond(visit, 404, SLICE("there are /metrics, /healthz and /readyz\n"));
    } else {
        visit->state = VISIT_WAITING;
        visit->question = asked + 1;
        timer_set_in(&visit->timer, KEEPER_TIME);
    }
}

static void read_request(struct visit *visit)
{
    struct part part = stream_receive(&visit->http1.stream);
    if (part.kind == PART_HEAD)
        route(visit, part.head);
    else if (part.kind == PART_MALFORMED)
        respond(visit, part.status, SLICE("the request is malformed\n"));
    else if (part.kind != PART_NONE)
        timer_set_in(&visit->timer, 0);
    head_free(part.head);
}

static void await_answer(struct visit *visit)
{
    if (answered >= visit->question) {
        struct cursor rest = {buffer_slice(&answer), false};
        for (enum monitor_page page = 0; page <= visit->page; page++) {
            unsigned status = (unsigned)cursor_number(&rest, 2);
            struct slice text = cursor_take(&rest);
            if (page == visit->page)
                respond(visit, status, text);
        }
    } else if (timer_is_due(&visit->timer)) {
        respond(visit, 503, SLICE("the main process does not answer\n"));
    } else if (asked == answered) {
        asked++;
        channel_send(&keeper, MONITOR_QUESTION, SLICE(""));
    }
}

static void cut(struct visit *visit)
{
    if (visit->state != VISIT_LEAVING)
        connection_follow(&visit->connection, &visit->task);
    if (visit->connection)
        connection_close(visit->connection, CLOSE_AT_ONCE);
    visit->state = VISIT_LEAVING;
    timer_stop(&visit->timer);
}

static void advance(struct task *task)
{
    struct visit *visit = CONTAINER_OF(task, struct visit, task);
    if (visit->state == VISIT_READING)
        read_request(visit);
    if (visit->state == VISIT_WAITING)
        await_answer(visit);
    if (visit->state != VISIT_WAITING && timer_is_due(&visit->timer))
        cut(visit);
    if (visit->connection)
        return;
    TAILQ_REMOVE(&visits, visit, link);
    visit_count--;
    timer_stop(&visit->timer);
    task_cancel(&visit->task);
    free(visit);
}

/* The oldest makes room, so clients that only hold connections open keep no probe out. */
static void accept_visit(struct task *task)
{
    (void)task;
    if (visit_count >= SMALLER(VISITS_MAX, descriptor_limit() / 2))
        cut(TAILQ_FIRST(&visits));
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool is_short = fd < 0 && errno != EAGAIN && errno != ECONNABORTED;
    watch_enable(&listener_watch, !is_short);
    if (is_short)
        timer_set_in(&accept_timer, ACCEPT_PAUSE);
    if (fd < 0)
        return;

    struct visit *visit = allocate(sizeof *visit);
    visit->task.run = advance;
    timer_init(&visit->timer, &visit->task);
    timer_set_in(&visit->timer, VISIT_TIME);
    visit->connection = connection_new(fd, &visit->task);
    http1_start(&visit->http1, visit->connection, PEER_CLIENT);
    TAILQ_INSERT_TAIL(&visits, visit, link);
    visit_count++;
}

static void take_listener(void)
{
    static struct task task = {.run = accept_visit};
    listener = channel_take_descriptor(&keeper);
    timer_init(&accept_timer, &task);
    watch_init(&listener_watch, listener, EV_READ, &task);
    watch_enable(&listener_watch, true);
}

static void take_answer(struct slice body)
{
    buffer_truncate(&answer, 0);
    buffer_add(&answer, body);
    answered++;
    struct visit *visit;
    TAILQ_FOREACH(visit, &visits, link)
        task_post(&visit->task);
}

static void on_keeper(struct task *task)
{
    (void)task;
    for (struct message message; channel_receive(&keeper, &message);) {
        if (message.type == MONITOR_LISTENER)
            take_listener();
        else
            take_answer(message.body);
    }
    if (keeper.broken)
        loop_stop();
}

/* The keeper's signals stay blocked, so this still answers while all the others drain. */
int monitor_main(void)
{
    static struct task task = {.run = on_keeper};
    struct stat status;
    if (fstat(WORKER_CHANNEL_FD, &status) != 0 || !S_ISSOCK(status.st_mode) ||
        !loop_open(&(struct error){{0}})) {
        report("only `eclusa serve` starts a monitor");
        return 2;
    }
    struct error error;
    if (!confine(&error)) {
        report("monitor: %s", error.message);
        return 2;
    }
    connections_set_patience(VISIT_TIME);
    channel_open(&keeper, WORKER_CHANNEL_FD, true, &task);
    loop_run();
    return 0;
}
