/* Cuts exchanges that are under way, when what allowed them has changed. */
#include "proxy/worker/exchange_state.h"

static void cut(struct exchange *exchange, enum stage ending)
{
    exchange->stage = ending;
    task_post(&exchange->task);
}

static enum stage refuse_as_withdrawn(struct exchange *exchange)
{
    return refuse(exchange, REASON_NOT_ALLOWED,
                  "The rules or the secret for %s have been withdrawn.",
                  exchange->question.to.host.name);
}

/* A stream goes on only while it is allowed, and the secrets that it carried are still granted. */
static bool may_go_on(const struct exchange *exchange, const struct decision *decision)
{
    struct slice names = buffer_slice(&exchange->injection.names), name;
    while (names.length && slice_next(&names, ',', &name))
        if (!grants_have(&decision->grants, name) ||
            !secrets_find(&exchange->tenant->sandbox->secrets, name))
            return false;
    /* One that began unmasked cannot be masked from the middle. */
    bool needs_masking = buffer_length(&exchange->injection.names) && decision->grants.masks &&
                         !exchange->decision.grants.masks;
    return !needs_masking && exchange_may_dial(exchange, decision);
}

void exchanges_reconsider(void)
{
    approvals_wake();
    struct exchange *exchange;
    LIST_FOREACH(exchange, &exchanges, link) {
        if (exchange->stage != STAGE_STREAM)
            continue; /* it will be judged again before it sends anything */
        struct decision decision;
        exchange_judge(exchange, &exchange->address, &decision);
        if (may_go_on(exchange, &decision))
            continue;
        exchange_adopt(exchange, &decision, &exchange->address);
        cut(exchange,
            decision.reason ? refuse_as_decided(exchange) : refuse_as_withdrawn(exchange));
    }
}

static bool carries(const struct exchange *exchange, const struct secret *secret)
{
    struct slice names = buffer_slice(&exchange->injection.names), name;
    while (exchange->stage == STAGE_STREAM && slice_next(&names, ',', &name))
        if (slice_equal(name, secret->name))
            return true;
    return false;
}

/* Whether `fresh` was set with --cut since `old` was. Either may be NULL. */
static bool cuts_off(const struct secret *fresh, const struct secret *old)
{
    return fresh && old && fresh->cut && fresh->cut != old->cut;
}

void exchanges_replace_secret(const struct secret *old, const struct secret *fresh)
{
    if (!cuts_off(fresh, old))
        return;
    struct exchange *exchange;
    LIST_FOREACH(exchange, &exchanges, link)
        if (carries(exchange, old) && exchange->injection.took_shared)
            cut(exchange, refuse_as_withdrawn(exchange));
}

static void cut_carriers(struct tenant *tenant, const struct secret *secret)
{
    struct caller *caller;
    struct exchange *exchange;
    LIST_FOREACH(caller, &tenant->callers, of_tenant)
        LIST_FOREACH(exchange, &caller->exchanges, of_caller)
            if (carries(exchange, secret))
                cut(exchange, refuse_as_withdrawn(exchange));
}

void exchanges_withdraw_secrets(struct tenant *tenant, const struct secrets *remaining)
{
    SECRETS_FOREACH(secret, &tenant->sandbox->secrets)
        if (!secrets_find(remaining, secret->name))
            cut_carriers(tenant, secret);
    SECRETS_FOREACH(secret, remaining)
        if (cuts_off(secret, secrets_find(&tenant->sandbox->secrets, secret->name)))
            cut_carriers(tenant, secret);
}

void exchanges_dismiss(struct tenant *tenant)
{
    struct caller *caller;
    struct exchange *exchange;
    LIST_FOREACH(caller, &tenant->callers, of_tenant) {
        caller->dismissed = true;
        task_post(caller->task);
        LIST_FOREACH(exchange, &caller->exchanges, of_caller)
            if (exchange->stage > STAGE_ADMIT && exchange->stage != STAGE_RECORD)
                cut(exchange, refuse_for_standing(exchange));
    }
}

void exchanges_cut_all(void)
{
    struct exchange *exchange;
    LIST_FOREACH(exchange, &exchanges, link)
        if (exchange->stage != STAGE_RECORD)
            cut(exchange, refuse(exchange, REASON_SHUTTING_DOWN, "The proxy is shutting down."));
}
