#include "proxy/worker/record.h"

#include "common/json_line.h"
#include "proxy/worker/worker.h"

#define BATCH_SIZE_MAX (64 * KIB)

static struct buffer batch;
static struct timer batch_timer; /* set while the last batch is recent */
static bool log_writable = true;
static uint64_t next_id, unrecorded;

bool records_are_kept(void)
{
    return log_writable && channel_backlog(&worker.keeper) < AUDIT_BACKLOG_MAX;
}

uint64_t record_new_id(void)
{
    return next_id++;
}

static void add_unrecorded(void)
{
    json_line_begin(&batch, clock_wall(), record_new_id(), "http");
    json_line_string(&batch, "decision", "deny");
    json_line_string(&batch, "reason", reason_info(REASON_AUDIT_UNAVAILABLE)->code);
    json_line_number(&batch, "status", reason_info(REASON_AUDIT_UNAVAILABLE)->status);
    json_line_number(&batch, "count", unrecorded);
    json_line_end(&batch);
    unrecorded = 0;
}

void records_flush(void)
{
    if (unrecorded && (records_are_kept() || worker.draining))
        add_unrecorded();
    timer_set(&batch_timer,
              buffer_length(&batch) || unrecorded ? clock_steady() + RECORD_DELAY_MAX : NEVER);
    if (buffer_length(&batch))
        channel_send(&worker.keeper, REPORT_RECORDS, buffer_slice(&batch));
    buffer_free(&batch);
}

static void on_batch_timer(struct task *task)
{
    (void)task;
    records_flush();
}

void records_open(void)
{
    static struct task task = {.run = on_batch_timer};
    timer_init(&batch_timer, &task);
    random_fill(&next_id, sizeof next_id);
}

void records_set_writable(bool writable)
{
    log_writable = writable;
}

/* The keeper takes only these fields, in this order: see proxy/keeper/record_check.c. */
static void add_record(const struct record *record)
{
    int64_t duration = clock_steady() - record->began;
    json_line_begin(&batch, clock_wall() - duration, record->id, record->kind);
    if (record->sandbox) {
        json_line_string(&batch, "sandbox", record->sandbox->name);
        json_line_string(&batch, "profile", record->sandbox->profile);
    }
    json_line_string(&batch, "client", record->peer->label.text);
    json_line_text(&batch, "method", record->method);
    json_line_string(&batch, "scheme", record->scheme);
    if (record->to) {
        json_line_text(&batch, "host", host_name(&record->to->host));
        json_line_number(&batch, "port", record->to->port);
    }
    if (!worker.settings.omit_paths)
        json_line_text(&batch, "path", record->path);
    json_line_string(&batch, "decision", record->decision);
    json_line_string(&batch, "reason", reason_info(record->reason)->code);
    json_line_text(&batch, "rule", record->rule);
    json_line_text(&batch, "approval", record->approval);
    json_line_text(&batch, "approved_by", record->approved_by);
    json_line_text(&batch, "denied_by", record->denied_by);
    json_line_text(&batch, "secret", record->secret);
    if (record->secret.length)
        json_line_number(&batch, "secret_version", record->secret_version);
    if (record->masked)
        json_line_number(&batch, "masked", record->masked);
    if (record->address)
        json_line_string(&batch, "address", address_text(*record->address).text);
    if (record->place.country[0])
        json_line_string(&batch, "country", record->place.country);
    if (record->place.asn)
        json_line_number(&batch, "asn", record->place.asn);
    if (record->parent) {
        SCOPED_BUFFER(url);
        parent_format_url(&url, record->parent);
        json_line_text(&batch, "upstream_proxy", buffer_slice(&url));
    }
    if (record->status)
        json_line_number(&batch, "status", record->status);
    if (record->ended) {
        json_line_number(&batch, "bytes_up", record->bytes_up);
        json_line_number(&batch, "bytes_down", record->bytes_down);
        json_line_number(&batch, "duration_ms", (uint64_t)duration);
    }
    json_line_string(&batch, "policy", record->policy);
    json_line_end(&batch);
}

void record_write(const struct record *record)
{
    if (record->reason == REASON_AUDIT_UNAVAILABLE)
        unrecorded++;
    else
        add_record(record);
    if (!timer_is_set(&batch_timer) || buffer_length(&batch) >= BATCH_SIZE_MAX)
        records_flush();
}
