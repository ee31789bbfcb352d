#include "cli/top_model.h"

#include "proxy/keeper/instance.h"

#define RATE_SECONDS 5
#define OVERRUN_SHOWN_TIME MINUTE

struct tally traffic_during(const struct traffic *traffic, int64_t second, int count)
{
    struct tally sum = {0};
    for (; traffic->history && count > 0; count--, second--) {
        const struct moment *moment = &traffic->history[(uint64_t)second % HISTORY_SECONDS];
        if (moment->second == second) {
            sum.requests += moment->tally.requests;
            sum.refusals += moment->tally.refusals;
        }
    }
    return sum;
}

/* The present second is not over, and would make a steady rate waver. */
double traffic_rate(const struct traffic *traffic)
{
    struct tally lately = traffic_during(traffic, clock_wall() / SECOND - 1, RATE_SECONDS);
    return (double)lately.requests / RATE_SECONDS;
}

static void tally_add(struct tally *tally, const json_t *record)
{
    uint64_t count = (uint64_t)LARGER(json_count(record, "count"), 1);
    tally->requests += count;
    tally->refusals += record_is_refusal(record) ? count : 0;
}

static void traffic_add(struct traffic *traffic, const json_t *record, int64_t second)
{
    tally_add(&traffic->total, record);
    traffic->bytes_up += (uint64_t)json_count(record, "bytes_up");
    traffic->bytes_down += (uint64_t)json_count(record, "bytes_down");
    if (second <= clock_wall() / SECOND - HISTORY_SECONDS)
        return;
    if (!traffic->history)
        traffic->history = allocate(HISTORY_SECONDS * sizeof *traffic->history);
    struct moment *moment = &traffic->history[(uint64_t)second % HISTORY_SECONDS];
    if (moment->second != second)
        *moment = (struct moment){.second = second};
    tally_add(&moment->tally, record);
}

json_t *events_at(const struct events *events, size_t age)
{
    return age < SMALLER(events->count, EVENTS_MAX)
               ? events->ring[(events->count - 1 - age) % EVENTS_MAX]
               : NULL;
}

static void events_add(struct events *events, json_t *record)
{
    json_t **place = &events->ring[events->count++ % EVENTS_MAX];
    json_decref(*place);
    *place = json_incref(record);
}

struct top_sandbox *model_sandbox(const struct model *model, const char *name)
{
    return top_sandbox_at(table_find(&model->sandboxes, slice_of(name)));
}

/* A new one counts as gone until an instance lists it. */
static struct top_sandbox *find_or_add(struct model *model, const char *name)
{
    struct top_sandbox *sandbox = model_sandbox(model, name);
    if (sandbox)
        return sandbox;
    sandbox = allocate(sizeof *sandbox);
    sandbox->name = allocated(json_string(name));
    sandbox->arrival = ++model->arrivals;
    sandbox->gone_at = clock_steady();
    table_insert(&model->sandboxes, &sandbox->entry, slice_of(json_string_value(sandbox->name)));
    return sandbox;
}

void model_add_record(struct model *model, json_t *record)
{
    events_add(&model->events, record);
    if (record_is_refusal(record))
        events_add(&model->refusals, record);
    if (strcmp(json_text(record, "kind"), "open") == 0)
        return; /* it is counted when it ends */

    int64_t second = record_time(record) / SECOND;
    const char *name = json_text(record, "sandbox");
    traffic_add(&model->traffic, record, second);
    if (*name)
        traffic_add(&find_or_add(model, name)->traffic, record, second);
}

void model_list_sandbox(struct model *model, const struct instance *lister, json_t *facts)
{
    struct top_sandbox *sandbox = find_or_add(model, json_text(facts, "name"));
    if (sandbox->lister && sandbox->lister != lister && !sandbox->lister->is_silent)
        return;
    json_decref(sandbox->facts);
    sandbox->facts = json_incref(facts);
    sandbox->lister = lister;
    sandbox->round = lister->rounds;
}

