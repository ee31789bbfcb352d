/*
 * An audit log that anyone wrote, through all that reads one. The fuzzer cannot forge a link, so a
 * line that starts with "+" stands for a record that is truly chained, and one with "-" for such a
 * record that has been removed.
 */
#include "cli/log.h"
#include "cli/log_check.h"
#include "common/json_line.h"
#include "policy/review/learn.h"
#include "policy/review/replay.h"
#include "proxy/keeper/record_check.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/plain_text.h"
#include "tests/fuzz/support/scratch.h"

#include <fcntl.h>

#define FUZZ_RUNS 2000
#define FUZZ_LENGTH_MAX 2048
#define NOW ((int64_t)1800000000000)

static struct chain chain;
static struct policy *narrow, *wide;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    struct error error;
    narrow = policy_load_text("narrow", SLICE("allow: {host: a.test, method: GET}"), &error);
    wide = policy_load_text("wide", SLICE("allow: {host: '**', paths: /v1/**}"), &error);
    REQUIRE(narrow && wide && chain_open(&chain, &(struct keyring){.is_open = true}, &error));
    return setenv("NO_COLOR", "1", true);
}

/* What the verdict on the chain must be. */
struct story {
    bool has_record, has_gap, has_other_line;
};

/* Whatever a request's text is, its record is one that the keeper takes. */
static void add_record(struct slice path, struct chain_head *head, struct buffer *out)
{
    SCOPED_BUFFER(record);
    json_line_begin(&record, NOW, head->seq, "http");
    json_line_text(&record, "path", path);
    json_line_end(&record);
    struct slice line = buffer_slice(&record);
    REQUIRE(record_check(&line) && !line.length);
    chain_append(&chain, head, &(struct chain_marks){.start = head->seq ? START_NONE : START_FILE},
                 slice_first(buffer_slice(&record), buffer_length(&record) - 1), out);
}

static struct story make_log(struct slice input, struct buffer *log)
{
    struct story story = {0};
    struct chain_head head = {0};
    SCOPED_BUFFER(removed);
    while (input.length) {
        struct slice line = slice_first(input, slice_find(input, '\n') + 1);
        input = slice_after(input, line.length);
        if (slice_skip(&line, SLICE("+"))) {
            add_record(line, &head, log);
            story.has_record = true;
            story.has_gap = buffer_length(&removed);
        } else if (slice_skip(&line, SLICE("-"))) {
            add_record(line, &head, &removed);
        } else {
            buffer_add(log, line);
            story.has_other_line = true;
        }
    }
    return story;
}

static void check_lines(const char *path, struct slice log)
{
    CLEANUP(log_reader_close) struct log_reader reader = log_reader_open(&path, 1, false);
    struct log_line line;
    while (log_reader_next(&reader, &line, &(struct error){{0}}) == LOG_LINE)
        REQUIRE(slice_equal(line.text, fuzz_take_until(&log, SLICE("\n"))));
    REQUIRE(!log.length);
}

static void check_chain(const char *path, struct story story)
{
    CLEANUP(log_reader_close) struct log_reader reader = log_reader_open(&path, 1, false);
    json_auto_t *result =
        log_check(&reader, &chain, (struct check_wishes){0}, &(struct error){{0}});
    bool is_sound = json_is_true(json_object_get(result, "ok"));
    REQUIRE(result);
    REQUIRE(story.has_other_line || is_sound == (story.has_record && !story.has_gap));
    REQUIRE(!story.has_gap || !is_sound);
}

/* A writer finds where to carry on, and vouches for no more than is there. */
static void check_tail(const char *path, size_t size)
{
    CLEANUP(descriptor_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct chain_head head = {0};
    struct audit_tail tail;
    REQUIRE(audit_tail_read(fd, (off_t)size, -1, &head, &tail));
    REQUIRE(tail.marks.unchained <= size + tail.is_torn && head.linked <= head.seq);
}

static void set_flag(const char *name, bool value)
{
    const struct option *option = log_command.options;
    while (strcmp(option->name, name) != 0)
        option++;
    *(bool *)option->target = value;
}

/* Runs `eclusa log`, and reads both of its outputs. */
static void check_printing(const char *path, bool as_summary, bool as_json)
{
    CLEANUP(string_free) char *text = NULL;
    size_t length;
    FILE *out = stdout, *err = stderr, *capture = allocated(open_memstream(&text, &length));
    log_paths = (struct strings){&path, 1};
    set_flag("summary", as_summary);
    set_flag("json", as_json);
    stdout = stderr = capture;
    log_command.run(&(struct invocation){0});
    stdout = out;
    stderr = err;
    log_paths = (struct strings){0};
    REQUIRE(fclose(capture) == 0 && is_plain_text((struct slice){text, length}));
}

/* What is learnt from it is a policy, and plain text. */
static void check_review(const char *path)
{
    struct curriculum curriculum = {{&path, 1}, narrow, "narrow", NULL, NOW};
    struct error error;
    SCOPED_BUFFER(text);
    json_decref(replay_traffic(&curriculum.logs, narrow, wide, NOW, &error));
    json_auto_t *proposal = learn_from_traffic(&curriculum, &error);
    if (!proposal)
        return;
    learn_format(proposal, &text);
    CLEANUP(policy_release_at)
    struct policy *learnt = policy_load_text("learnt", buffer_slice(&text), &error);
    REQUIRE(learnt && is_plain_text(buffer_slice(&text)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_BUFFER(log);
    struct story story = make_log(fuzz_slice(data, size), &log);
    CLEANUP(string_free) char *path = scratch_write("audit.jsonl", buffer_slice(&log));
    check_lines(path, buffer_slice(&log));
    check_chain(path, story);
    check_tail(path, buffer_length(&log));
    for (unsigned way = 0; way < 4; way++)
        check_printing(path, way & 1, way & 2);
    check_review(path);
    return 0;
}
