/* Reads one sample: whether a side lets more through, in what way, and which rule is the cause. */
#include "common/clock.h"
#include "policy/review/change.h"

#include <assert.h>

static bool gets_further(const struct decision *wide, const struct decision *narrow)
{
    return wide->verdict < narrow->verdict;
}

static void list_secrets(const struct decision *wide, const struct decision *narrow,
                         struct grants *secrets)
{
    *secrets = (struct grants){0};
    for (size_t i = 0; i < wide->grants.count; i++)
        if (gets_further(wide, narrow) ||
            !grants_have(&narrow->grants, wide->grants.items[i].secret))
            secrets->items[secrets->count++] = wide->grants.items[i];
}

/* For decisions of which the narrow one has every secret of the other's. */
static bool is_more_lenient(const struct grants *wide, const struct grants *narrow)
{
    bool more = wide->count ? wide->own_credential < narrow->own_credential
                            : narrow->own_credential == OWN_CREDENTIAL_DENY;
    for (size_t i = 0; i < wide->count; i++)
        for (size_t k = 0; k < narrow->count; k++)
            more |= wide->items[i].optional > narrow->items[k].optional &&
                    slice_equal(wide->items[i].secret, narrow->items[k].secret);
    return more;
}

static bool shows_more(const struct grants *wide, const struct grants *narrow)
{
    return wide->count && wide->masks < narrow->masks;
}

bool decisions_agree(const struct decision *a, const struct decision *b)
{
    struct grants extra;
    list_secrets(a, b, &extra);
    return a->verdict == b->verdict && a->tunnel == b->tunnel &&
           a->grants.masks == b->grants.masks && a->grants.count == b->grants.count &&
           !extra.count && !is_more_lenient(&a->grants, &b->grants) &&
           !is_more_lenient(&b->grants, &a->grants);
}

static const struct entry *entry_of(const struct sample *sample, enum side side,
                                    const struct rule *rule)
{
    const struct entry *found = NULL;
    ENTRIES_FOREACH(entry, sample->pair, sample->entries)
        if (entry->side == side && entry->rule == rule &&
            (!found || entry->suspect > found->suspect))
            found = entry;
    assert(found); /* a decision comes from the sample's own entries */
    return found;
}

/* The old side's entries mostly come first, so each side is looked for from its own end. */
static bool has_opener(const struct sample *sample, enum side side, struct numbers entries)
{
    for (size_t i = 0; i < entries.count; i++) {
        const struct entry *entry =
            pair_entry(sample->pair, entries.items[side == SIDE_OLD ? i : entries.count - 1 - i]);
        effort_spend(sample->effort, 1);
        if (entry->side == side && entry->rule->kind != VERDICT_DENY &&
            entry->rule->expires > sample->question.now)
            return true;
    }
    return false;
}

static enum dimension dimension_of_deny(const struct gain *gain)
{
    const struct rule *rule = gain->barrier->rule;
    const struct rule_host *host = gain->barrier->host;
    if (rule->paths.count || rule->methods.count)
        return rule->paths.count ? DIMENSION_PATH : DIMENSION_METHOD;
    if (rule->countries.count || rule->asns.count)
        return rule->countries.count ? DIMENSION_COUNTRY : DIMENSION_ASN;
    if (rule->addresses.count || (!host->pattern.count && !gain->sample->question.to.host.literal))
        return DIMENSION_ADDRESS;
    return host->first_port == 1 && host->last_port == UINT16_MAX ? DIMENSION_HOST : DIMENSION_PORT;
}

/*
 * What kept the request out. The narrow side decided with only the entries that match it, so its
 * reason cannot tell a missing host from a missing port, method or path.
 */
