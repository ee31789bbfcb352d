/* How an exchange's end is put into words: to its client, and in the audit log. */
#include "common/wire.h"
#include "policy/explain.h"
#include "proxy/worker/exchange_state.h"
#include "proxy/worker/record.h"
#include "proxy/worker/witness.h"
#include "proxy/worker/worker.h"

#define SSH_PORT 22
#define SHOWN_MAX 200

static struct buffer *begin_refusal(struct exchange *exchange, enum reason reason)
{
    refusal_free(&exchange->refusal);
    exchange->refusal = (struct refusal){.reason = reason, .status = reason_info(reason)->status};
    return &exchange->refusal.message;
}

enum stage refuse(struct exchange *exchange, enum reason reason, const char *format, ...)
{
    struct error text;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&text, format, arguments);
    va_end(arguments);
    buffer_add_string(begin_refusal(exchange, reason), text.message);
    return STAGE_RECORD;
}

/* Appends the command that would lift the refusal, if there is one that is safe to offer. */
static bool find_remedy(const struct exchange *exchange, struct whereabouts where,
                        struct buffer *out)
{
    const struct question *question = &exchange->question;
    if (exchange->caller->opaque ||
        (question->scheme == SCHEME_TCP && question->to.port == SSH_PORT))
        return decision_remedy_by_tunnel(question, &exchange->decision, where, out);
    return decision_remedy(question, &exchange->decision, exchange->refusal.preset, where, out);
}

enum stage refuse_as_decided(struct exchange *exchange)
{
    const struct sandbox *sandbox = exchange->tenant->sandbox;
    if (!tenant_has_profile(exchange->tenant))
        return refuse(
            exchange, REASON_NOT_ALLOWED,
            "Everything is refused: the sandbox %s has the profile %s, which is not in the "
            "egress policy.",
            sandbox->name, sandbox->profile);

    const struct question *question = &exchange->question;
    const struct address *address = exchange->has_address ? &exchange->address : NULL;
    struct refusal *refusal = &exchange->refusal;
    struct buffer *message = begin_refusal(exchange, exchange->decision.reason);
    decision_explain(exchange->policy, question, address, &exchange->decision, message);
    refusal->preset = decision_suggest_preset(exchange->policy, question, &exchange->decision);
    if (refusal->preset)
        buffer_printf(message, " The preset %s allows this and more, and grants stored keys.",
                      refusal->preset);

    struct whereabouts where = {buffer_slice(&worker.policy_option), slice_of(sandbox->profile)};
    if (decision_facts(&exchange->decision))
        where.place = question_locate(question, address);
    if (find_remedy(exchange, where, &refusal->advice))
        buffer_printf(message, " If it is needed, ask the operator for `%s`.",
                      buffer_string(&refusal->advice));
    else
        question_command(question, address, where, &refusal->advice);
    buffer_add_string(message, " To look into it, the operator can run: ");
    question_command(question, address, where, message);
    return STAGE_RECORD;
}

enum stage refuse_for_standing(struct exchange *exchange)
{
    const char *name = exchange->tenant->sandbox->name;
    if (exchange->tenant->gone)
        return refuse(exchange, REASON_UNIDENTIFIED,
                      "The sandbox %s has been removed, or has expired.", name);
    return refuse(exchange, REASON_SANDBOX_PAUSED,
                  "The sandbox %s is paused. Its operator can run `eclusa sandbox resume %s`.",
                  name, name);
}

enum stage refuse_for_limit(struct exchange *exchange, struct shortfall shortfall)
{
    const struct sandbox *sandbox = exchange->tenant->sandbox;
    enum measure measure = shortfall.limit.measure;
    bool budget = measure == MEASURE_UPLOAD || measure == MEASURE_DOWNLOAD;
    struct buffer *message =
        begin_refusal(exchange, budget ? REASON_BUDGET_SPENT : REASON_RATE_LIMITED);
    buffer_printf(message, "The %s %s has reached the limit `",
                  *sandbox->group ? "group" : "sandbox",
                  *sandbox->group ? sandbox->group : sandbox->name);
    limit_format(message, shortfall.limit);
    buffer_add_string(message,
                      "`, which its operator can raise under `limits` in the egress policy.");
    if (shortfall.until != NEVER)
        exchange->refusal.retry_seconds = LARGER(shortfall.until - clock_wall(), 0) / SECOND + 1;
    return STAGE_RECORD;
}

enum stage refuse_for_fault(struct exchange *exchange, enum reason reason, struct part fault)
{
    if (exchange->forward.refusal) {
        struct setback setback;
        setback_from_status(&setback, exchange->forward.refusal, &exchange->question.to);
        return refuse(exchange, setback.reason, "%s", setback.error.message);
    }
    if (reason == REASON_UPSTREAM_ERROR)
        return refuse(exchange, reason, "%s gave no usable reply: %s.",
                      exchange->question.to.host.name, fault.fault);
    refuse(exchange, reason, "The request cannot be read: %s.", fault.fault);
    if (fault.status)
        exchange->refusal.status = fault.status;
    return STAGE_RECORD;
}