void model_end_round(struct model *model, struct instance *lister)
{
    MODEL_FOREACH_SANDBOX(sandbox, model)
    {
        if (sandbox->lister == lister && sandbox->round != lister->rounds) {
            sandbox->lister = NULL;
            sandbox->gone_at = clock_steady();
        }
    }
    lister->rounds++;
}

void model_remove_instance(struct model *model, struct instance *instance)
{
    instance->rounds++;
    model_end_round(model, instance);
    TAILQ_REMOVE(&model->instances, instance, link);
}

static void free_sandbox(struct table_entry *entry)
{
    struct top_sandbox *sandbox = top_sandbox_at(entry);
    json_decref(sandbox->name);
    json_decref(sandbox->facts);
    free(sandbox->traffic.history);
    free(sandbox);
}

void model_forget_gone(struct model *model)
{
    int64_t long_ago = clock_steady() - GONE_SHOWN_TIME;
    for (struct table_entry *entry = table_oldest(&model->sandboxes), *next; entry; entry = next) {
        next = table_newer(entry);
        if (!top_sandbox_at(entry)->lister && top_sandbox_at(entry)->gone_at < long_ago) {
            table_remove(&model->sandboxes, entry);
            free_sandbox(entry);
        }
    }
}

const struct instance *model_find_approval(const struct model *model, const char *id)
{
    const struct instance *instance;
    TAILQ_FOREACH(instance, &model->instances, link) {
        size_t i;
        const json_t *approval;
        json_array_foreach(instance->approvals, i, approval)
            if (strcmp(json_text(approval, "id"), id) == 0)
                return instance;
    }
    return NULL;
}

static void add_problem(json_t *all, const char *level, const struct instance *instance,
                        const char *text)
{
    CLEANUP(string_free)
    char *whole = string_format("%s %ld: %s", instance->is_run ? "run" : "server", instance->pid,
                                text ? text : "");
    json_array_append_new(all, json_pack("{ss so}", "level", level, "text", json_printable(whole)));
}

static bool is_shown_elsewhere(const char *warning)
{
    return warning && strcmp(warning, WARNING_REQUEST_WAITS) == 0;
}

json_t *model_problems(const struct model *model)
{
    json_t *problems = allocated(json_array());
    CLEANUP(json_decref_at) json_t *warnings = allocated(json_array());
    const struct instance *each;
    TAILQ_FOREACH(each, &model->instances, link) {
        size_t i;
        const json_t *text;
        if (each->is_silent)
            add_problem(problems, "problem", each, "it does not answer");
        json_array_foreach(json_object_get(each->status, "problems"), i, text)
            add_problem(problems, "problem", each, json_string_value(text));
        json_array_foreach(json_object_get(each->status, "warnings"), i, text)
            if (!is_shown_elsewhere(json_string_value(text)))
                add_problem(warnings, "warning", each, json_string_value(text));
        if (strcmp(json_text(each->status, "state"), "draining") == 0 && !each->is_run)
            add_problem(warnings, "warning", each, "it is draining");
        if (each->lacks_feed)
            add_problem(warnings, "warning", each, "it is too old to be watched; restart it");
        if (each->overran_at && clock_steady() - each->overran_at < OVERRUN_SHOWN_TIME)
            add_problem(warnings, "warning", each,
                        "records came faster than they were read, so the figures are low");
    }
    json_array_extend(problems, warnings);
    return problems;
}

void model_open(struct model *model)
{
    memset(model, 0, sizeof *model);
    TAILQ_INIT(&model->instances);
}

void model_close(struct model *model)
{
    table_clear(&model->sandboxes, free_sandbox);
    free(model->traffic.history);
    for (size_t i = 0; i < EVENTS_MAX; i++) {
        json_decref(model->events.ring[i]);
        json_decref(model->refusals.ring[i]);
    }
}
