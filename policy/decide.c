#include "policy/decide.h"

#include "common/pattern.h"
#include "policy/index.h"

/* How near a rule came to allowing. The nearest gives a refusal its reason. */
enum miss {
    MISS_HOST,
    MISS_EXPIRED_AND_MORE,
    MISS_METHOD,
    MISS_PATH,
    MISS_PLAIN_HTTP,
    MISS_EXPIRED,
    MISS_ADDRESS,
    MISS_PLACE,
    MISS_NONE,
};

/* One bit for each of a question's methods. */
typedef unsigned method_set;

/* What the matching rules of one kind add up to. */
struct tally {
    const struct rule *rule;
    struct grants grants;
    method_set granted_for[GRANTS_MAX];
    bool too_many_grants;
};

enum readings {
    READ_NEITHER,
    READ_AS_SENT,
    READ_FOLDED,
    READ_BOTH,
};

/* Allow rules that grant the same, and that each match only one reading of the path. */
struct halves {
    const struct rule *rule;
    method_set as_sent, folded;
};

struct trial {
    const struct policy *policy;
    const struct shortlist *shortlist; /* NULL for the whole policy */
    const struct question *question;
    const struct address *address;
    enum address_class class;
    method_set all_methods;

    struct tally tallies[VERDICT_DENY + 1];
    method_set allowed; /* by allow rules */
    method_set opened;  /* by allow rules, or by ask rules if a person agreed */
    bool asks_anywhere; /* an ask rule matches whatever the address */
    struct halves halves[GRANTS_MAX];
    size_t halves_count;

    const struct rule *tunnel;
    bool must_inspect;

    enum miss miss;
    const struct rule *nearest;
};

/* `holding_back` is for a deny or an ask, which look at the method as it was sent too. */
static method_set methods_covered(const struct trial *trial, const struct rule *rule,
                                  bool holding_back)
{
    const struct question *question = trial->question;
    if (question->scheme == SCHEME_TCP || !rule->methods.count)
        return trial->all_methods;

    const struct span *methods = POLICY_TABLE(trial->policy, TABLE_METHODS, struct span);
    method_set covered = 0;
    for (size_t i = 0; i < rule->methods.count; i++) {
        struct slice method = policy_text(trial->policy, methods[rule->methods.first + i]);
        for (size_t m = 0; m < question->method_count; m++)
            if (slice_equal_nocase(method, question->methods[m]))
                covered |= 1U << m;
        if (holding_back && slice_equal_nocase(method, question->sent_method))
            covered |= 1U;
    }
    return covered;
}

/* For a deny or an ask, any reading is as good as both. */
static enum readings readings_covered(const struct trial *trial, const struct rule *rule)
{
    if (trial->question->scheme == SCHEME_TCP || !rule->paths.count)
        return READ_BOTH;

    const struct policy *policy = trial->policy;
    const struct path *path = &trial->question->path;
    const struct rule_path *paths = POLICY_TABLE(policy, TABLE_PATHS, struct rule_path);
    bool as_sent = false, folded = false, refolded = false;
    for (size_t i = rule->paths.first; i < rule->paths.first + rule->paths.count; i++) {
        as_sent = as_sent || path_pattern_matches(policy_text(policy, paths[i].as_sent),
                                                  buffer_slice(&path->as_sent));
        folded = folded || path_pattern_matches(policy_text(policy, paths[i].folded),
                                                buffer_slice(&path->folded));
        refolded = refolded || (path->has_parameters &&
                                path_pattern_matches(policy_text(policy, paths[i].folded),
                                                     buffer_slice(&path->refolded)));
    }
    if (rule->kind != VERDICT_ALLOW)
        return as_sent || folded || refolded ? READ_BOTH : READ_NEITHER;
    return (as_sent ? READ_AS_SENT : 0) | (folded ? READ_FOLDED : 0);
}

static bool range_covers(const struct rule *rule, struct range range, struct address address)
{
    return rule->kind == VERDICT_ALLOW ? range_admits(range, address)
                                       : range_touches(range, address);
}

