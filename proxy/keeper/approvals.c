#include "proxy/keeper/approvals.h"

#include "common/wire.h"
#include "policy/fingerprint.h"
#include "proxy/keeper/state.h"
#include "proxy/worker/petition.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* It waits, and then, if it was allowed for a time, it stands. */
struct entry {
    TAILQ_ENTRY(entry) link;
    char id[APPROVAL_ID_LENGTH + 1];
    struct buffer message;
    struct petition petition; /* which points into that */
    struct channel *worker;   /* while it waits */
    int64_t asked, expires;
    char *actor; /* who answered */
    uint64_t uses;
};

struct list {
    TAILQ_HEAD(, entry) entries; /* the oldest first */
    size_t count;
};

static struct list waiting = {TAILQ_HEAD_INITIALIZER(waiting.entries), 0};
static struct list standing = {TAILQ_HEAD_INITIALIZER(standing.entries), 0};

/* The body may take the entry out. */
#define ENTRIES_FOREACH(each, list)                                  \
    for (struct entry *each = TAILQ_FIRST(&(list)->entries), *next_; \
         each && (next_ = TAILQ_NEXT(each, link), true); each = next_)

static void put(struct list *list, struct entry *entry)
{
    TAILQ_INSERT_TAIL(&list->entries, entry, link);
    list->count++;
}

static struct entry *take(struct list *list, struct entry *entry)
{
    TAILQ_REMOVE(&list->entries, entry, link);
    list->count--;
    return entry;
}

static void entry_free(struct entry *entry)
{
    buffer_free(&entry->message);
    free(entry->actor);
    free(entry);
}

static struct entry *find(struct list *list, struct slice id)
{
    ENTRIES_FOREACH(entry, list)
        if (slice_is(id, entry->id))
            return entry;
    return NULL;
}

static void drop_expired(void)
{
    int64_t now = clock_wall();
    ENTRIES_FOREACH(entry, &standing)
        if (now >= entry->expires)
            entry_free(take(&standing, entry));
}

/* An odd stride visits every number before it repeats one, and keeps the IDs in use far apart. */
static void give_id(struct entry *entry)
{
    static uint64_t last, stride;
    if (!stride) {
        random_fill(&last, sizeof last);
        random_fill(&stride, sizeof stride);
        stride |= 1;
    }
    last = (last + stride) % (UINT64_C(1) << 4 * APPROVAL_ID_LENGTH);
    snprintf(entry->id, sizeof entry->id, "%0*" PRIx64, APPROVAL_ID_LENGTH, last);
}

static void set_unless_empty(json_t *object, const char *key, struct slice text)
{
    if (text.length)
        json_set_text(object, key, text);
}

static json_t *describe(const struct entry *entry)
{
    const struct petition *petition = &entry->petition;
    json_t *object = allocated(json_pack(
        "{ss si so so ss so si}", "id", entry->id, "instance", getpid(), "sandbox",
        json_slice(petition->sandbox), "method", json_slice(petition->method), "scheme",
        scheme_name(petition->scheme), "host", json_slice(petition->host), "port", petition->port));
    set_unless_empty(object, "path", petition->path);
    if (petition->query.length)
        json_object_set_new(object, "query", json_slice(slice_after(petition->query, 1)));
    set_unless_empty(object, "overrides", petition->overrides);
    if (petition->websocket)
        json_object_set_new(object, "websocket", json_true());
    if (petition->body_size == SIZE_UNKNOWN)
        json_object_set_new(object, "body_streamed", json_true());
    else if (petition->body_size)
        json_object_set_new(object, "body_bytes", json_integer((json_int_t)petition->body_size));
    set_unless_empty(object, "rule", petition->rule);
    set_unless_empty(object, "reason", petition->reason);
    set_unless_empty(object, "secret", petition->secrets);
    json_object_set_new(object, "asked", json_time(entry->asked));
    json_object_set_new(object, "expires", json_time(entry->expires));
    if (!entry->worker) {
        json_object_set_new(object, "approved_by", json_printable(entry->actor));
        json_object_set_new(object, "uses", json_integer((json_int_t)entry->uses));
    }
    return object;
}

