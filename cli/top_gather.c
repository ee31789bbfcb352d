#include "cli/top_gather.h"

#include "proxy/keeper/instance.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>

#define FEED_INTERVAL 250
#define SILENCE_MAX (3 * SECOND)
#define REST_PER_PAGE 100 /* so a keeper of many sandboxes is asked less often */

enum topic {
    TOPIC_STATUS,
    TOPIC_USAGE,
    TOPIC_FEED,
    TOPIC_APPROVALS,
    TOPIC_COUNT
};

struct contact {
    struct instance instance;
    struct instance_call call;
    enum topic topic; /* of the call, or of the last */
    int64_t due[TOPIC_COUNT];
    char *after[TOPIC_COUNT]; /* where the next page begins, or NULL */
    int64_t pages;            /* of sandboxes, in this round */
};

static struct contact *contact_of(const struct instance *instance)
{
    return CONTAINER_OF(instance, struct contact, instance);
}

static void keep(json_t **place, json_t *value)
{
    json_decref(*place);
    *place = json_incref(value);
}

/* Each of these takes a reply, which may be a refusal, and returns how long it stays fresh. */

static int64_t take_status(struct model *model, struct contact *contact, json_t *reply)
{
    (void)model;
    keep(&contact->instance.status, reply);
    return SECOND;
}

/* If the sandbox that ended the last page has gone, the round begins again. */
static int64_t take_usage(struct model *model, struct contact *contact, json_t *reply)
{
    size_t i;
    json_t *facts, *page = json_object_get(reply, "sandboxes");
    const char *last = "";
    json_array_foreach(page, i, facts) {
        model_list_sandbox(model, &contact->instance, facts);
        last = json_text(facts, "name");
    }
    string_free(&contact->after[TOPIC_USAGE]);
    if (json_is_true(json_object_get(reply, "more"))) {
        contact->after[TOPIC_USAGE] = string_format("%s", last);
        contact->pages++;
        return 0;
    }
    if (page)
        model_end_round(model, &contact->instance);
    int64_t rest = SECOND + contact->pages * REST_PER_PAGE;
    contact->pages = 0;
    return rest;
}

static int64_t take_feed(struct model *model, struct contact *contact, json_t *reply)
{
    size_t i;
    json_t *record, *records = json_object_get(reply, "records");
    json_t *policy_file = json_object_get(reply, "policy_file");
    json_array_foreach(records, i, record) {
        json_object_set(record, "policy_file", policy_file ? policy_file : json_null());
        model_add_record(model, record);
    }
    contact->instance.lacks_feed = !records;
    if (json_is_true(json_object_get(reply, "missed")))
        contact->instance.overran_at = clock_steady();
    string_free(&contact->after[TOPIC_FEED]);
    contact->after[TOPIC_FEED] = string_format("%lld", json_count(reply, "last"));
    return FEED_INTERVAL;
}

static int64_t take_approvals(struct model *model, struct contact *contact, json_t *reply)
{
    (void)model;
    keep(&contact->instance.approvals, json_object_get(reply, "approvals"));
    return SECOND / 2;
}

static const struct {
    const char *route;
    int64_t (*take)(struct model *, struct contact *, json_t *);
} topics[TOPIC_COUNT] = {
    [TOPIC_STATUS] = {ROUTE_STATUS, take_status},
    [TOPIC_USAGE] = {ROUTE_USAGE, take_usage},
    [TOPIC_FEED] = {ROUTE_FEED, take_feed},
    [TOPIC_APPROVALS] = {ROUTE_APPROVALS, take_approvals},
};

static void listen_to(struct model *model, struct contact *contact)
{
    CLEANUP(json_decref_at) json_t *reply = instance_call_finish(&contact->call);
    if (!reply) {
        contact->instance.is_silent |= clock_steady() - contact->call.began > SILENCE_MAX;
        return;
    }
    /* One that has just ended is found to be gone by the next question, and is no problem. */
    bool answered = strcmp(json_text(reply, "error"), INSTANCE_UNANSWERED) != 0;
    int64_t rest = contact->instance.is_silent ? SECOND : 0;
    if (answered)
        rest = topics[contact->topic].take(model, contact, reply);
    contact->instance.is_silent = !answered;
    contact->due[contact->topic] = contact->call.began + rest;
}

