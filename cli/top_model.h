/* What `eclusa top` knows of a home: its instances, its sandboxes, and their latest records. */
#pragma once

#include "cli/record.h"
#include "common/clock.h"
#include "common/table.h"

#define HISTORY_SECONDS 60
#define EVENTS_MAX 1000
#define GONE_SHOWN_TIME (10 * SECOND)

struct tally {
    uint64_t requests, refusals;
};

struct traffic {
    struct tally total;
    uint64_t bytes_up, bytes_down;
    struct moment {
        int64_t second; /* since 1970 */
        struct tally tally;
    } * history; /* HISTORY_SECONDS of them, once there has been a request */
};

/* Of the requests that ended in `count` seconds, the last of which is `second`. */
struct tally traffic_during(const struct traffic *traffic, int64_t second, int count);
double traffic_rate(const struct traffic *traffic); /* requests in a second, lately */

struct instance {
    char *socket; /* its name */
    long pid;
    bool is_run;
    json_t *status, *approvals; /* its last answers, or NULL */
    uint64_t rounds;            /* how often it has listed all its sandboxes */
    bool is_silent, lacks_feed;
    int64_t overran_at; /* when it last dropped records before they were read, or 0 */
    TAILQ_ENTRY(instance) link;
};

struct top_sandbox {
    struct table_entry entry;
    json_t *name;
    json_t *facts;                 /* as ROUTE_USAGE has them; NULL if only records name it */
    const struct instance *lister; /* whose word is taken for them; NULL once it is gone */
    uint64_t round, arrival;
    int64_t gone_at;
    struct traffic traffic;
};

/* The latest EVENTS_MAX records. Each has the `policy_file` of its instance too. */
struct events {
    json_t *ring[EVENTS_MAX];
    uint64_t count; /* of all that there have been */
};

/* 0 is the newest. NULL past the oldest. */
json_t *events_at(const struct events *events, size_t age);

struct model {
    TAILQ_HEAD(, instance) instances;
    struct table sandboxes;
    uint64_t arrivals;
    struct traffic traffic;
    struct events events, refusals; /* apart, so that a busy sandbox cannot push them out */
};

void model_open(struct model *model);
void model_close(struct model *model); /* once its instances have left */

struct top_sandbox *model_sandbox(const struct model *model, const char *name); /* or NULL */

static inline struct top_sandbox *top_sandbox_at(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct top_sandbox, entry) : NULL;
}

#define MODEL_FOREACH_SANDBOX(each, model)                                                   \
    for (struct top_sandbox *each = top_sandbox_at(table_oldest(&(model)->sandboxes)); each; \
         each = top_sandbox_at(table_newer(&each->entry)))

/* The instance in which that approval still waits, or NULL. */
const struct instance *model_find_approval(const struct model *model, const char *id);

/* An array of {"level": "problem" or "warning", "text"}, the former first. */
json_t *model_problems(const struct model *model);

void model_add_record(struct model *model, json_t *record);
void model_list_sandbox(struct model *model, const struct instance *lister, json_t *facts);

/* Those that it has not listed since its last round ended are gone. */
void model_end_round(struct model *model, struct instance *lister);

void model_remove_instance(struct model *model, struct instance *instance);
void model_forget_gone(struct model *model);
