#include "common/log_files.h"

#include "common/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define NAME_DIGITS 12
#define SAMPLE_SIZE 4096
#define RANK_CHAINED ((uint64_t)INT64_MAX + 1)

char *log_file_name(const char *log, uint64_t last_seq)
{
    return string_format("%s.%0*" PRIu64, log, NAME_DIGITS, last_seq);
}

bool log_take_seq(struct slice *line, uint64_t *seq)
{
    struct slice number;
    return slice_skip(line, SLICE(LOG_LINE_START)) && slice_cut(*line, ',', &number, line) &&
           slice_to_number(number, INT64_MAX, seq);
}

static struct slice read_sample(int fd, off_t offset, char sample[SAMPLE_SIZE])
{
    ssize_t count = pread(fd, sample, SAMPLE_SIZE, LARGER(offset, 0));
    return (struct slice){sample, (size_t)LARGER(count, 0)};
}

uint64_t log_file_rank(int fd)
{
    char sample[SAMPLE_SIZE];
    struct slice start = read_sample(fd, 0, sample);
    struct stat status;
    uint64_t seq;
    if (!log_take_seq(&start, &seq) || fstat(fd, &status) != 0)
        return 0;
    bool has_marks = !slice_starts_with(start, SLICE("\"time\":"));
    struct slice end = read_sample(fd, status.st_size - SAMPLE_SIZE, sample);
    return has_marks || slice_contains(end, SLICE(LOG_LINK_START)) ? RANK_CHAINED + seq : seq;
}

bool log_was_replaced(const char *log, int fd)
{
    struct stat named, held;
    return stat(log, &named) != 0 || fstat(fd, &held) != 0 || !is_same_file(&named, &held);
}

static int compare_ages(const void *left, const void *right)
{
    const struct log_file *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->status.st_mtime != b->status.st_mtime)
        return a->status.st_mtime < b->status.st_mtime ? -1 : 1;
    return strcmp(a->path, b->path);
}

static void sort(struct buffer *files)
{
    if (files->data)
        qsort(files->data, BUFFER_COUNT(files, struct log_file), sizeof(struct log_file),
              compare_ages);
}

/* False unless it is a regular file. */
static bool examine(struct log_file *file)
{
    if (stat(file->path, &file->status) != 0 || !S_ISREG(file->status.st_mode))
        return false;
    CLEANUP(descriptor_close) int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    file->rank = log_file_rank(fd);
    return true;
}

/* `suffix` is what a neighbour's name has after the log's. */
static void consider(const char *log, struct slice suffix, struct buffer *files)
{
    struct slice digits = suffix;
    uint64_t number;
    bool dotted = slice_skip(&digits, SLICE("."));
    if (!(dotted || slice_skip(&digits, SLICE("-"))) ||
        !slice_to_number(digits, INT64_MAX, &number))
        return;

    struct log_file file = {
        .path = string_format("%s%.*s", log, SLICE_ARGS(suffix)),
        .last_seq = dotted && digits.length == NAME_DIGITS ? number : 0,
    };
    if (examine(&file))
        BUFFER_PUSH(files, file);
    else
        free(file.path);
}

bool log_files_list(const char *log, struct buffer *files, struct error *error)
{
    CLEANUP(string_free) char *parent = path_parent(log);
    CLEANUP(closedir_at) DIR *directory = opendir(parent);
    if (!directory)
        return errno == ENOENT || fail_errno(error, "cannot look for rotated logs in %s", parent);

    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct slice name = slice_of(entry->d_name);
        if (slice_skip(&name, slice_of(basename(log))))
            consider(log, name, files);
    }
    sort(files);
    return true;
}

/* The name without the number that rotation may have added. */
static struct slice stem_of(const char *path)
{
    struct slice whole = slice_of(path), stem = whole;
    while (stem.length && ascii_is_digit(stem.data[stem.length - 1]))
        stem.length--;
    bool is_numbered = stem.length < whole.length &&
                       (slice_chop(&stem, SLICE(".")) || slice_chop(&stem, SLICE("-")));
    return is_numbered ? stem : whole;
}

void log_files_name(const char *const *paths, size_t count, struct buffer *files)
{
    bool are_of_one_log = true;
    for (size_t i = 0; i < count; i++) {
        struct log_file file = {.path = slice_to_string(slice_of(paths[i]))};
        are_of_one_log =
            are_of_one_log && slice_equal(stem_of(paths[i]), stem_of(paths[0])) && examine(&file);
        BUFFER_PUSH(files, file);
    }
    if (are_of_one_log)
        sort(files);
}

void log_files_free(struct buffer *files)
{
    BUFFER_FOREACH(struct log_file, file, files)
        free(file->path);
    buffer_free(files);
}
