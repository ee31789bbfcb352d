#include "common/wire.h"
#include "policy/explain.h"
#include "policy/fingerprint.h"
#include "proxy/worker/client.h"
#include "proxy/worker/exchange_state.h"
#include "proxy/worker/petition.h"
#include "proxy/worker/worker.h"

/* While a client's body fills its queue, no event tells that it has hung up. */
#define HANG_UP_POLL SECOND

struct approval {
    struct table_entry entry;
    uint64_t ticket;
    struct exchange *exchange;
    struct buffer terms;  /* that were asked for */
    uint64_t fingerprint; /* of the rule that asked */
    int64_t deadline;
    enum answer answer;
    bool queued;             /* it has waited for a person, as no standing approval covered it */
    struct buffer id, actor; /* as the keeper has told them */
};

static struct table approvals; /* by ticket */

static struct approval *approval_at(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct approval, entry) : NULL;
}

#define ENTRIES_FOREACH(approval)                                                     \
    for (struct approval *approval = approval_at(table_oldest(&approvals)); approval; \
         approval = approval_at(table_newer(&approval->entry)))

static bool is_unanswered(const struct approval *approval)
{
    return approval->answer == ANSWER_NONE || approval->answer == ANSWER_WAIT;
}

/* Terms come from the decision on the name, which grants all that one on an address could. */
static void add_terms(struct buffer *out, const struct decision *on_name)
{
    const struct grants *grants = &on_name->grants;
    buffer_printf(out, "%d %d %u", on_name->tunnel, grants->masks, grants->own_credential);
    for (const struct grant *grant = grants->items; grant < grants->items + grants->count; grant++)
        buffer_printf(out, " %.*s %d", SLICE_ARGS(grant->secret), grant->optional);
}

static bool has_terms_of(const struct approval *approval, const struct decision *on_name)
{
    SCOPED_BUFFER(terms);
    add_terms(&terms, on_name);
    return on_name->verdict == VERDICT_ASK &&
           slice_equal(buffer_slice(&terms), buffer_slice(&approval->terms));
}

void approval_apply(struct exchange *exchange, struct decision *decision)
{
    if (decision->verdict != VERDICT_ASK || exchange->approval->answer != ANSWER_ALLOW)
        return;
    struct decision on_name;
    tenant_decide(exchange->tenant, &exchange->question, NULL, &on_name);
    if (!has_terms_of(exchange->approval, &on_name))
        return;
    decision->verdict = VERDICT_ALLOW;
    decision->reason = REASON_NONE;
    decision->awaits_answer = false;
}

void approval_describe(const struct approval *approval, struct record *record)
{
    if (!approval)
        return;
    record->approval = buffer_slice(&approval->id);
    *(approval->answer == ANSWER_ALLOW ? &record->approved_by : &record->denied_by) =
        buffer_slice(&approval->actor);
}

void approval_free(struct approval *approval)
{
    if (!approval)
        return;
    if (is_unanswered(approval))
        channel_send(&worker.keeper, REPORT_SETTLED, SLICE_OF_BYTES(approval->ticket));
    table_remove(&approvals, &approval->entry);
    buffer_free(&approval->terms);
    buffer_free(&approval->id);
    buffer_free(&approval->actor);
    free(approval);
}

static struct petition petition_for(const struct exchange *exchange, const struct decision *on_name)
{
    const struct head *request = exchange->request;
    const struct question *question = &exchange->question;
    struct petition petition = {
        .rule = policy_text(worker.policy, on_name->rule->name),
        .reason = policy_text(worker.policy, on_name->rule->reason),
        .sandbox = slice_of(exchange->tenant->sandbox->name),
        .method = request->method,
        .scheme = question->scheme,
        .host = host_name(&question->to.host),
        .port = question->to.port,
        .fingerprint = rule_fingerprint(worker.policy, on_name->rule),
    };
    if (question->scheme == SCHEME_TCP)
        return petition;
    petition.websocket = request->websocket;
    petition.path = target_path(request->url.target);
    petition.query = slice_after(request->url.target, slice_find(request->url.target, '?'));
    if (request->body != BODY_NONE)
        petition.body_size = request->body == BODY_SIZED ? request->length : SIZE_UNKNOWN;
    return petition;
}

/* False if it is too long to be shown. */
static bool send_petition(struct exchange *exchange, const struct decision *on_name)
{
    static uint64_t last_ticket;
    SCOPED_BUFFER(overrides);
    SCOPED_BUFFER(secrets);
    SCOPED_BUFFER(message);
    const struct question *question = &exchange->question;
    for (size_t i = 1; i < question->method_count; i++)
        buffer_printf(&overrides, "%s%.*s", i > 1 ? "," : "", SLICE_ARGS(question->methods[i]));
    grants_format(&secrets, &on_name->grants);

    struct petition petition = petition_for(exchange, on_name);
    petition.overrides = buffer_slice(&overrides);
    petition.secrets = buffer_slice(&secrets);
    if (petition_is_too_long(&petition))
        return false;

    struct approval *approval = exchange->approval = allocate(sizeof *approval);
    approval->ticket = petition.ticket = ++last_ticket;
    approval->exchange = exchange;
    approval->fingerprint = petition.fingerprint;
    approval->deadline = clock_steady() + worker.settings.timeouts.approval;
    add_terms(&approval->terms, on_name);
    table_insert(&approvals, &approval->entry, SLICE_OF_BYTES(approval->ticket));

    petition.terms = buffer_slice(&approval->terms);
    petition_write(&petition, &message);
    channel_send(&worker.keeper, ASK_APPROVAL, buffer_slice(&message));
    return true;
}