json_t *approvals_describe(void)
{
    json_t *held = json_array(), *given = json_array();
    drop_expired();
    ENTRIES_FOREACH(entry, &waiting)
        json_array_append_new(held, describe(entry));
    ENTRIES_FOREACH(entry, &standing)
        json_array_append_new(given, describe(entry));
    return allocated(json_pack("{so so}", "approvals", held, "standing", given));
}

size_t approvals_waiting(void)
{
    return waiting.count;
}

/* `grounds` is the entry whose ID and actor go into the request's record, or NULL. */
static void tell(struct channel *worker, uint64_t ticket, enum answer answer,
                 const struct entry *grounds)
{
    SCOPED_BUFFER(body);
    wire_put_number(&body, ticket, 8);
    wire_put_number(&body, answer, 1);
    wire_put(&body, slice_of(grounds ? grounds->id : ""));
    wire_put(&body, slice_of(grounds && grounds->actor ? grounds->actor : ""));
    channel_send(worker, TELL_ANSWER, buffer_slice(&body));
}

static bool has_room_for(struct slice sandbox)
{
    size_t own = 0;
    ENTRIES_FOREACH(entry, &waiting)
        own += slice_equal(entry->petition.sandbox, sandbox);
    CLEANUP(string_free) char *name = slice_to_string(sandbox);
    return own < WAITING_PER_SANDBOX_MAX && waiting.count < WAITING_MAX && resident_sandbox(name);
}

/* The query may hold a credential, so it is left out. So is the path, if the log omits it. */
static void raise_alert(const struct entry *entry)
{
    const struct petition *petition = &entry->petition;
    struct slice path = keeper.settings->worker.omit_paths ? SLICE("") : petition->path;
    CLEANUP(string_free) char *sandbox = slice_to_string(petition->sandbox);
    CLEANUP(string_free)
    char *detail = string_format("%s: %.*s %.*s:%u%.*s", entry->id, SLICE_ARGS(petition->method),
                                 SLICE_ARGS(petition->host), petition->port, SLICE_ARGS(path));
    alerts_raise(ALERT_APPROVAL, sandbox, detail);
}

/* Every request that comes to wait for a person passes here, once. */
static void enqueue(struct channel *worker, struct entry *entry)
{
    give_id(entry);
    entry->worker = worker;
    entry->asked = clock_wall();
    entry->expires = entry->asked + keeper.settings->worker.timeouts.approval;
    put(&waiting, entry);
    tell(worker, entry->petition.ticket, ANSWER_WAIT, entry);
    raise_alert(entry);
    if (keeper.settings->run && waiting.count == 1)
        doorbell_ring();
}

static struct entry *find_cover(const struct petition *petition)
{
    drop_expired();
    ENTRIES_FOREACH(entry, &standing)
        if (slice_equal(entry->petition.identity, petition->identity))
            return entry;
    return NULL;
}

bool approvals_hear_petition(struct channel *worker, struct slice message)
{
    struct entry *entry = allocate(sizeof *entry);
    const struct petition *petition = &entry->petition;
    buffer_add(&entry->message, message);
    if (!petition_read(buffer_slice(&entry->message), &entry->petition)) {
        entry_free(entry);
        return false;
    }

    struct entry *cover = find_cover(petition);
    if (!cover && has_room_for(petition->sandbox)) {
        enqueue(worker, entry);
        return true;
    }
    if (cover)
        cover->uses++;
    tell(worker, petition->ticket, cover ? ANSWER_ALLOW : ANSWER_NO_ROOM, cover);
    entry_free(entry);
    return true;
}

bool approvals_hear_settled(struct channel *worker, struct slice message)
{
    ENTRIES_FOREACH(entry, &waiting)
        if (entry->worker == worker && slice_equal(message, SLICE_OF_BYTES(entry->petition.ticket)))
            entry_free(take(&waiting, entry));
    return message.length == sizeof(uint64_t);
}

