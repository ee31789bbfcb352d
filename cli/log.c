/* eclusa log */
#include "cli/log.h"

#include "common/file.h"
#include "common/pattern.h"
#include "common/text.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define FOLLOW_INTERVAL 100

struct strings log_paths;
bool log_wants_json;

static const char *sandbox_name, *secret_name;
static struct host host_pattern;
static int64_t since;
static bool wants_follow, wants_denied, wants_summary;

struct log_reader log_open(const struct home *home, bool follows)
{
    static char *own;
    if (!log_paths.count) {
        own = home_traffic_log(home);
        return log_reader_open((const char *const *)&own, 1, follows);
    }
    return log_reader_open(log_paths.items, log_paths.count, follows);
}

bool log_check_is_file(const struct home *home, struct error *error)
{
    return log_paths.count || !home->servers_log ||
           strcmp(home->servers_log, AUDIT_TO_STDOUT) != 0 ||
           fail(error, "the service logs to the journal; add --file -, and pipe it in with: "
                       "journalctl -u eclusa -o cat | grep '^{'");
}

static bool has_host(const json_t *record)
{
    struct host host;
    struct error ignored;
    return host_parse(record_text(record, "host"), &host, &ignored) &&
           (host_equal(&host, &host_pattern) ||
            host_pattern_matches(host_name(&host_pattern), &host));
}

static bool is_wanted(const json_t *record)
{
    return (!sandbox_name || slice_is(record_text(record, "sandbox"), sandbox_name)) &&
           (!secret_name ||
            slice_lists(record_text(record, "secret"), ',', slice_of(secret_name))) &&
           (!host_pattern.length || has_host(record)) &&
           (!wants_denied || record_is_refusal(record)) &&
           (!since || time_of_text(record_text(record, "time")) >= since);
}

/* Parsing is most of the work, and the bytes of one of our lines can often rule it out. */
static bool is_surely_unwanted(struct slice line)
{
    struct slice rest = line, time;
    uint64_t seq;
    if (!log_take_seq(&rest, &seq) || !slice_skip(&rest, SLICE("\"time\":\"")) ||
        !slice_cut(rest, '"', &time, &rest))
        return false;
    struct slice host = host_name(&host_pattern);
    return (since && time_of_text(time) < since) ||
           (sandbox_name && !slice_contains(rest, slice_of(sandbox_name))) ||
           (secret_name && !slice_contains(rest, slice_of(secret_name))) ||
           (host.length && !slice_has(host, '*') && !slice_contains(rest, host)) ||
           (wants_denied && slice_contains(rest, SLICE("\"decision\":\"allow\"")));
}

/* False if the line is no record. */
static bool show(struct slice line, struct host_summary *summary)
{
    line = text_skip_marks(line);
    slice_chop(&line, SLICE("\r"));
    if (!slice_trim(line).length || is_surely_unwanted(line))
        return true;
    json_auto_t *record = json_loadb(line.data, line.length, JSON_ALLOW_NUL, NULL);
    if (!record_text(record, "kind").length)
        return false;
    if (!is_wanted(record))
        return true;
    if (wants_summary)
        host_summary_add(summary, record);
    else if (log_wants_json)
        record_print_json(record, line);
    else
        record_print(record);
    return true;
}

/* False once nobody reads the output, as after `| head -1`. */
static bool wait_for_more(void)
{
    return poll(&(struct pollfd){.fd = STDOUT_FILENO}, 1, FOLLOW_INTERVAL) <= 0;
}

static bool has_no_log_yet(const struct home *home)
{
    CLEANUP(string_free) char *path = home_traffic_log(home);
    CLEANUP(log_files_free) struct buffer rotated = {0};
    if (file_exists(path) || !log_files_list(path, &rotated, &(struct error){{0}}) || rotated.data)
        return false;
    report("nothing has been recorded in %s yet", path);
    return true;
}

static bool show_all(const struct home *home, struct host_summary *summary, struct error *error)
{
    CLEANUP(log_reader_close) struct log_reader reader = log_open(home, wants_follow);
    struct log_line line;
    uint64_t lines = 0, strays = 0;
    for (enum log_step step; (step = log_reader_next(&reader, &line, error)) != LOG_END;) {
        if (step == LOG_FAILED)
            return false;
        if (ferror(stdout) || (step == LOG_IDLE && !wait_for_more()))
            break;
        lines += step == LOG_LINE;
        if (step == LOG_LINE && (line.overlong || !show(line.text, summary)) && !strays++)
            report("%s:%llu is not a record, and is skipped", reader.name,
                   (unsigned long long)line.number);
    }
    if (strays > 1 && strays == lines)
        return fail(error, "this is not an audit log, which has one JSON record on each line, in "
                           "UTF-8; a compressed one can be piped to --file -");
    if (strays > 1)
        report("%llu lines were skipped in all", (unsigned long long)strays);
    if (reader.overtaken)
        report("a rotated file was removed before it could be read");
    return true;
}

static enum status show_log(struct invocation *invocation)
{
    struct error *error = &invocation->error;
    if (wants_follow && (wants_summary || log_paths.count > 1)) {
        error_set(error, "--follow takes one file at most, and no --summary");
        return STATUS_FAILED;
    }
    if (!log_check_is_file(&invocation->home, error))
        return STATUS_FAILED;
    if (wants_follow)
        setlinebuf(stdout);

    CLEANUP(host_summary_free) struct host_summary summary = {0};
    bool is_empty = !log_paths.count && has_no_log_yet(&invocation->home) && !wants_follow;
    if (!is_empty && !show_all(&invocation->home, &summary, error))
        return STATUS_FAILED;
    if (wants_summary)
        host_summary_print(&summary);
    return STATUS_YES;
}

static bool take_host(const char *value, void *target, struct error *error)
{
    struct slice text = slice_of(value);
    return host_strip_url(&text, error) && host_pattern_parse(text, target, error);
}

static bool take_since(const char *value, void *target, struct error *error)
{
    int64_t age;
    if (duration_parse(slice_of(value), &age, error)) {
        *(int64_t *)target = clock_wall() - age;
        return true;
    }
    return take_time(value, target, error) ||
           fail(error,
                "\"%s\" is neither a length of time, such as 30m, 2h or 7d, nor a date, such "
                "as 2027-03-31 or 2027-03-31T17:00:00Z",
                value);
}

const struct command log_command = {
    .name = "log",
    .summary = "Show, follow or verify the audit log",
    .subcommands = (const struct command *const[]){&log_verify_command, &log_policy_command, NULL},
    .description =
        "With no command, it prints the records that pass every filter, the oldest first.\n"
        "One file is read with those that it was rotated into.",
    .example = "eclusa log -f --denied\n"
               "eclusa log --summary --sandbox builder --since 1h",
    .options =
        (struct option[]){
            {"follow", NULL, "then wait for more", take_flag, &wants_follow, .letter = 'f'},
            {"sandbox", "NAME", "only this sandbox's", take_string, &sandbox_name},
            {"host", "HOST", "only for this host or pattern", take_host, &host_pattern},
            {"secret", "NAME", "only uses of this secret, and changes to it", take_string,
             &secret_name},
            {"denied", NULL, "only refusals", take_flag, &wants_denied},
            {"since", "TIME", "only the last 30m, 2h or 7d, or from a date or time in UTC",
             take_since, &since},
            {"summary", NULL, "totals by host, instead of records", take_flag, &wants_summary},
            LOG_FILE_OPTION,
            JSON_OPTION(&log_wants_json),
            {0}},
    .run = show_log,
};