static const struct range *addresses_of(const struct trial *trial, const struct rule *rule)
{
    return POLICY_TABLE(trial->policy, TABLE_RANGES, struct range) + rule->addresses.first;
}

static bool address_covered(const struct trial *trial, const struct rule *rule)
{
    if (!rule->addresses.count)
        return true;
    if (!trial->address)
        return rule->kind != VERDICT_DENY;
    for (size_t i = 0; i < rule->addresses.count; i++)
        if (range_covers(rule, addresses_of(trial, rule)[i], *trial->address))
            return true;
    return false;
}

/* What a condition of a deny or an ask comes to when the fact that it tests is not known. */
static bool met_unseen(const struct trial *trial, const struct rule *rule)
{
    return trial->address ? trial->class == ADDRESS_PUBLIC : rule->kind != VERDICT_DENY;
}

/* `opening` is for a rule that would let the request through, as an ask rule may in the end. */
static bool place_covered(const struct trial *trial, const struct rule *rule, bool opening)
{
    if (!rule->countries.count && !rule->asns.count)
        return true;
    const struct place *listed = POLICY_TABLE(trial->policy, TABLE_PLACES, struct place);
    struct place place = {0};
    if (trial->class == ADDRESS_PUBLIC)
        place = atlas_locate(trial->question->atlas, trial->address);

    bool unseen = opening ? !trial->address : met_unseen(trial, rule);
    bool country = !rule->countries.count || (!place.country[0] && unseen);
    bool asn = !rule->asns.count || (!place.asn && unseen);
    for (size_t i = 0; i < rule->countries.count; i++)
        country = country || strcmp(listed[rule->countries.first + i].country, place.country) == 0;
    for (size_t i = 0; i < rule->asns.count; i++)
        asn = asn || listed[rule->asns.first + i].asn == place.asn;
    return country && asn;
}

static bool range_opens(const struct trial *trial, struct range range)
{
    return range_admits(range, *trial->address) &&
           range_opens_private(range, trial->question->machine);
}

/* A private address opens only to a rule that names it, and only for what that rule allows. */
static bool address_opened(const struct trial *trial, const struct rule *rule,
                           const struct rule_host *host)
{
    if (!trial->address || trial->class == ADDRESS_PUBLIC)
        return true;
    for (size_t i = 0; i < rule->addresses.count; i++)
        if (range_opens(trial, addresses_of(trial, rule)[i]))
            return true;
    return !host->pattern.count && range_opens(trial, host->range);
}

/* Where two rules grant one secret, the strictest of their options holds. */
static void add_grant(struct tally *tally, struct grant grant, method_set methods)
{
    struct grants *grants = &tally->grants;
    size_t at = 0;
    while (at < grants->count && slice_compare(grants->items[at].secret, grant.secret) < 0)
        at++;
    if (at < grants->count && slice_equal(grants->items[at].secret, grant.secret)) {
        grants->items[at].optional &= grant.optional;
        tally->granted_for[at] |= methods;
        return;
    }
    if (grants->count == GRANTS_MAX) {
        tally->too_many_grants = true;
        return;
    }
    for (size_t i = grants->count++; i > at; i--) {
        grants->items[i] = grants->items[i - 1];
        tally->granted_for[i] = tally->granted_for[i - 1];
    }
    grants->items[at] = grant;
    tally->granted_for[at] = methods;
}

/* Of several rules, the one to name: one with a secret, else the first in the policy. */
static const struct rule *more_telling(const struct rule *held, const struct rule *other)
{
    if (!held)
        return other;
    if (!held->secret.count != !other->secret.count)
        return held->secret.count ? held : other;
    return SMALLER(held, other);
}

static void count_match(struct trial *trial, const struct rule *rule, method_set methods)
{
    struct tally *tally = &trial->tallies[rule->kind];
    tally->rule = more_telling(tally->rule, rule);
    if (rule->secret.count && trial->question->scheme == SCHEME_HTTPS) {
        struct grant grant = {policy_text(trial->policy, rule->secret), rule->optional};
        add_grant(tally, grant, methods);
        tally->grants.masks |= rule->masks;
        tally->grants.own_credential = LARGER(tally->grants.own_credential, rule->own_credential);
    }
}

