/* The sources on this machine: a command, and a file. */
#include "common/file.h"
#include "secrets/fetch.h"
#include "secrets/supplier.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

bool command_run(const struct source *source, const struct fetcher *fetcher, int input,
                 struct buffer *output, struct error *error)
{
    /* A script finds its interpreter and its tools on the PATH, so no sandbox may add to that. */
    const char *given = getenv("PATH");
    SCOPED_BUFFER(kept);
    for (struct slice rest = slice_of(given ? given : ""), each; slice_next(&rest, ':', &each);) {
        CLEANUP(string_free) char *directory = slice_to_string(each);
        if (directory[0] == '/' && (!fetcher->is_safe || fetcher->is_safe(directory)))
            buffer_printf(&kept, "%s%s", buffer_length(&kept) ? ":" : "", directory);
    }
    struct supplier supplier = {
        .words = source->where,
        .search = buffer_length(&kept) ? buffer_string(&kept) : "/usr/bin:/bin",
        .timeout = source->timeout,
        .output_max = SOURCE_REPLY_MAX,
        .input = input < 0 ? NULL : &input,
    };
    return supplier_run(&supplier, output, error);
}

bool fetch_file(const struct source *source, struct buffer *output, struct error *error)
{
    CLEANUP(string_free) char *path = slice_to_string(source->where);
    CLEANUP(descriptor_close) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(error, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return fail(error, "%s is not a plain file, so it could not be read again", path);
    return file_read_descriptor(fd, path, SOURCE_REPLY_MAX, output, error);
}

bool fetch_key(const struct source *source, struct buffer *key, struct error *error)
{
    SECRET_BUFFER(contents);
    if (!fetch_file(&(struct source){.where = source->key_file}, &contents, error))
        return false;
    struct source_login login = {.key = slice_without_line_end(buffer_slice(&contents))};
    buffer_add(key, login.key);
    return source_check_login(source, login, error) ||
           fail_within(error, "%.*s", SLICE_ARGS(source->key_file));
}