static enum dimension dimension_of_reach(const struct gain *gain, const struct decision *narrow)
{
    const struct sample *sample = gain->sample;
    if (narrow->verdict == VERDICT_ASK)
        return DIMENSION_ASK;
    if (narrow->reason == REASON_RULE_EXPIRED)
        return DIMENSION_EXPIRY;
    if (narrow->reason == REASON_PRIVATE_ADDRESS || narrow->reason == REASON_ADDRESS_NOT_ALLOWED)
        return DIMENSION_ADDRESS;
    if (narrow->reason == REASON_GEO_NOT_ALLOWED)
        return narrow->rule->countries.count ? DIMENSION_COUNTRY : DIMENSION_ASN;
    if (narrow->reason == REASON_SECRET_AMBIGUOUS)
        return DIMENSION_SECRET;
    if (sample->question.scheme == SCHEME_TCP)
        return DIMENSION_TUNNEL;
    if (gain->barrier)
        return dimension_of_deny(gain);
    if (narrow->plain_http)
        return DIMENSION_SCHEME;
    if (has_opener(sample, !gain->wide, sample->by_method))
        return DIMENSION_PATH;
    if (has_opener(sample, !gain->wide, sample->by_port))
        return DIMENSION_METHOD;
    return has_opener(sample, !gain->wide, sample->by_host) ? DIMENSION_PORT : DIMENSION_HOST;
}

/* The higher, the more likely it is that the entry made the difference. */
static int blame_score(const struct gain *gain, const struct entry *entry)
{
    const struct rule *rule = entry->rule;
    bool opens = entry->side == gain->wide && rule->kind != VERDICT_DENY;
    bool restricts = entry->side != gain->wide && rule->kind != VERDICT_ALLOW;
    if (!entry->suspect)
        return 0;
    if (entry == gain->barrier)
        return 6;
    if (!gain->reaches && opens &&
        grants_have(&gain->secrets, policy_text(entry->policy, rule->secret)))
        return entry == gain->opener ? 5 : 4;
    /* Of two forms of one rule, the one to show is in the file as it is now. */
    if (gain->dimension == DIMENSION_EXPIRY && entry->side == SIDE_NEW)
        return entry == gain->opener ? 5 : 4;
    return entry == gain->opener ? 3 : opens || restricts ? 2 : 1;
}

/* Of the entries that would decide as this one does, the one that lasts longest. */
static const struct entry *most_lasting(const struct sample *sample, const struct entry *found)
{
    ENTRIES_FOREACH(entry, sample->pair, sample->entries) {
        const struct rule *rule = entry->rule, *held = found->rule;
        if (entry->side != found->side || rule->expires <= held->expires ||
            rule->kind != held->kind || rule->tunnel != held->tunnel ||
            !slice_equal(policy_text(entry->policy, rule->secret),
                         policy_text(entry->policy, held->secret)))
            continue;
        if (sample_matches_alone(sample, entry_at))
            found = entry;
    }
    return found;
}

/* When its rules expire, unless others then carry it on. */
static int64_t end_of(const struct gain *gain)
{
    struct sample later = *gain->sample;
    struct decision *wide = &later.decisions[gain->wide], *narrow = &later.decisions[!gain->wide];
    later.question.now =
        SMALLER(gain->opener->rule->expires, gain->barrier ? gain->barrier->rule->expires : NEVER);
    if (later.question.now == NEVER)
        return NEVER;
    for (enum side side = 0; side < SIDE_COUNT; side++)
        sample_decide(&later, side, later.entries, &later.decisions[side]);
    bool goes_on = decisions_agree(wide, &gain->sample->decisions[gain->wide]) &&
                   decisions_agree(narrow, &gain->sample->decisions[!gain->wide]);
    return goes_on ? NEVER : later.question.now;
}