static void count_miss(struct trial *trial, const struct rule *rule, enum miss miss)
{
    if (miss >= trial->miss)
        trial->nearest = miss > trial->miss ? rule : more_telling(trial->nearest, rule);
    trial->miss = LARGER(trial->miss, miss);
}

/* The first condition on which an allow or ask rule fails to open the way. */
static enum miss find_miss(const struct trial *trial, const struct rule *rule,
                           const struct rule_host *host, method_set methods, bool on_path)
{
    bool expired = trial->question->now >= rule->expires;
    if (!methods)
        return expired ? MISS_EXPIRED_AND_MORE : MISS_METHOD;
    if (!on_path)
        return expired ? MISS_EXPIRED_AND_MORE : MISS_PATH;
    if (expired)
        return MISS_EXPIRED;
    if (rule->secret.count && trial->question->scheme == SCHEME_HTTP)
        return MISS_PLAIN_HTTP;
    if (!address_covered(trial, rule) || !address_opened(trial, rule, host))
        return MISS_ADDRESS;
    return place_covered(trial, rule, true) ? MISS_NONE : MISS_PLACE;
}

static bool grant_alike(const struct policy *policy, const struct rule *a, const struct rule *b)
{
    return a->optional == b->optional && a->masks == b->masks &&
           a->own_credential == b->own_credential &&
           slice_equal(policy_text(policy, a->secret), policy_text(policy, b->secret));
}

static void count_half(struct trial *trial, const struct rule *rule, method_set methods,
                       enum readings reading)
{
    struct halves *halves = trial->halves, *end = halves + trial->halves_count;
    while (halves < end && !grant_alike(trial->policy, halves->rule, rule))
        halves++;
    if (halves == trial->halves + COUNT_OF(trial->halves))
        return;
    trial->halves_count += halves == end;
    halves->rule = more_telling(halves->rule, rule);
    *(reading == READ_AS_SENT ? &halves->as_sent : &halves->folded) |= methods;
}

/* Such rules count as one, so that it makes no difference how paths are spread over rules. */
static void join_halves(struct trial *trial)
{
    for (size_t i = 0; i < trial->halves_count; i++) {
        method_set methods = trial->halves[i].as_sent & trial->halves[i].folded;
        trial->opened |= methods;
        trial->allowed |= methods;
        if (methods)
            count_match(trial, trial->halves[i].rule, methods);
    }
}

/* Counts a rule that covers the question's host and port. Counting it twice changes nothing. */
static void weigh(struct trial *trial, const struct rule *rule, const struct rule_host *host)
{
    bool live = trial->question->now < rule->expires;
    bool on_requests = rule->methods.count || rule->paths.count;
    method_set methods = methods_covered(trial, rule, rule->kind != VERDICT_ALLOW);
    enum readings readings = methods ? readings_covered(trial, rule) : READ_NEITHER;

    if (live && (rule->secret.count || (rule->kind != VERDICT_ALLOW && on_requests)))
        trial->must_inspect = true;

    /* An ask rule holds a request back even where it would not itself let it through. */
    if (rule->kind != VERDICT_ALLOW && live && methods &&
        !(on_requests && trial->question->scheme == SCHEME_TCP) && readings &&
        address_covered(trial, rule) && place_covered(trial, rule, false)) {
        count_match(trial, rule, methods);
        trial->asks_anywhere |= rule->kind == VERDICT_ASK && !rule_tests_address(rule);
    }
    if (rule->kind == VERDICT_DENY)
        return;
    if (rule->kind == VERDICT_ASK)
        methods = methods_covered(trial, rule, false);

    enum miss miss = find_miss(trial, rule, host, methods, readings == READ_BOTH);
    if (readings && miss == MISS_PATH && find_miss(trial, rule, host, methods, true) == MISS_NONE)
        count_half(trial, rule, methods, readings);
    if (miss != MISS_NONE) {
        count_miss(trial, rule, miss);
        return;
    }
    if (methods != trial->all_methods)
        count_miss(trial, rule, MISS_METHOD);
    trial->opened |= methods;
    if (rule->tunnel)
        trial->tunnel = more_telling(trial->tunnel, rule);
    if (rule->kind == VERDICT_ALLOW) {
        trial->allowed |= methods;
        count_match(trial, rule, methods);
    }
}