void approvals_forget_worker(const struct channel *worker)
{
    ENTRIES_FOREACH(entry, &waiting)
        if (entry->worker == worker)
            entry_free(take(&waiting, entry));
}

static void drop_those_of(struct list *list, const char *sandbox)
{
    ENTRIES_FOREACH(entry, list)
        if (slice_is(entry->petition.sandbox, sandbox))
            entry_free(take(list, entry));
}

void approvals_forget_sandbox(const char *name)
{
    drop_those_of(&waiting, name);
    drop_those_of(&standing, name);
}

void approvals_review(void)
{
    struct list unconfirmed = {TAILQ_HEAD_INITIALIZER(unconfirmed.entries), 0};
    ENTRIES_FOREACH(entry, &standing)
        put(&unconfirmed, take(&standing, entry));

    const struct rule *rules = POLICY_TABLE(keeper.policy, TABLE_RULES, struct rule);
    for (size_t i = 0; unconfirmed.count && i < policy_rule_count(keeper.policy); i++) {
        if (rules[i].kind != VERDICT_ASK)
            continue;
        uint64_t fingerprint = rule_fingerprint(keeper.policy, &rules[i]);
        ENTRIES_FOREACH(entry, &unconfirmed)
            if (entry->petition.fingerprint == fingerprint)
                put(&standing, take(&unconfirmed, entry));
    }
    ENTRIES_FOREACH(entry, &unconfirmed)
        entry_free(take(&unconfirmed, entry));
}

static void record(const struct entry *entry, const char *action, uid_t actor, int64_t until)
{
    SCOPED_BUFFER(time);
    if (until)
        clock_format(&time, until);
    CLEANUP(string_free) char *sandbox = slice_to_string(entry->petition.sandbox);
    auditor_add_admin((struct admin_record){
        .action = action,
        .actor = actor,
        .sandbox = sandbox,
        .approval = entry->id,
        .until = buffer_string(&time),
    });
}

static void settle(struct entry *entry, enum answer answer, uid_t actor)
{
    entry->actor = string_format("%s", audit_actor_name(actor));
    tell(entry->worker, entry->petition.ticket, answer, take(&waiting, entry));
}

/* It also covers its like that are waiting already. */
static void let_stand(struct entry *entry, int64_t until)
{
    entry->worker = NULL;
    entry->expires = until;
    entry->uses = 1;
    put(&standing, entry);
    ENTRIES_FOREACH(other, &waiting) {
        if (!slice_equal(other->petition.identity, entry->petition.identity))
            continue;
        tell(other->worker, other->petition.ticket, ANSWER_ALLOW, entry);
        entry->uses++;
        entry_free(take(&waiting, other));
    }
}

enum approval_result approvals_allow(struct slice id, int64_t term, uid_t actor, json_t **described)
{
    struct entry *entry = find(&waiting, id);
    if (!entry)
        return APPROVAL_UNKNOWN;
    drop_expired();
    if (term && standing.count == STANDING_MAX)
        return APPROVAL_NO_ROOM;

    int64_t until = term ? clock_wall() + term : 0;
    record(entry, "approval_allow", actor, until);
    settle(entry, ANSWER_ALLOW, actor);
    if (term)
        let_stand(entry, until);
    *described = describe(entry);
    if (!term)
        entry_free(entry);
    return APPROVAL_DONE;
}

enum approval_result approvals_deny(struct slice id, uid_t actor, json_t **described)
{
    drop_expired();
    struct entry *entry = find(&waiting, id);
    if (entry) {
        record(entry, "approval_deny", actor, 0);
        settle(entry, ANSWER_DENY, actor);
    } else if ((entry = find(&standing, id))) {
        record(take(&standing, entry), "approval_withdraw", actor, 0);
        crew_broadcast(TELL_WITHDRAWAL, id, -1);
    } else {
        return APPROVAL_UNKNOWN;
    }
    *described = describe(entry);
    entry_free(entry);
    return APPROVAL_DONE;
}