/* If all of the request is here already, dropping it lets the connection be used again. */
static void discard_request(struct stream *client)
{
    struct part part;
    do
        part = stream_receive(client);
    while (part.kind == PART_DATA);
    head_free(part.head);
}

void exchange_send_refusal(struct exchange *exchange)
{
    struct relay *relay = &exchange->relay;
    bool grpc =
        exchange->request && exchange->caller->multiplexed && head_is_grpc(exchange->request);
    if (exchange->refusal.reason == REASON_CLIENT_CLOSED)
        return;
    if (relay->status) {
        if (grpc && relay->grpc && relay->down != LEG_DONE)
            refusal_send_grpc(relay->client, &exchange->refusal, true);
        return;
    }
    if (exchange->request && relay->up != LEG_DONE)
        discard_request(relay->client);
    if (grpc)
        refusal_send_grpc(relay->client, &exchange->refusal, false);
    else
        refusal_send(relay->client, &exchange->refusal);
    relay->status = exchange->refusal.status;
}

static const char *decision_word(const struct exchange *exchange)
{
    enum reason reason = exchange->refusal.reason;
    if (reason == REASON_APPROVAL_REQUIRED ||
        (exchange->decision.verdict == VERDICT_ASK && !reason_info(reason)->denial))
        return verdict_name(VERDICT_ASK);
    bool denied = !exchange->decided || reason_info(reason)->denial;
    return verdict_name(denied ? VERDICT_DENY : VERDICT_ALLOW);
}

static struct record describe(const struct exchange *exchange, const char *kind)
{
    const struct head *request = exchange->request;
    const struct question *question = &exchange->question;
    struct record record = {
        .kind = kind,
        .id = exchange->id,
        .began = exchange->began,
        .sandbox = exchange->tenant ? exchange->tenant->sandbox : NULL,
        .peer = &exchange->caller->peer,
        .decision = decision_word(exchange),
        .reason = exchange->refusal.reason,
        .address = exchange->has_address ? &exchange->address : NULL,
        .status = exchange->relay.status,
        .bytes_up = exchange->relay.bytes_up,
        .bytes_down = exchange->relay.bytes_down,
        .policy = policy_digest(exchange->policy),
    };
    if (request)
        record.method = request->method;
    if (request && request->url.scheme != SCHEME_TCP)
        record.path = target_path(request->url.target);
    if (question->to.port) {
        record.to = &question->to;
        record.scheme = scheme_name(question->scheme);
    }
    if (exchange->passage != PASSAGE_DIRECT)
        record.parent = &worker.settings.parent;
    /* We vetted an address, but the parent looked the name up for itself. */
    if (exchange->passage == PASSAGE_FORWARDED && !question->to.host.literal)
        record.address = NULL;
    record.place = question_locate(question, record.address);
    if (exchange->decision.rule)
        record.rule = policy_text(exchange->policy, exchange->decision.rule->name);
    record.secret = buffer_slice(&exchange->injection.names);
    record.secret_version = exchange->injection.version;
    record.masked = masking_count(exchange->masking);
    approval_describe(exchange->approval, &record);
    return record;
}

void exchange_record_opening(struct exchange *exchange)
{
    struct record record = describe(exchange, "open");
    record_write(&record);
    exchange->opening_recorded = true;
}

void exchange_note_echoes(struct exchange *exchange)
{
    unsigned count = masking_count(exchange->masking);
    if (count <= exchange->echoes_noted)
        return;
    witness_echoes(exchange->tenant, &exchange->question.to,
                   buffer_slice(&exchange->injection.names), count - exchange->echoes_noted);
    exchange->echoes_noted = count;
}

static void report_refusal(const struct record *record, const struct refusal *refusal)
{
    SCOPED_BUFFER(subject);
    SCOPED_BUFFER(body);
    if (record->path.length)
        buffer_printf(&subject, "%.*s %s://", SLICE_ARGS(record->method), record->scheme);
    if (record->to)
        authority_format(&subject, record->to, record->path.length ? scheme_port(SCHEME_HTTPS) : 0);
    buffer_add(&subject, record->path);

    wire_put_number(&body, refusal->reason, 1);
    wire_put(&body, slice_first(buffer_slice(&subject), SHOWN_MAX));
    wire_put(&body,
             buffer_slice(buffer_length(&refusal->advice) ? &refusal->advice : &refusal->message));
    channel_send(&worker.keeper, REPORT_REFUSAL, buffer_slice(&body));
}

void exchange_record_end(const struct exchange *exchange)
{
    bool tunnel = exchange->question.scheme == SCHEME_TCP &&
                  (exchange->decision.tunnel || exchange->relay.tunnel);
    struct record record = describe(exchange, tunnel ? "tunnel" : "http");
    record.ended = true;
    record_write(&record);
    worker.counters->requests++;
    witness_end(exchange->tenant, &record);
    if (!reason_info(record.reason)->denial)
        return;
    worker.counters->refusals++;
    if (worker.settings.for_run && records_are_kept() &&
        strcmp(exchange->question.to.host.name, PROBE_HOST) != 0)
        report_refusal(&record, &exchange->refusal);
}
