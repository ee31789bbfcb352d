#include "proxy/keeper/audit_tail.h"

#include "common/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define USUAL_TAIL (4 * KIB)
#define TAIL_GROWTH 32
#define SEQ_SIZE 8

/* Any spelling of the log's path leads to one bookmark. */
static char *bookmark_path(const struct home *home, const char *log)
{
    CLEANUP(string_free) char *own = home_file(home, AUDIT_FILE);
    CLEANUP(string_free) char *real_own = realpath(own, NULL);
    CLEANUP(string_free) char *real = realpath(log, NULL);
    if (real && real_own && strcmp(real, real_own) == 0)
        return home_file(home, BOOKMARK_FILE);
    return string_format("%s/" BOOKMARK_FILE "-%.16s", home->directory,
                         digest_of(slice_of(real ? real : log)).text);
}

int bookmark_open(const struct home *home, const char *log, struct error *error)
{
    CLEANUP(string_free) char *path = bookmark_path(home, log);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        error_set_errno(error, "cannot open %s", path);
    return fd;
}

/* The log is whole without it. One that is stale shows as a gap, never as a sound chain. */
void bookmark_write(int fd, const struct chain_head *head)
{
    SCOPED_BUFFER(bytes);
    wire_put_number(&bytes, head->seq, SEQ_SIZE);
    wire_put_number(&bytes, head->linked, SEQ_SIZE);
    buffer_add(&bytes, SLICE_OF_BYTES(head->link));
    ssize_t ignored = pwrite(fd, bytes.data, buffer_length(&bytes), 0);
    (void)ignored;
}

static struct chain_head bookmark_read(int fd)
{
    char bytes[2 * SEQ_SIZE + LINK_SIZE];
    struct chain_head head = {0};
    if (pread(fd, bytes, sizeof bytes, 0) != sizeof bytes)
        return head;
    struct cursor cursor = {SLICE_OF_BYTES(bytes), false};
    head.seq = cursor_number(&cursor, SEQ_SIZE);
    head.linked = cursor_number(&cursor, SEQ_SIZE);
    cursor_copy(&cursor, &head.link, LINK_SIZE);
    return head;
}

static void advance(struct chain_head *head, struct chain_head found)
{
    head->seq = LARGER(head->seq, found.seq);
    if (found.linked && found.linked >= head->linked) {
        head->linked = found.linked;
        head->link = found.link;
    }
}

/* Returns what follows the last chained record. `text` ends with a line ending, or is empty. */
static struct slice search(struct slice text, bool is_whole_file, struct chain_head *found)
{
    *found = (struct chain_head){0};
    struct slice rest = text, line;
    slice_chop(&rest, SLICE("\n"));
    while (slice_next_back(&rest, '\n', &line) && (rest.data || is_whole_file)) {
        struct chained_line chained;
        if (chain_parse(line, &chained)) {
            *found =
                (struct chain_head){LARGER(found->seq, chained.seq), chained.seq, chained.link};
            return slice_after(text, (size_t)(line.data - text.data) + line.length + 1);
        }
        if (!found->seq && line.length <= LOG_LINE_MAX)
            chain_classify(line, &found->seq);
    }
    return text;
}

static bool read_end(int fd, off_t size, size_t wanted, struct buffer *text)
{
    buffer_truncate(text, 0);
    ssize_t count = pread(fd, buffer_reserve(text, wanted), wanted, size - (off_t)wanted);
    if (count >= 0 && (size_t)count != wanted)
        errno = ESTALE; /* it has just been cut */
    buffer_commit(text, (size_t)LARGER(count, 0));
    return buffer_length(text) == wanted;
}

bool audit_tail_read(int fd, off_t size, int bookmark_fd, struct chain_head *head,
                     struct audit_tail *tail)
{
    SCOPED_BUFFER(text);
    struct chain_head found;
    struct slice unchained;
    for (size_t window = USUAL_TAIL;; window *= TAIL_GROWTH) {
        bool is_whole_file = size <= (off_t)window;
        if (!read_end(fd, size, is_whole_file ? (size_t)size : window, &text))
            return false;
        tail->is_torn = size && !slice_ends_with(buffer_slice(&text), SLICE("\n"));
        if (tail->is_torn)
            buffer_add_char(&text, '\n');
        unchained = search(buffer_slice(&text), is_whole_file, &found);
        if (found.linked || is_whole_file || window >= AUDIT_TAIL_MAX)
            break;
    }

    advance(head, found);
    struct chain_marks *marks = &tail->marks;
    *marks = (struct chain_marks){.unchained = unchained.length};
    if (!found.linked) {
        advance(head, bookmark_read(bookmark_fd));
        marks->start = head->linked ? START_FOLLOWS : START_FILE;
        marks->follows = head->link;
        marks->unchained = (uint64_t)size + tail->is_torn;
    }
    if (marks->unchained && marks->unchained <= UNCHAINED_DIGEST_MAX)
        marks->digest = digest_of(unchained);
    return true;
}