bool gain_find(struct gain *gain, const struct sample *sample, enum side wide_side)
{
    const struct decision *wide = &sample->decisions[wide_side],
                          *narrow = &sample->decisions[!wide_side];
    if (wide->verdict == VERDICT_DENY ||
        (wide->tunnel && sample->question.scheme != SCHEME_TCP)) /* it is asked as a tunnel too */
        return false;
    *gain = (struct gain){sample, wide_side, .reaches = gets_further(wide, narrow)};
    list_secrets(wide, narrow, &gain->secrets);
    if (!gain->reaches && !gain->secrets.count &&
        !is_more_lenient(&wide->grants, &narrow->grants) &&
        !shows_more(&wide->grants, &narrow->grants))
        return false;
    if (sample->earlier && decisions_agree(wide, &sample->earlier[wide_side]) &&
        decisions_agree(narrow, &sample->earlier[!wide_side]))
        return false;

    gain->opener = gain->blamed = most_lasting(sample, entry_of(sample, wide_side, wide->rule));
    if (gain->reaches &&
        (narrow->verdict == VERDICT_ASK || narrow->reason == REASON_DENIED_BY_RULE))
        gain->barrier = most_lasting(sample, entry_of(sample, !wide_side, narrow->rule));
    gain->dimension = sample->earlier       ? DIMENSION_EXPIRY
                      : gain->reaches       ? dimension_of_reach(gain, narrow)
                      : gain->secrets.count ? DIMENSION_SECRET
                      : shows_more(&wide->grants, &narrow->grants) ? DIMENSION_MASK
                                                                   : DIMENSION_CREDENTIAL;
    ENTRIES_FOREACH(entry, sample->pair, sample->entries)
        if (blame_score(gain, entry) > blame_score(gain, gain->blamed))
            gain->blamed = entry;
    if (!gain->reaches && gain->blamed->side == wide_side && gain->blamed->rule->secret.count)
        gain->opener = gain->blamed;
    gain->until = end_of(gain);
    return true;
}

bool gain_shows_unapproved(const struct gain *gain)
{
    struct sample sample = *gain->sample;
    struct decision *wide = &sample.decisions[gain->wide], *narrow = &sample.decisions[!gain->wide];
    struct grants secrets;
    sample.question.approved = false;
    for (enum side side = 0; side < SIDE_COUNT; side++)
        sample_decide(&sample, side, sample.entries, &sample.decisions[side]);
    list_secrets(wide, narrow, &secrets);
    return (gain->reaches || gain->secrets.count) && (gets_further(wide, narrow) || secrets.count);
}

static bool lacks_reason(const struct entry *entry)
{
    return entry->suspect && entry->side == SIDE_NEW && entry->rule->kind != VERDICT_DENY &&
           !slice_trim(policy_text(entry->policy, entry->rule->reason)).length;
}

unsigned gain_risks(const struct gain *gain, const struct entry *shown)
{
    const struct sample *sample = gain->sample;
    const struct decision *wide = &sample->decisions[gain->wide],
                          *narrow = &sample->decisions[!gain->wide];
    bool writes = wide->tunnel || method_writes(sample->question.methods[0]);
    bool reaches = gain->reaches, carries = gain->secrets.count > 0;
    const bool found[RISK_COUNT] = {
        [RISK_SECRET] = carries,
        [RISK_PRIVATE_RANGE] = reaches && sample->private,
        [RISK_TUNNEL] = reaches && wide->tunnel,
        [RISK_PUBLIC_WILDCARD] =
            (reaches || carries) &&
            (shown->host->pattern.count
                 ? pattern_is_public(policy_text(shown->policy, shown->host->pattern))
                 : !sample->private && range_is_vast(shown->host->range)),
        [RISK_OPEN_HOST] =
            (reaches || carries) && host_is_open_to_anyone(&sample->question.to.host, writes),
        [RISK_UNMASKED] =
            wide->grants.count && !wide->grants.masks && (carries || narrow->grants.masks),
        [RISK_OWN_CREDENTIAL] =
            (!reaches && !carries && is_more_lenient(&wide->grants, &narrow->grants)) ||
            (carries && wide->grants.own_credential == OWN_CREDENTIAL_KEEP),
        [RISK_WRITE_METHOD] = reaches && writes && !wide->tunnel,
        [RISK_EXPIRY_LIFTED] = gain->dimension == DIMENSION_EXPIRY,
        [RISK_NO_REASON] = lacks_reason(gain->blamed) || lacks_reason(gain->opener),
    };
    unsigned risks = 0;
    for (enum risk risk = 0; risk < RISK_COUNT; risk++)
        risks |= found[risk] ? RISK_BIT(risk) : 0;
    return risks;
}
