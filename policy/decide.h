/*
 * The decision: what a policy says of one request. The proxy and `policy check` both come here.
 * It is a pure function, and the order of the rules never matters to it.
 */
#pragma once

#include "common/head.h"
#include "common/reason.h"
#include "policy/address_class.h"
#include "policy/image.h"
#include "policy/path.h"

#define QUESTION_METHODS_MAX 4

struct question {
    uint32_t profile;
    int64_t now;
    const struct machine *machine;
    const struct atlas *atlas; /* may be NULL */
    bool approved; /* so a rehearsal goes on to the address after an ask, as after an allow */

    enum scheme scheme; /* SCHEME_TCP asks about a CONNECT, which has no methods or path */
    struct authority to;

    /* Each of these must pass: what the request counts as, then any overrides of it. */
    struct slice methods[QUESTION_METHODS_MAX];
    size_t method_count;
    struct slice sent_method; /* deny and ask rules look at this one too */
    struct path path;
};

struct decision {
    enum verdict verdict;
    enum reason reason;      /* unless the verdict is allow */
    const struct rule *rule; /* that decided, or that came nearest to allowing; may be NULL */
    struct grants grants;

    bool tunnel;        /* of a CONNECT: its bytes pass unread, rather than being inspected */
    bool plain_http;    /* refused only because a rule with a secret allows no plain HTTP */
    bool awaits_answer; /* an ask verdict that the address may turn into allow */
};

/* Fills in the methods and the path from a request, which must outlive the question. */
MUST_USE bool question_set_request(struct question *question, const struct head *request,
                                   struct error *error);
void question_free(struct question *question);

/* Where the decision takes `address`, or a literal host, to be. Only a public one is anywhere. */
struct place question_locate(const struct question *question, const struct address *address);

/*
 * Decides on the name when `address` is NULL, taking conditions on the address as met for allow
 * and ask and as unmet for deny. Each address that the name resolves to then needs a decision of
 * its own. A literal host is its own address. The decision points into the policy.
 */
void policy_decide(const struct policy *policy, const struct question *question,
                   const struct address *address, struct decision *decision);

/* The facts of a place that had a part in it. */
static inline fact_set decision_facts(const struct decision *decision)
{
    bool placed = decision->verdict != VERDICT_DENY || decision->reason == REASON_DENIED_BY_RULE ||
                  decision->reason == REASON_GEO_NOT_ALLOWED;
    return placed && decision->rule ? rule_facts(decision->rule) : 0;
}

/* Whether the name is looked up after this decision on it. */
static inline bool decision_proceeds(const struct decision *decision)
{
    return decision->verdict == VERDICT_ALLOW || decision->awaits_answer;
}

/*
 * Asks what the proxy asks for a whole request, in its order, and stops where it would: the
 * CONNECT (unless for plain HTTP), the name, and the address if one is given. A SCHEME_TCP
 * question is allowed only as a tunnel.
 */
void policy_rehearse(const struct policy *policy, const struct question *question,
                     const struct address *address, struct decision *decision);

/* Entries of the table of hosts, among which are all that could match a question. */
struct shortlist {
    const uint32_t *hosts;
    size_t count;
};

/* The same, for a caller that has already looked the entries up. */
void policy_rehearse_among(const struct policy *policy, const struct shortlist *shortlist,
                           const struct question *question, const struct address *address,
                           struct decision *decision);

const char *verdict_name(enum verdict verdict);
bool method_is_never_forwarded(struct slice method);