static bool host_covered(const struct trial *trial, const struct rule *rule,
                         const struct rule_host *host)
{
    const struct authority *to = &trial->question->to;
    if (!rule_host_has_port(host, to->port))
        return false;
    if (host->pattern.count)
        return host_pattern_matches(policy_text(trial->policy, host->pattern), &to->host);
    /* A denied range also drops the answers of any name. */
    return trial->address && (to->host.literal || rule->kind == VERDICT_DENY) &&
           range_covers(rule, host->range, *trial->address);
}

static void weigh_host(void *context, uint32_t index)
{
    struct trial *trial = context;
    const struct rule_host *host =
        POLICY_TABLE(trial->policy, TABLE_HOSTS, struct rule_host) + index;
    const struct rule *rule = POLICY_TABLE(trial->policy, TABLE_RULES, struct rule) + host->rule;
    if ((rule->profile == EVERY_PROFILE || rule->profile == trial->question->profile) &&
        host_covered(trial, rule, host))
        weigh(trial, rule, host);
}

static void weigh_all(struct trial *trial)
{
    if (trial->shortlist) {
        for (size_t i = 0; i < trial->shortlist->count; i++)
            weigh_host(trial, trial->shortlist->hosts[i]);
        return;
    }
    const struct host *host = &trial->question->to.host;
    if (trial->address)
        index_visit_address(trial->policy, *trial->address, weigh_host, trial);
    if (!host->literal)
        index_visit_name(trial->policy, host_name(host), weigh_host, trial);
}

static void deny(struct decision *decision, enum reason reason, const struct rule *rule)
{
    *decision = (struct decision){.verdict = VERDICT_DENY, .reason = reason, .rule = rule};
}

static void deny_for_miss(const struct trial *trial, struct decision *decision)
{
    static const enum reason reasons[MISS_NONE] = {
        [MISS_HOST] = REASON_NOT_ALLOWED,
        [MISS_EXPIRED_AND_MORE] = REASON_RULE_EXPIRED,
        [MISS_METHOD] = REASON_METHOD_NOT_ALLOWED,
        [MISS_PATH] = REASON_PATH_NOT_ALLOWED,
        [MISS_PLAIN_HTTP] = REASON_NOT_ALLOWED,
        [MISS_EXPIRED] = REASON_RULE_EXPIRED,
        [MISS_ADDRESS] = REASON_ADDRESS_NOT_ALLOWED,
        [MISS_PLACE] = REASON_GEO_NOT_ALLOWED,
    };
    bool private = trial->miss == MISS_ADDRESS && trial->class == ADDRESS_PRIVATE;
    deny(decision, private ? REASON_PRIVATE_ADDRESS : reasons[trial->miss], trial->nearest);
    decision->plain_http = trial->miss == MISS_PLAIN_HTTP;
}

/*
 * A secret must be granted for every method that the request may be taken as. Sending it would
 * otherwise widen its rule, and leaving it out would let a stranger's key through in its place.
 */
static bool grants_are_clear(const struct trial *trial, const struct tally *tally)
{
    for (size_t i = 0; i < tally->grants.count; i++)
        if (tally->granted_for[i] != trial->all_methods)
            return false;
    return !tally->too_many_grants;
}

static void conclude(const struct trial *trial, struct decision *decision)
{
    if (trial->tallies[VERDICT_DENY].rule) {
        deny(decision, REASON_DENIED_BY_RULE, trial->tallies[VERDICT_DENY].rule);
        return;
    }
    if (trial->opened != trial->all_methods) {
        deny_for_miss(trial, decision);
        return;
    }

    bool connects = trial->question->scheme == SCHEME_TCP;
    bool tunnel = connects && trial->tunnel && !trial->must_inspect;
    /* An inspected CONNECT is let in, and each request inside it is asked about. */
    bool asks = trial->tallies[VERDICT_ASK].rule && (tunnel || !connects);
    const struct tally *tally = &trial->tallies[asks ? VERDICT_ASK : VERDICT_ALLOW];
    if (!grants_are_clear(trial, tally)) {
        deny(decision, REASON_SECRET_AMBIGUOUS, tally->rule);
        return;
    }

    *decision = (struct decision){
        .verdict = asks ? VERDICT_ASK : VERDICT_ALLOW,
        .reason = asks ? REASON_APPROVAL_REQUIRED : REASON_NONE,
        .rule = tunnel && !asks ? trial->tunnel : tally->rule,
        .grants = tally->grants,
        .tunnel = tunnel,
        .awaits_answer = asks && !trial->address && !trial->asks_anywhere &&
                         trial->allowed == trial->all_methods,
    };
}

