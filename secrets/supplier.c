#include "secrets/supplier.h"

#include "common/clock.h"
#include "common/file.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_SIZE (16 * KIB)
#define EXIT_POLL 5 /* milliseconds */
#define CANNOT_EXECUTE 127

static bool is_among(char c, const char *signs)
{
    return slice_has(slice_of(signs), c);
}

static bool skip_blank(struct slice *rest)
{
    return slice_skip(rest, SLICE(" ")) || slice_skip(rest, SLICE("\t")) ||
           slice_skip(rest, SLICE("\n")) || slice_skip(rest, SLICE("\\\n"));
}

static bool take_word(struct slice *rest, struct buffer *words, struct error *error)
{
    char quote = '\0';
    for (; rest->length && (quote || !skip_blank(rest)); *rest = slice_after(*rest, 1)) {
        char c = rest->data[0];
        if (c == '\\' && quote != '\'' && rest->length > 1 &&
            (!quote || is_among(rest->data[1], "\"\\$`"))) {
            *rest = slice_after(*rest, 1);
            buffer_add_char(words, rest->data[0]);
        } else if (quote ? c == quote : c == '\'' || c == '"') {
            quote = (char)(quote ? '\0' : c);
        } else if (!quote && is_among(c, "|&;<>$`")) {
            return fail(error, "no shell runs the command; quote its %c, or use a script", c);
        } else {
            buffer_add_char(words, c);
        }
    }
    buffer_add_char(words, '\0');
    return !quote || fail(error, "the command has a quote that is not closed");
}

bool supplier_split(struct slice line, struct buffer *words, struct error *error)
{
    if (slice_has(line, '\0'))
        return fail(error, "the command holds a control character");
    while (line.length)
        if (!skip_blank(&line) && !take_word(&line, words, error))
            return false;
    return buffer_length(words) || fail(error, "the command is empty");
}

char *supplier_find(const char *name)
{
    if (strchr(name, '/'))
        return path_absolute(name);
    const char *search = getenv("PATH");
    for (struct slice rest = slice_of(search ? search : "/usr/bin:/bin"), directory;
         slice_next(&rest, ':', &directory);) {
        CLEANUP(string_free) char *path = string_format("%.*s/%s", SLICE_ARGS(directory), name);
        struct stat status;
        if (slice_starts_with(directory, SLICE("/")) && stat(path, &status) == 0 &&
            S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

/* Its stderr is dropped, since a script that traces itself would put the key in our log. */
static _Noreturn void become(const struct supplier *supplier, int output)
{
    SCOPED_BUFFER(arguments);
    const char *end = NULL;
    for (struct slice rest = supplier->words, word; slice_cut(rest, '\0', &word, &rest);)
        BUFFER_PUSH(&arguments, word.data);
    BUFFER_PUSH(&arguments, end);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    int null = open("/dev/null", O_RDWR);
    if ((!supplier->search || setenv("PATH", supplier->search, true) == 0) && setsid() >= 0 &&
        prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && chdir("/") == 0 &&
        dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(supplier->input ? *supplier->input : null, STDIN_FILENO) >= 0 &&
        dup2(null, STDERR_FILENO) >= 0) {
        closefrom(STDERR_FILENO + 1);
        execv(supplier->words.data, BUFFER_ITEMS(&arguments, char *));
    }
    _exit(CANNOT_EXECUTE);
}

/* Until it exits, not until the pipe closes: an agent that it started may keep that open. */
static bool collect(const struct supplier *supplier, pid_t pid, int fd, struct buffer *output,
                    int *status)
{
    int64_t deadline = clock_steady() + supplier->timeout;
    for (bool exited = false; buffer_length(output) <= supplier->output_max;) {
        ssize_t count = read(fd, buffer_reserve(output, READ_SIZE), READ_SIZE);
        if (count > 0)
            buffer_commit(output, (size_t)count);
        else if (exited)
            return true;
        else if (waitpid(pid, status, WNOHANG) == pid)
            exited = true;
        else if (clock_steady() < deadline)
            poll(NULL, 0, EXIT_POLL);
        else
            break;
    }
    if (waitpid(pid, NULL, WNOHANG) == 0) {
        kill(-pid, SIGKILL);
        kill(pid, SIGKILL); /* it may not lead a group yet */
        waitpid(pid, NULL, 0);
    }
    return false;
}

bool supplier_run(const struct supplier *supplier, struct buffer *output, struct error *error)
{
    const char *path = supplier->words.data;
    int ends[2], status = 0;
    if (access(path, X_OK) != 0 || pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot run %s", path);
    CLEANUP(descriptor_close) int ours = ends[0];
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the exit status would be lost */
    pid_t pid = fcntl(ours, F_SETFL, O_NONBLOCK) == 0 ? fork() : -1;
    if (pid == 0)
        become(supplier, ends[1]);
    descriptor_close(&ends[1]);
    if (pid < 0)
        return fail_errno(error, "cannot run %s", path);

    bool ended = collect(supplier, pid, ours, output, &status);
    if (buffer_length(output) > supplier->output_max)
        return fail(error, "%s printed far more than a key", path);
    if (!ended)
        return fail(error, "%s did not finish in time (%g s)", path,
                    (double)supplier->timeout / SECOND);
    if (WIFSIGNALED(status))
        return fail(error, "%s was ended by signal %d", path, WTERMSIG(status));
    return !status || fail(error, "%s exited with %d; run the command in / to see why", path,
                           WEXITSTATUS(status));
}
