#include "cli/alert.h"

#include "cli/secret_source.h"
#include "common/file.h"
#include "common/text.h"

#include <poll.h>
#include <unistd.h>

#define WEBHOOK_FILE_MAX (16 * KIB)

/* A message may be on its way already, and the test then follows it. */
#define TEST_TIME (4 * ALERT_DELIVERY_TIME)
#define TEST_POLL 100

static bool wants_json;

bool take_alert_webhook(const char *value, void *target, struct error *error)
{
    struct alert_settings *settings = target;
    if (buffer_length(&settings->webhook))
        return fail(error, "give only one of --alert-webhook and --alert-webhook-file");
    settings->webhook.secret = true;
    return source_read_url("alert-webhook", value, &settings->webhook, &(struct error){{0}}) ||
           fail(error, "expected one URL, with no user or password in it, that is https or on "
                       "loopback");
}

bool take_alert_webhook_file(const char *value, void *target, struct error *error)
{
    struct alert_settings *settings = target;
    SECRET_BUFFER(contents);
    SECRET_BUFFER(url);
    if (strstr(value, "://")) /* which an error about the file would repeat */
        return fail(error, "this takes the name of a file that holds the URL");
    if (!file_read(value, WEBHOOK_FILE_MAX, &contents, error))
        return false;
    struct slice text = slice_trim(text_skip_marks(buffer_slice(&contents)));
    while (slice_chop(&text, SLICE("\n")) || slice_chop(&text, SLICE("\r")))
        text = slice_trim(text);
    buffer_add(&url, text);
    settings->webhook_file = path_absolute(value);
    return take_alert_webhook(buffer_string(&url), target, error);
}

bool take_alert_command(const char *value, void *target, struct error *error)
{
    struct alert_settings *settings = target;
    struct slice text = slice_trim(slice_of(value));
    settings->searched = !slice_has(slice_first(text, slice_find(text, ' ')), '/');
    return source_read_command(value, &settings->command, error) &&
           (access(settings->command.data, X_OK) == 0 ||
            fail_errno(error, "cannot run its program"));
}

bool take_alert_burst(const char *value, void *target, struct error *error)
{
    struct limit *burst = &((struct alert_settings *)target)->burst;
    burst->measure = MEASURE_REQUESTS;
    return (limit_parse(slice_of(value), burst, error) &&
            (burst->most == UNLIMITED || (burst->most && burst->period != PERIOD_LIFE))) ||
           fail(error, "expected a number and a period, such as 20/min, or unlimited");
}

/* A row for each destination that has been given a test, and for each unreachable instance. */
static json_t *list_tests(const json_t *replies)
{
    json_t *rows = allocated(json_array()), *reply, *destination;
    size_t i, k;
    json_array_foreach(replies, i, reply) {
        json_t *pid = json_object_get(reply, "pid");
        if (*json_text(reply, "error"))
            json_array_append_new(rows,
                                  json_pack("{sO sn ss ss}", "pid", pid, "destination", "result",
                                            "failed", "error", json_text(reply, "message")));
        json_array_foreach(json_object_get(reply, "alerts"), k, destination)
            if (*json_text(destination, "test"))
                json_array_append_new(rows,
                                      json_pack("{sO ss ss sO*}", "pid", pid, "destination",
                                                json_text(destination, "destination"), "result",
                                                json_text(destination, "test"), "error",
                                                json_object_get(destination, "error")));
    }
    return rows;
}

static size_t count_results(const json_t *rows, const char *result)
{
    size_t i, count = 0;
    const json_t *row;
    json_array_foreach(rows, i, row)
        count += strcmp(json_text(row, "result"), result) == 0;
    return count;
}

static json_t *ask(struct invocation *invocation, const char *method, const char *route)
{
    CLEANUP(json_decref_at)
    json_t *replies = instances_ask(&invocation->home, method, route, NULL, &invocation->error);
    return replies ? list_tests(replies) : NULL;
}

static void print_rows(const json_t *rows)
{
    size_t i;
    const json_t *row;
    json_array_foreach(rows, i, row) {
        const char *destination = json_text(row, "destination"), *why = json_text(row, "error");
        print_line("instance %lld%s%s: %s%s%s", json_count(row, "pid"), *destination ? ", " : "",
                   destination, json_text(row, "result"), *why ? ": " : "", why);
    }
}

static enum status test(struct invocation *invocation)
{
    int64_t deadline = clock_steady() + TEST_TIME;
    CLEANUP(json_decref_at) json_t *rows = ask(invocation, "POST", ROUTE_ALERT_TEST);
    while (count_results(rows, "pending") && clock_steady() < deadline) {
        poll(NULL, 0, TEST_POLL);
        json_decref(rows);
        rows = ask(invocation, "GET", ROUTE_STATUS);
    }
    if (!rows)
        return STATUS_FAILED;
    CLEANUP(json_decref_at) json_t *all = json_pack("{sO}", "tests", rows);
    if (wants_json)
        print_json(all);
    else
        print_rows(rows);
    if (json_array_size(rows))
        return count_results(rows, "delivered") == json_array_size(rows) ? STATUS_YES
                                                                         : STATUS_FAILED;
    report("no running instance sends alerts; give `eclusa serve` --alert-webhook-file or "
           "--alert-command");
    return STATUS_NO;
}

static const struct command test_command = {
    .name = "test",
    .summary = "Have every running instance send a test alert",
    .description = "Waits, and says how each destination fared. Exits with 1 if no instance has\n"
                   "one, and with 2 if one was not reached.",
    .example = "eclusa alert test",
    .options = (struct option[]){JSON_OPTION(&wants_json), {0}},
    .run = test,
};

const struct command alert_command = {
    .name = "alert",
    .summary = "Check that alerts arrive",
    .subcommands = (const struct command *const[]){&test_command, NULL},
    .example = "eclusa serve --alert-webhook-file ~/.config/eclusa/slack.url &\n"
               "eclusa alert test",
};
