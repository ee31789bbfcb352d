#include "secrets/key_command.h"

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_MAX KIB
#define EXIT_POLL 5 /* milliseconds */
#define CANNOT_EXECUTE 127

static bool take_word(struct slice *rest, struct buffer *words, struct error *error)
{
    char quote = '\0';
    for (; rest->length && (quote || rest->data[0] != ' '); *rest = slice_after(*rest, 1)) {
        char c = rest->data[0];
        if (c == '\\' && quote != '\'' && rest->length > 1 &&
            (!quote || strchr("\"\\$`", rest->data[1]))) {
            *rest = slice_after(*rest, 1);
            buffer_add_char(words, rest->data[0]);
        } else if (quote ? c == quote : c == '\'' || c == '"') {
            quote = (char)(quote ? '\0' : c);
        } else if (!quote && strchr("|&;<>$`", c)) {
            return fail(error, "no shell runs the key command; quote its %c, or use a script", c);
        } else {
            buffer_add_char(words, c);
        }
    }
    buffer_add_char(words, '\0');
    return !quote || fail(error, "the key command has a quote that is not closed");
}

bool key_command_split(struct slice line, struct buffer *words, struct error *error)
{
    for (size_t i = 0; i < line.length; i++)
        if ((uint8_t)line.data[i] < ' ')
            return fail(error, "the key command holds a control character");
    for (line = slice_trim(line); line.length; line = slice_trim(line))
        if (!take_word(&line, words, error))
            return false;
    return buffer_length(words) || fail(error, "the key command is empty");
}

static char *find_program(const char *name)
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

bool key_command_pin(struct slice line, struct buffer *pinned, struct error *error)
{
    SCOPED_BUFFER(words);
    struct slice rest, word;
    if (!key_command_split(line, &words, error))
        return false;
    slice_cut(buffer_slice(&words), '\0', &word, &rest);
    CLEANUP(string_free) char *program = find_program(word.data);
    if (!program)
        return fail(error, "the key command's program is not on the PATH");
    text_add_shell_word(pinned, slice_of(program));
    while (slice_cut(rest, '\0', &word, &rest)) {
        buffer_add_char(pinned, ' ');
        text_add_shell_word(pinned, word);
    }
    return true;
}

/* Its stderr is dropped, since a script that traces itself would put the key in our log. */
static _Noreturn void become(char *const *arguments, int output)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int null = open("/dev/null", O_RDWR);
    if (setsid() >= 0 && chdir("/") == 0 && dup2(null, STDIN_FILENO) >= 0 &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(null, STDERR_FILENO) >= 0) {
        closefrom(STDERR_FILENO + 1);
        execv(arguments[0], arguments);
    }
    _exit(CANNOT_EXECUTE);
}

/* Until it exits, not until the pipe closes: an agent that it started may keep that open. */
static bool collect(pid_t pid, int fd, int64_t deadline, struct buffer *output, int *status)
{
    for (bool exited = false; buffer_length(output) <= OUTPUT_MAX;) {
        ssize_t count = read(fd, buffer_reserve(output, OUTPUT_MAX), OUTPUT_MAX);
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

static bool run(char *const *arguments, int64_t timeout, struct buffer *output, struct error *error)
{
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot start the key command");
    CLEANUP(descriptor_close) int ours = ends[0];
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, the exit status would be lost */
    pid_t pid = fcntl(ours, F_SETFL, O_NONBLOCK) == 0 ? fork() : -1;
    if (pid == 0)
        become(arguments, ends[1]);
    descriptor_close(&ends[1]);
    if (pid < 0)
        return fail_errno(error, "cannot start the key command");

    if (!collect(pid, ours, clock_steady() + timeout, output, &status))
        return fail(error, "the key command %s %s", arguments[0],
                    buffer_length(output) > OUTPUT_MAX ? "printed far more than a key"
                                                       : "did not finish in time");
    return status == 0 ||
           fail(error, "the key command %s %s %d; run it yourself to see why", arguments[0],
                WIFEXITED(status) ? "exited with" : "was ended by signal",
                WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

bool key_command_run(struct slice line, int64_t timeout, struct buffer *output, struct error *error)
{
    SCOPED_BUFFER(words);
    SCOPED_BUFFER(arguments);
    if (!key_command_split(line, &words, error))
        return false;
    if (words.data[0] != '/')
        return fail(error, "the key command must name its program by its full path");
    if (access(words.data, X_OK) != 0)
        return fail_errno(error, "cannot run the key command %s", words.data);

    const char *end = NULL;
    for (struct slice rest = buffer_slice(&words), word; slice_cut(rest, '\0', &word, &rest);)
        BUFFER_PUSH(&arguments, word.data);
    BUFFER_PUSH(&arguments, end);
    return run(BUFFER_ITEMS(&arguments, char *), timeout, output, error);
}
