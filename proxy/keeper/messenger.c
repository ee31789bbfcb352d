/* Gives one message of alerts to a webhook or a command. It blocks, so it is for a child. */
#include "common/file.h"
#include "proxy/keeper/state.h"

#include <sys/mman.h>
#include <unistd.h>

/* For some services the host's name is the secret part. */
static void withhold_host(struct slice webhook, struct error *error)
{
    struct url url;
    struct slice host, port;
    if (!url_split(webhook, &url))
        return;
    authority_split(url.authority, &host, &port);
    struct error said = *error;
    struct slice rest = slice_of(said.message);
    if (slice_skip(&rest, host))
        error_set(error, "its host%s", rest.data);
}

bool messenger_post(struct slice message, struct error *error)
{
    static const char type[] = "Content-Type: application/json";
    struct source_call call = {
        .url = buffer_slice(&keeper.settings->alerts.webhook),
        .timeout = ALERT_DELIVERY_TIME,
    };
    buffer_add_bytes(&call.headers, type, sizeof type);
    buffer_add(&call.body, message);
    bool answered = courier_call(&call, error);
    buffer_free(&call.headers);
    buffer_free(&call.body);
    buffer_free(&call.reply);
    if (!answered)
        withhold_host(call.url, error);
    return answered && (call.status / 100 == 2 || fail(error, "it answered %ld", call.status));
}

/* Its input is a file, so a command that never reads it holds nothing up. */
bool messenger_run(struct slice message, struct error *error)
{
    const struct fetcher fetcher = sources_fetcher();
    const struct source command = {
        .kind = SOURCE_COMMAND,
        .where = buffer_slice(&keeper.settings->alerts.command),
        .timeout = ALERT_DELIVERY_TIME,
    };
    SCOPED_BUFFER(output);
    CLEANUP(descriptor_close) int input = memfd_create("eclusa-alerts", MFD_CLOEXEC);
    if (input < 0 || !file_write_all(input, message) || !file_write_all(input, SLICE("\n")) ||
        lseek(input, 0, SEEK_SET) != 0)
        return fail_errno(error, "cannot prepare its input");
    return command_run(&command, &fetcher, input, &output, error);
}
