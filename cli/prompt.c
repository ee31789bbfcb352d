#include "cli/prompt.h"

#include "cli/survey.h"
#include "cli/system_service.h"
#include "common/file.h"
#include "secrets/secret.h"

#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

/* A terminal drops whatever is typed past this, without a word. */
#define TERMINAL_LINE_MAX 4096

static const int fatal_signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
static struct sigaction usual_actions[COUNT_OF(fatal_signals)];
static struct termios usual_mode;
static int hidden_terminal;

static void restore_and_die(int number)
{
    tcsetattr(hidden_terminal, TCSAFLUSH, &usual_mode);
    signal(number, SIG_DFL);
    raise(number);
}

static bool hide_typing(int terminal)
{
    if (tcgetattr(terminal, &usual_mode) != 0)
        return false;
    hidden_terminal = terminal;
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = restore_and_die},
                  &usual_actions[i]);
    struct termios hidden = usual_mode;
    hidden.c_lflag = (hidden.c_lflag & ~(tcflag_t)ECHO) | ICANON | ECHONL;
    return tcsetattr(terminal, TCSAFLUSH, &hidden) == 0;
}

/* Flushing drops any further pasted lines, which the shell would run or a sandbox read. */
static void show_typing(void)
{
    tcsetattr(hidden_terminal, TCSAFLUSH, &usual_mode);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &usual_actions[i], NULL);
}

/* A sandbox that runs in the background, or is stopped, can still read its terminal. */
static bool check_terminal_is_private(const struct home *home, int fd, struct error *error)
{
    /* The service has no runs, and root follows no name in its home. */
    if (system_service_is_chosen() && geteuid() == 0)
        return true;
    dev_t terminal = terminal_of(fd);
    CLEANUP(json_decref_at)
    json_t *instances = terminal ? survey_instances(home, error) : NULL;
    size_t i;
    const json_t *instance;
    json_array_foreach(instances, i, instance) {
        const json_t *run = json_object_get(instance, "run");
        if (survey_is_silent_run(home, instance))
            return fail(error,
                        "run %lld does not answer, and may share this terminal; end it, or give "
                        "the value without a prompt",
                        json_count(instance, "pid"));
        if ((dev_t)json_count(run, "terminal") == terminal)
            return fail(
                error,
                "the sandbox %s shares this terminal, and could read what you type; use another "
                "terminal, or pipe the value in",
                json_text(run, "name"));
    }
    return instances || !terminal;
}

bool prompt_on_terminal(const struct home *home, int terminal, const char *what, struct slice name,
                        struct buffer *value, struct error *error)
{
    if (!check_terminal_is_private(home, terminal, error))
        return false;
    if (!hide_typing(terminal))
        return fail_errno(error, "cannot hide what is typed");
    dprintf(terminal == STDIN_FILENO ? STDERR_FILENO : terminal, "%s for %.*s (hidden): ", what,
            SLICE_ARGS(name));
    ssize_t count = read(terminal, buffer_reserve(value, TERMINAL_LINE_MAX), TERMINAL_LINE_MAX);
    if (count < 0)
        error_set_errno(error, "cannot read the value");
    else
        buffer_commit(value, (size_t)count);
    show_typing();
    if (count == TERMINAL_LINE_MAX)
        return fail(error, "the value is too long for a terminal to take whole; pipe it in");
    return count >= 0;
}

bool prompt_for_secret(struct invocation *invocation, const char *what, struct slice name,
                       struct buffer *value)
{
    struct error *error = &invocation->error;
    return isatty(STDIN_FILENO)
               ? prompt_on_terminal(&invocation->home, STDIN_FILENO, what, name, value, error)
               : file_read_descriptor(STDIN_FILENO, "the value", SECRET_VALUE_MAX + 2, value,
                                      error);
}
