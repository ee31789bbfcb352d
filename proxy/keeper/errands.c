/* Passes admin requests to the clerk, which may wait for locks, disks and other instances. */
#include "common/wire.h"
#include "proxy/keeper/child.h"
#include "proxy/keeper/clerk_protocol.h"
#include "proxy/keeper/state.h"

#include <signal.h>

static pid_t clerk;
static struct channel channel;
static TAILQ_HEAD(, errand) pending = TAILQ_HEAD_INITIALIZER(pending);

static void finish_oldest(unsigned status, struct slice reply)
{
    struct errand *errand = TAILQ_FIRST(&pending);
    TAILQ_REMOVE(&pending, errand, link);
    errand->status = status;
    buffer_add(&errand->reply, reply);
    task_post(errand->task);
}

static void fail_pending(void)
{
    while (!TAILQ_EMPTY(&pending))
        finish_oldest(
            500, SLICE("{\"error\":\"failed\",\"message\":\"the process that changes sandboxes "
                       "is not running; look whether the change was made, and try again\"}"));
}

static void hear(struct task *task)
{
    (void)task;
    for (struct message message; !TAILQ_EMPTY(&pending) && channel_receive(&channel, &message);) {
        struct cursor body = {message.body, false};
        unsigned status = (unsigned)cursor_number(&body, 2);
        finish_oldest(status, body.rest);
    }
    if (clerk && channel.abused) /* it would wait for good to send the rest, and so would we */
        kill(clerk, SIGKILL);
}

static bool start_clerk(void)
{
    static struct task task = {.run = hear};
    struct error error;
    clerk = spawn_self(CLERK_COMMAND, &channel, &task, &error);
    if (!clerk) {
        report("%s", error.message);
        return false;
    }
    SECRET_BUFFER(home);
    BUFFER_PUSH(&home, keeper.home->keyring);
    buffer_add_string(&home, keeper.home->directory);
    channel_send(&channel, CLERK_HOME, buffer_slice(&home));
    return true;
}

void errand_start(struct errand *errand, uid_t actor, struct slice method, struct slice path,
                  struct slice body)
{
    TAILQ_INSERT_TAIL(&pending, errand, link);
    if (!clerk && !start_clerk()) {
        fail_pending();
        return;
    }
    SECRET_BUFFER(request);
    wire_put_number(&request, actor, 4);
    wire_put(&request, method);
    wire_put(&request, path);
    buffer_add(&request, body);
    channel_send(&channel, CLERK_REQUEST, buffer_slice(&request));
}

void errands_reap(void)
{
    if (!child_has_ended(clerk, NULL))
        return;
    clerk = 0;
    channel_read_remainder(&channel);
    hear(NULL);
    channel_close(&channel);
    fail_pending();
}