/* False if the instance has gone. */
static bool ask_next(struct contact *contact, const struct home *home)
{
    for (size_t left = TOPIC_COUNT; left; left--) {
        enum topic topic = contact->topic = (contact->topic + 1) % TOPIC_COUNT;
        if (clock_steady() < contact->due[topic])
            continue;
        const char *after = contact->after[topic];
        CLEANUP(string_free)
        char *route = string_format("%s%s%s", topics[topic].route, after ? "?after=" : "",
                                    after ? after : "");
        if (instance_call_start(&contact->call, home, contact->instance.socket, "GET", route, NULL))
            return true;
        contact->instance.is_silent = true;
        return errno != ENOENT && errno != ECONNREFUSED;
    }
    return true;
}

static void add_contact(struct model *model, struct slice name)
{
    const struct instance *known;
    TAILQ_FOREACH(known, &model->instances, link)
        if (slice_is(name, known->socket))
            return;
    struct contact *contact = allocate(sizeof *contact);
    contact->instance.socket = slice_to_string(name);
    contact->instance.is_run = slice_starts_with(name, SLICE(INSTANCE_RUN_PREFIX));
    contact->instance.pid = instance_pid(name.data);
    contact->call.fd = -1;
    contact->topic = TOPIC_COUNT - 1;
    TAILQ_INSERT_TAIL(&model->instances, &contact->instance, link);
}

static void remove_contact(struct model *model, struct contact *contact)
{
    model_remove_instance(model, &contact->instance);
    instance_call_close(&contact->call);
    json_decref(contact->instance.status);
    json_decref(contact->instance.approvals);
    for (size_t i = 0; i < TOPIC_COUNT; i++)
        free(contact->after[i]);
    free(contact->instance.socket);
    free(contact);
}

static void find_instances(struct model *model, const struct home *home)
{
    CLEANUP(string_free) char *path = home_file(home, INSTANCES_DIRECTORY);
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (slice_ends_with(slice_of(entry->d_name), SLICE(INSTANCE_SOCKET_SUFFIX)))
            add_contact(model, slice_of(entry->d_name));
    closedir(directory);
}

void gather(struct model *model, const struct home *home)
{
    find_instances(model, home);
    for (struct instance *each = TAILQ_FIRST(&model->instances), *next; each; each = next) {
        struct contact *contact = contact_of(each);
        next = TAILQ_NEXT(each, link);
        if (contact->call.fd >= 0)
            listen_to(model, contact);
        if (contact->call.fd < 0 && !ask_next(contact, home))
            remove_contact(model, contact);
    }
}

void gather_add_polls(const struct model *model, struct buffer *polls)
{
    const struct instance *each;
    TAILQ_FOREACH(each, &model->instances, link) {
        struct pollfd entry = {.fd = contact_of(each)->call.fd, .events = POLLIN};
        BUFFER_PUSH(polls, entry);
    }
}

void gather_hurry(struct model *model)
{
    const struct instance *each;
    TAILQ_FOREACH(each, &model->instances, link)
        memset(contact_of(each)->due, 0, sizeof contact_of(each)->due);
}

void gather_stop(struct model *model)
{
    for (struct instance *each = TAILQ_FIRST(&model->instances), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        remove_contact(model, contact_of(each));
    }
}

bool gather_finds_server(const struct home *home)
{
    struct model model;
    bool found = false;
    model_open(&model);
    gather(&model, home);
    const struct instance *each;
    TAILQ_FOREACH(each, &model.instances, link)
        found |= !each->is_run;
    gather_stop(&model);
    model_close(&model);
    return found;
}
