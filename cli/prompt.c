#include "cli/prompt.h"

#include "common/file.h"
#include "secrets/secret.h"

#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

/* A terminal drops whatever is typed past this, without a word. */
#define TERMINAL_LINE_MAX 4096

static struct termios usual_mode;

static void restore_and_die(int number)
{
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual_mode);
    signal(number, SIG_DFL);
    raise(number);
}

static void set_handlers(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        signal(numbers[i], handler);
}

/* A sandbox that runs in the background, or is stopped, can still read its terminal. */
static bool check_terminal_is_private(struct invocation *invocation)
{
    dev_t terminal = terminal_of(STDIN_FILENO);
    CLEANUP(json_decref_at)
    json_t *instances =
        terminal ? instances_ask(&invocation->home, "GET", ROUTE_STATUS, NULL, &invocation->error)
                 : NULL;
    size_t i;
    const json_t *instance;
    json_array_foreach(instances, i, instance) {
        const json_t *run = json_object_get(instance, "run");
        if ((dev_t)json_count(run, "terminal") == terminal)
            return fail(
                &invocation->error,
                "the sandbox %s shares this terminal, and could read what you type; use another "
                "terminal, or pipe the value in",
                json_text(run, "name"));
    }
    return instances || !terminal;
}

bool prompt_for_secret(struct invocation *invocation, const char *what, struct slice name,
                       struct buffer *value)
{
    struct error *error = &invocation->error;
    if (!check_terminal_is_private(invocation))
        return false;
    if (tcgetattr(STDIN_FILENO, &usual_mode) != 0)
        return file_read_descriptor(STDIN_FILENO, "the value", SECRET_VALUE_MAX + 2, value, error);

    struct termios hidden = usual_mode;
    hidden.c_lflag = (hidden.c_lflag & ~(tcflag_t)ECHO) | ICANON | ECHONL;
    set_handlers(restore_and_die);
    if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &hidden) != 0)
        return fail_errno(error, "cannot hide what is typed");
    fprintf(stderr, "%s for %.*s (hidden): ", what, SLICE_ARGS(name));
    ssize_t count = read(STDIN_FILENO, buffer_reserve(value, TERMINAL_LINE_MAX), TERMINAL_LINE_MAX);
    if (count < 0)
        error_set_errno(error, "cannot read the value");
    else
        buffer_commit(value, (size_t)count);

    /* Flushing drops any further pasted lines, which the shell would otherwise run. */
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual_mode);
    set_handlers(SIG_DFL);
    if (count == TERMINAL_LINE_MAX)
        return fail(error, "the value is too long for a terminal to take whole; pipe it in");
    return count >= 0;
}