static enum stage refuse_held(struct exchange *exchange, enum reason reason, const char *sequel)
{
    SCOPED_BUFFER(why);
    decision_explain(exchange->policy, &exchange->question,
                     exchange->has_address ? &exchange->address : NULL, &exchange->decision, &why);
    refuse(exchange, reason, "%s", "");
    buffer_printf(&exchange->refusal.message, "%s %s", buffer_string(&why), sequel);
    return STAGE_RECORD;
}

static enum stage refuse_for_length(struct exchange *exchange)
{
    refuse(exchange, REASON_BAD_REQUEST,
           "This request needs a person's approval, and its URL is too long to show them: the "
           "method, path and query may have %zu bytes.",
           PETITION_TEXT_MAX);
    exchange->refusal.status = URI_TOO_LONG;
    return STAGE_RECORD;
}

/* The stage that held it, which judges it again. */
static enum stage resume(struct exchange *exchange)
{
    timer_set(&exchange->timer, NEVER);
    exchange->opening_recorded = false; /* that one was of the wait */
    if (!records_are_kept())
        return refuse(exchange, REASON_AUDIT_UNAVAILABLE,
                      "Nothing passes while the audit log cannot be written.");
    return exchange->lookup.found.count ? STAGE_DECIDE_ON_ADDRESSES : STAGE_DECIDE_ON_NAME;
}

static enum stage follow_answer(struct exchange *exchange)
{
    const struct approval *approval = exchange->approval;
    if (approval->queued && client_has_hung_up(exchange->caller))
        return refuse(exchange, REASON_CLIENT_CLOSED, "The client has gone.");
    if (approval->answer == ANSWER_ALLOW)
        return resume(exchange);
    if (approval->answer == ANSWER_DENY)
        return refuse_held(exchange, REASON_APPROVAL_DENIED,
                           "A person has denied it. Do not send it again unless they say so.");
    if (approval->answer == ANSWER_NO_ROOM)
        return refuse_held(exchange, REASON_OVERLOADED,
                           "Too many requests are waiting for one already. The operator can see "
                           "them with `eclusa approval ls`.");
    if (worker.draining)
        return refuse(exchange, REASON_SHUTTING_DOWN, "The proxy is shutting down.");

    /* The keeper's first answer is always awaited, since it may be a standing approval. */
    if (!approval->queued)
        return STAGE_AWAIT_APPROVAL;
    if (!exchange->opening_recorded)
        exchange_record_opening(exchange);
    if (clock_steady() < approval->deadline) {
        timer_set(&exchange->timer, SMALLER(approval->deadline, clock_steady() + HANG_UP_POLL));
        return STAGE_AWAIT_APPROVAL;
    }
    refuse_held(exchange, REASON_APPROVAL_REQUIRED,
                "Nobody answered in time. Send it again once the operator is ready to run `eclusa "
                "approval ls`.");
    buffer_add_string(&exchange->refusal.advice, "eclusa approval ls    # while it waits");
    return STAGE_RECORD;
}

enum stage await_approval(struct exchange *exchange)
{
    /* If the policy changed during the dial, there is a connection, on which nothing was sent. */
    upstream_release(TAKE(exchange->upstream), NULL);

    struct decision on_name, decision;
    tenant_decide(exchange->tenant, &exchange->question, NULL, &on_name);
    const struct address *address =
        exchange->has_address && on_name.verdict == VERDICT_ASK ? &exchange->address : NULL;
    tenant_decide(exchange->tenant, &exchange->question, address, &decision);
    exchange_adopt(exchange, &decision, address);

    /* What the person was shown must still be true, or they are asked afresh. */
    const struct approval *asked = exchange->approval;
    bool held = decision.verdict == VERDICT_ASK &&
                (!decision.awaits_answer || exchange->lookup.found.count);
    bool denied = asked && asked->answer == ANSWER_DENY;
    if (asked && !denied &&
        !(held && has_terms_of(asked, &on_name) &&
          asked->fingerprint == rule_fingerprint(worker.policy, on_name.rule))) {
        approval_free(TAKE(exchange->approval));
        exchange->opening_recorded = false;
    }

    if (on_name.verdict == VERDICT_DENY)
        return refuse_as_decided(exchange);
    if (!held && !denied)
        return resume(exchange);
    if (!exchange->approval && !send_petition(exchange, &on_name))
        return refuse_for_length(exchange);
    return follow_answer(exchange);
}

void approvals_wake(void)
{
    ENTRIES_FOREACH(approval)
        if (is_unanswered(approval))
            task_post(&approval->exchange->task);
}

void approvals_take_answer(struct slice message)
{
    struct cursor body = {message, false};
    uint64_t ticket = cursor_number(&body, 8);
    struct approval *approval = approval_at(table_find(&approvals, SLICE_OF_BYTES(ticket)));
    if (!approval)
        return; /* it was settled while the answer was on its way */
    approval->answer = (enum answer)cursor_number(&body, 1);
    approval->queued |= approval->answer == ANSWER_WAIT;
    buffer_free(&approval->id);
    buffer_add(&approval->id, cursor_take(&body));
    buffer_add(&approval->actor, cursor_take(&body));
    task_post(&approval->exchange->task);
}

void approvals_take_withdrawal(struct slice id)
{
    ENTRIES_FOREACH(approval) {
        struct exchange *exchange = approval->exchange;
        if (exchange->stage == STAGE_RECORD || !slice_equal(buffer_slice(&approval->id), id))
            continue;
        exchange->stage = refuse(exchange, REASON_APPROVAL_DENIED,
                                 "A person has withdrawn the approval for this.");
        task_post(&exchange->task);
    }
}
