#include "cli/passphrase.h"

#include "cli/prompt.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define PASSPHRASE_MAX KIB

struct passphrase_choice usual_passphrase;

static int descriptor_named(const char *text)
{
    uint64_t number;
    return slice_to_number(slice_of(text), INT_MAX, &number) ? (int)number : -1;
}

bool take_descriptor(const char *value, void *target, struct error *error)
{
    int fd = descriptor_named(value);
    /* The value is not repeated, since it may be the passphrase itself. */
    if (fcntl(fd, F_SETFD, fd > STDERR_FILENO ? FD_CLOEXEC : 0) != 0)
        return fail(error, "that is not the number of an open descriptor");
    return take_string(value, target, error);
}

static const char *file_from_environment(void)
{
    const char *file = getenv(PASSPHRASE_VARIABLE);
    return file && *file ? file : NULL;
}

/* A byte at a time, so that what follows the line is left for its own reader. */
static bool read_line(int fd, struct buffer *line, struct error *error)
{
    while (buffer_length(line) <= PASSPHRASE_MAX + 1 && !slice_has(buffer_slice(line), '\n')) {
        ssize_t count = read(fd, buffer_reserve(line, 1), 1);
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR)
            return fail_errno(error, "cannot read the passphrase");
        buffer_commit(line, count > 0);
    }
    return true;
}

static bool read_named(const char *file, const char *descriptor, struct buffer *line,
                       struct error *error)
{
    int fd = file ? open(file, O_RDONLY | O_CLOEXEC) : descriptor_named(descriptor);
    if (fd < 0) /* the name is not repeated, since it may be the passphrase itself */
        return fail_errno(error, "cannot open the passphrase's file");
    if (isatty(fd))
        return fail(error, "a terminal would show the passphrase; name no file or descriptor");
    bool done = read_line(fd, line, error);
    if (fd > STDERR_FILENO)
        close(fd);
    return done;
}

static bool read_typed(const struct passphrase_choice *choice, struct buffer *line,
                       struct error *error)
{
    CLEANUP(descriptor_close) int controlling = open("/dev/tty", O_RDWR | O_CLOEXEC);
    int terminal = controlling >= 0 ? controlling : STDIN_FILENO;
    const char *option = choice->is_new ? "--new-passphrase" : "--passphrase";
    if (!isatty(terminal))
        return fail(error,
                    "the master key %s needs a passphrase, and there is no terminal to ask on; "
                    "give %s-file or %s-fd",
                    choice->key_file, option, option);

    struct slice name = slice_of(choice->key_file);
    if (!choice->is_new)
        return prompt_on_terminal(choice->home, terminal, "Passphrase", name, line, error);
    SECRET_BUFFER(again);
    return prompt_on_terminal(choice->home, terminal, "New passphrase", name, line, error) &&
           prompt_on_terminal(choice->home, terminal, "The same again", name, &again, error) &&
           (slice_equal(buffer_slice(line), buffer_slice(&again)) ||
            fail(error, "the two passphrases differ"));
}

static bool read_passphrase(void *context, struct buffer *passphrase, struct error *error)
{
    const struct passphrase_choice *choice = context;
    if (choice->file && choice->descriptor)
        return fail(error, "a passphrase comes from a file or a descriptor, not both");
    const char *file = choice->file || choice->descriptor || choice->is_new
                           ? choice->file
                           : file_from_environment();
    SECRET_BUFFER(line);
    if (file || choice->descriptor ? !read_named(file, choice->descriptor, &line, error)
                                   : !read_typed(choice, &line, error))
        return false;

    struct slice text = slice_without_line_end(buffer_slice(&line));
    if (!text.length || text.length > PASSPHRASE_MAX)
        return fail(error, "a passphrase is one line, of 1 to %zu bytes", PASSPHRASE_MAX);
    buffer_add(passphrase, text);
    return true;
}

struct passphrase_source passphrase_source_of(struct passphrase_choice *choice,
                                              const struct home *home, const char *key_file)
{
    choice->home = home;
    choice->key_file = key_file;
    return (struct passphrase_source){read_passphrase, choice};
}

void passphrase_list_files(struct buffer *paths)
{
    if (usual_passphrase.file)
        buffer_printf(paths, "%s%c", usual_passphrase.file, '\0');
    if (usual_passphrase.descriptor)
        buffer_printf(paths, "/proc/self/fd/%d%c", descriptor_named(usual_passphrase.descriptor),
                      '\0');
    if (file_from_environment())
        buffer_printf(paths, "%s%c", file_from_environment(), '\0');
}