/* What no rule can allow. */
static enum reason find_absolute_refusal(const struct trial *trial)
{
    const struct question *question = trial->question;
    if (trial->class == ADDRESS_METADATA || name_is_metadata(host_name(&question->to.host)))
        return REASON_METADATA_ADDRESS;
    if (trial->class == ADDRESS_LISTENER)
        return REASON_PRIVATE_ADDRESS;
    if (question->scheme == SCHEME_TCP)
        return REASON_NONE;
    for (size_t i = 0; i < question->method_count; i++)
        if (method_is_never_forwarded(question->methods[i]))
            return REASON_METHOD_NOT_ALLOWED;
    return question->path.climbs ? REASON_AMBIGUOUS_PATH : REASON_NONE;
}

static void decide(const struct policy *policy, const struct shortlist *shortlist,
                   const struct question *question, const struct address *address,
                   struct decision *decision)
{
    struct trial trial = {
        .policy = policy,
        .shortlist = shortlist,
        .question = question,
        .address = question->to.host.literal ? &question->to.host.address : address,
        .all_methods = question->scheme == SCHEME_TCP ? 1 : (1U << question->method_count) - 1,
    };
    if (trial.address)
        trial.class = address_classify((struct endpoint){*trial.address, question->to.port},
                                       question->machine);

    enum reason refusal = find_absolute_refusal(&trial);
    if (refusal) {
        deny(decision, refusal, NULL);
        return;
    }
    weigh_all(&trial);
    join_halves(&trial);
    conclude(&trial, decision);
}

void policy_decide(const struct policy *policy, const struct question *question,
                   const struct address *address, struct decision *decision)
{
    decide(policy, NULL, question, address, decision);
}

static bool goes_on(const struct question *question, const struct decision *decision)
{
    return decision_proceeds(decision) || (question->approved && decision->verdict == VERDICT_ASK);
}

void policy_rehearse_among(const struct policy *policy, const struct shortlist *shortlist,
                           const struct question *question, const struct address *address,
                           struct decision *decision)
{
    /* The proxy knows where a name leads only once it has looked it up. */
    struct question unplaced = *question;
    if (!question->to.host.literal)
        unplaced.atlas = NULL;
    struct place supposed = atlas_locate(question->atlas, NULL);
    bool answered = address || supposed.country[0] || supposed.asn;

    if (question->scheme != SCHEME_HTTP) {
        struct question connect = unplaced;
        connect.scheme = SCHEME_TCP;
        decide(policy, shortlist, &connect, NULL, decision);
        connect.atlas = question->atlas;
        if (answered && decision->tunnel && goes_on(question, decision))
            decide(policy, shortlist, &connect, address, decision);
        if (decision->tunnel || decision->verdict != VERDICT_ALLOW)
            return;
        if (question->scheme == SCHEME_TCP) {
            deny(decision, REASON_NOT_ALLOWED, decision->rule);
            return;
        }
    }
    decide(policy, shortlist, &unplaced, NULL, decision);
    if (answered && goes_on(question, decision))
        decide(policy, shortlist, question, address, decision);
}

void policy_rehearse(const struct policy *policy, const struct question *question,
                     const struct address *address, struct decision *decision)
{
    policy_rehearse_among(policy, NULL, question, address, decision);
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[] = {
        [VERDICT_ALLOW] = "allow",
        [VERDICT_ASK] = "ask",
        [VERDICT_DENY] = "deny",
    };
    return names[verdict];
}
