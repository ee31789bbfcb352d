/* Keeps sealed copies of the --geo-db files, which go to the workers with each policy. */
#include "policy/geo_db.h"
#include "policy/image.h"
#include "proxy/keeper/child.h"
#include "proxy/keeper/state.h"

/* The copies from one reading of the files. */
struct edition {
    int fds[GEO_DBS_MAX];
    size_t count;
    fact_set facts;
};

static struct edition current, fresh;
static struct error last_failure; /* empty if the last reading was put in force */

/* What came of reading, in memory that is shared with the child that does it. */
static struct findings {
    fact_set facts;
    struct error failure;
} * findings;

static void edition_close(struct edition *edition)
{
    while (edition->count)
        descriptor_close(&edition->fds[--edition->count]);
}

bool geography_prepare(struct buffer *fds, struct error *error)
{
    while (fresh.count < keeper.settings->geo_dbs.count) {
        int fd = geo_db_new_copy(error);
        if (fd < 0)
            return false;
        fresh.fds[fresh.count++] = fd;
        BUFFER_PUSH(fds, fd);
        *findings = (struct findings){0};
    }
    return true;
}

void geography_read(const int *fds)
{
    const char *const *paths = keeper.settings->geo_dbs.items;
    for (size_t i = 0; i < fresh.count; i++)
        if (!geo_db_copy(paths[i], fds[i], &findings->facts, &findings->failure))
            return;
}

void geography_discard(void)
{
    edition_close(&fresh);
}

static void take_fresh(void)
{
    edition_close(&current);
    current = fresh;
    current.facts = findings->facts;
    fresh.count = 0;
    last_failure.message[0] = '\0';
}

static bool can_answer(const struct policy *policy, fact_set facts, struct error *error)
{
    const struct rule *rules = POLICY_TABLE(policy, TABLE_RULES, struct rule);
    for (const struct rule *rule = rules; rule < rules + policy_rule_count(policy); rule++) {
        fact_set lacking = rule_facts(rule) & ~facts;
        if (lacking)
            return fail(error, "%.*s:%u: this rule has \"%s\", %s",
                        SLICE_ARGS(policy_text(policy, rule->file)), rule->line,
                        lacking & FACT_COUNTRY ? "countries" : "asns",
                        facts ? "which are in no --geo-db file"
                              : "which need a database; start with --geo-db FILE");
    }
    return true;
}

bool geography_settle(const struct policy *policy, struct error *error)
{
    if (!fresh.count)
        return can_answer(policy, current.facts, error);

    struct error failure = findings->failure;
    if (!failure.message[0] && can_answer(policy, findings->facts, &failure)) {
        take_fresh();
        return true;
    }
    /* A bad database must not keep a narrower policy out. It shows in the status. */
    if (!can_answer(policy, current.facts, error)) {
        *error = failure;
        return false;
    }
    error_set(&last_failure, "the old geo databases stay in force: %s", failure.message);
    report("%s", last_failure.message);
    return true;
}

bool geography_load(struct error *error)
{
    size_t count = keeper.settings->geo_dbs.count;
    if (!count)
        return true;
    if (count > GEO_DBS_MAX)
        return fail(error, "--geo-db can be given at most %d times", GEO_DBS_MAX);
    findings = child_share(sizeof *findings);
    if (!findings)
        return fail_errno(error, "cannot make room for a geo database");

    SCOPED_BUFFER(fds);
    if (!geography_prepare(&fds, error))
        return false;
    geography_read(fresh.fds);
    if (findings->failure.message[0])
        return fail(error, "%s", findings->failure.message);
    take_fresh();
    return true;
}

void geography_brief(struct channel *worker)
{
    for (size_t i = 0; i < current.count; i++) {
        if (worker) {
            channel_attach(worker, current.fds[i]);
            channel_send(worker, TELL_GEO_DB, SLICE(""));
        } else {
            crew_broadcast(TELL_GEO_DB, SLICE(""), current.fds[i]);
        }
    }
}

const char *geography_failure(void)
{
    return last_failure.message[0] ? last_failure.message : NULL;
}
