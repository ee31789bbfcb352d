/* eclusa top */
#include "cli/top.h"

#include "cli/system_service.h"
#include "cli/top_gather.h"
#include "cli/top_view.h"
#include "proxy/net/loop.h"

#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define FRAME_INTERVAL 250
#define FIRST_FRAME_DELAY 50 /* in which instances that are well have answered */
#define KEYS_PER_FRAME_MAX 64

static bool is_on_terminal(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

bool top_is_welcome(const char *home_directory, const char *master_key_file)
{
    const char *type = getenv("TERM");
    if (!is_on_terminal() || !type || !*type || strcmp(type, "dumb") == 0)
        return false;
    if (system_service_is_meant(home_directory))
        return true; /* without a look, as root follows no name in the service's home */
    CLEANUP(home_close) struct home home = {0};
    struct error unused;
    return home_locate(&home, home_directory, master_key_file, &unused) &&
           gather_finds_server(&home);
}

/* False if the terminal has gone. */
static bool await_news(const struct model *model, int signals, int64_t until)
{
    SCOPED_BUFFER(polls);
    struct pollfd own[] = {{STDIN_FILENO, POLLIN}, {signals, POLLIN}};
    BUFFER_PUSH(&polls, own);
    gather_add_polls(model, &polls);
    struct pollfd *all = BUFFER_ITEMS(&polls, struct pollfd);
    int64_t left = until - clock_steady();
    poll(all, BUFFER_COUNT(&polls, struct pollfd), (int)LARGER(left, 0));
    return !(all[0].revents & (POLLHUP | POLLERR | POLLNVAL));
}

static bool take_keys(struct view *view)
{
    int count = 0;
    for (int key; count < KEYS_PER_FRAME_MAX && !view->wants_out && (key = screen_take_key());
         count++)
        keys_take(view, key);
    return count > 0;
}

/* The panes change only just before they are drawn. Returns the signal that ended it, or 0. */
static int watch(struct view *view, int signals)
{
    uid_t sender;
    int64_t next_frame = clock_steady() + FIRST_FRAME_DELAY;
    for (;;) {
        bool was_pressed = take_keys(view);
        int number = signals_take(signals, &sender);
        if (number || view->wants_out)
            return number;
        gather(view->model, &view->invocation->home);
        deeds_attend(view);
        if (was_pressed || clock_steady() >= next_frame) {
            view_follow(view);
            draw(view);
            next_frame = clock_steady() + FRAME_INTERVAL;
        }
        if (!await_news(view->model, signals, next_frame))
            return SIGHUP;
    }
}

static void die_of(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static enum status top(struct invocation *invocation)
{
    /* ncurses sees to stopping, continuing and resizing. */
    static const int fatal[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, 0};
    if (!is_on_terminal()) {
        error_set(&invocation->error,
                  "this needs a terminal; for a script there is `eclusa status --json`");
        return STATUS_FAILED;
    }
    CLEANUP(descriptor_close) int signals = signals_open(fatal, &invocation->error);
    if (signals < 0 || !screen_open(&invocation->error))
        return STATUS_FAILED;

    struct model model;
    struct view view;
    model_open(&model);
    view_open(&view, &model, invocation);
    int number = watch(&view, signals);
    screen_close();
    if (!LIST_EMPTY(&view.jobs))
        report("the last change is still under way, and may yet fail");
    view_close(&view);
    gather_stop(&model);
    model_close(&model);
    if (number)
        die_of(number);
    return STATUS_YES;
}

const struct command top_command = {
    .name = "top",
    .summary = "Watch sandboxes and their requests, and pause, approve or allow with a key",
    .description =
        "It shows every server and run of the home. Press ? for the keys, and q to quit.\n"
        "On a terminal, a bare `eclusa` opens it too if a server is running.",
    .example = "eclusa top",
    .run = top,
};
