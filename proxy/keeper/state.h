/* What the keeper's parts share, and what each offers the others. */
#pragma once

#include "common/alert_kind.h"
#include "policy/revision.h"
#include "proxy/keeper/audit_log.h"
#include "proxy/keeper/keeper.h"
#include "proxy/net/channel.h"
#include "proxy/net/slots.h"
#include "sandbox/registry.h"
#include "secrets/renew.h"

#include <jansson.h>

extern struct keeper {
    const struct serve_settings *settings;
    struct home *home;
    int64_t started;
    bool ready, stopping;
    struct error failure; /* why it could not start after all */

    struct listener listeners[LISTENERS_MAX];
    size_t listener_count;

    char *policy_source;
    struct policy *policy;
    int policy_fd;
    struct secrets store;
    struct registry registry;
} keeper;

/*
 * Each part's `brief` tells a new worker the present state, and the part broadcasts its changes
 * from then on.
 */

/* crew.c: the worker processes. */

MUST_USE bool crew_start(struct error *error);
void crew_reap(void);

/* To one worker, or to all if it is NULL. `owner` names the listener's sandbox, or is empty. */
void crew_tell(struct channel *worker, enum to_worker type, struct slice body);
void crew_tell_listener(struct channel *worker, const struct listener *listener, const char *owner);

void crew_broadcast(enum to_worker type, struct slice body, int fd); /* `fd` may be -1 */

void crew_stop(bool at_once);

/* Returns a ticket that is good once all broadcast so far is in force in every worker. */
uint64_t crew_sync(void);
bool crew_is_synced(uint64_t ticket);

struct crew_totals {
    size_t workers;
    pid_t pids[WORKERS_MAX];
    uint64_t connections, requests, refusals, restarts;
    bool short_of_descriptors, short_of_locked_memory;
};

void crew_count(struct crew_totals *totals);
void crew_add_totals(struct totals *sum);
size_t crew_answering(void); /* how many are running, and not late with an answer */

/* spawn.c */

/* Starts this program afresh with one argument, and a channel to it. Returns its pid, or 0. */
MUST_USE pid_t spawn_self(const char *command, struct channel *channel, struct task *owner,
                          struct error *error);

/* keeper.c */

/* The first request to stop drains; a second one, or any to a run's instance, cuts. */
void keeper_stop(uid_t actor);

/* Something that a waiting admin request, or the start or the end, may depend on has changed. */
void keeper_note_progress(void);

/* For a forked child: wipes the sandboxes' secrets, and the keys of the CA and of the chain. */
void keeper_forget(void);

/* rules.c: the policy and the secrets that it names. */

MUST_USE bool rules_load(struct error *error);
void rules_brief(struct channel *worker);
const struct secrets *rules_granted_secrets(void);
char *rules_source(void);              /* a preset, or an absolute path; the caller frees it */
const char *rules_store_failure(void); /* NULL while all is well */

/* On failure the old secrets stay in use. */
bool rules_reload_secrets(uid_t actor, struct error *error);

void rules_forget_secrets(void);

/* The steps of loading. The last takes `*fd` and `*source` over if it succeeds. */
MUST_USE int rules_new_image(struct error *error);
MUST_USE bool rules_compile(const char *source, int fd, struct error *error);
MUST_USE bool rules_put_in_force(int *fd, char **source, const struct revision *revision,
                                 struct error *error);

/* sources.c: renews the granted secrets that have sources. */

void sources_review(void); /* the granted secrets may have changed */
void sources_reap(void);
struct fetcher sources_fetcher(void);

/* False, for a few seconds at most, while one that has no fresh value awaits its first try. */
bool sources_are_settled(void);

/* False until each one that was granted at the start has had a value. */
bool sources_have_answered(void);

/* Returns each one's state by name, and adds what is amiss. */
json_t *sources_describe(json_t *problems, json_t *warnings);

/* courier.c: a source's or a webhook's HTTP request. It blocks, so it is for a child. */

MUST_USE bool courier_call(struct source_call *call, struct error *error);

/* geography.c: the geo databases. */

MUST_USE bool geography_load(struct error *error);
void geography_brief(struct channel *worker); /* or all if it is NULL; a policy must follow */
const char *geography_failure(void);          /* of the last reading; NULL if it is in force */

/*
 * The steps of reading them again. The first appends the descriptors of empty copies, which a child
 * fills. Settling takes those if they can answer the policy, else keeps the old if they can, else
 * fails; with nothing prepared it only checks. The last drops whatever was not taken.
 */
MUST_USE bool geography_prepare(struct buffer *fds, struct error *error);
void geography_read(const int *fds);
MUST_USE bool geography_settle(const struct policy *policy, struct error *error);
void geography_discard(void);

/* upstream_proxy.c */

MUST_USE bool upstream_proxy_check(struct error *error);
void upstream_proxy_brief(struct channel *worker); /* or all if it is NULL */

/* Fails if a rule needs an address that only the upstream proxy would see. */
MUST_USE bool upstream_proxy_suits(const struct policy *policy, struct error *error);

json_t *upstream_proxy_describe(json_t *warnings); /* NULL if there is none */

/* residents.c: the sandboxes that this instance serves, with their listeners and expiry. */

MUST_USE bool residents_load(struct error *error);
void residents_brief(struct channel *worker);
void residents_stop_listening(void);
void residents_forget(void); /* wipes their secrets */

/* Reads the halt again, and the file of `name` if there is one. On failure that is not served. */
MUST_USE bool residents_reload(const char *name, struct error *error);

const struct sandbox *resident_sandbox(const char *name); /* NULL if it is not served */
const char *resident_trouble(const char *name);           /* NULL while all is well */
const struct sandbox *resident_after(const char *name); /* one that is served, or NULL: the first */
const struct account *resident_account(const char *name); /* of one that is served */
size_t resident_count(void);  /* with those whose files cannot be read */
int64_t residents_halt(void); /* when `pause --all` was given, or 0 */

/* In memory only: for a run's own, which has no file, or until the file says the same. */
void resident_set_paused(const char *name, bool paused);

/* Tells one worker again of a sandbox that is served. */
void resident_retell(struct channel *worker, const char *name);

/* After a change of policy, finds the sandboxes whose profiles it lacks. */
void residents_review_profiles(void);

/* What is amiss with each sandbox, as far as a status has room for. */
void residents_describe_troubles(json_t *problems, json_t *warnings);

/* ledger.c: each sandbox's part of the shared memory, and the files that keep its usage. */

struct lease {
    struct tenancy tenancy;
    struct ledger_entry *entry;
};

MUST_USE bool ledger_open(struct error *error);
void ledger_attach(struct channel *worker); /* the descriptors that TELL_SETTINGS brings */
MUST_USE bool ledger_lease(const struct sandbox *sandbox, struct lease *lease, struct error *error);
void ledger_release(const struct lease *lease); /* after TELL_SANDBOX_GONE */
const struct account *ledger_account(const struct lease *lease);
void ledger_forget_worker(size_t number);
const char *ledger_failure(void); /* NULL while all is well */
void ledger_close(void);

/* errands.c: the admin requests about sandboxes. They wait for disks, so a clerk does them. */

struct errand {
    struct task *task; /* posted once `status` is set */
    unsigned status;
    struct buffer reply; /* JSON */
    TAILQ_ENTRY(errand) link;
};

/* The errand must live until it has a status. */
void errand_start(struct errand *errand, uid_t actor, struct slice method, struct slice path,
                  struct slice body);
void errands_reap(void);

/* alerts.c: tells the operator of events. Raising one only queues it. */

struct alert; /* in outbox.h */

struct alert_counts {
    uint64_t raised[ALERT_KIND_COUNT], deliveries, failures;
};

MUST_USE bool alerts_open(struct error *error);

/* `sandbox` may be NULL. `detail` is copied and cut short; it may be a sandbox's own text. */
void alerts_raise(enum alert_kind kind, const char *sandbox, const char *detail);
void alerts_add(const struct alert *alert);
void alerts_test(void);
void alerts_reap(void);
const struct alert_counts *alerts_counts(void);
json_t *alerts_describe(json_t *warnings);

/* For the end. False, for a few seconds at most, while alerts or pauses are on their way. */
bool alerts_flush(void);
void alerts_close(void);

/* messenger.c: a message for the alert webhook, or the alert command. They block. */

MUST_USE bool messenger_post(struct slice message, struct error *error);
MUST_USE bool messenger_run(struct slice message, struct error *error);

/* incidents.c: takes REPORT_INCIDENT. False if it is malformed. */

MUST_USE bool incidents_hear(struct channel *worker, struct slice message);

/* pauses.c: what a policy's `pause_on` does. The sandbox is one that is served. */

void pause_for(enum alert_kind cause, const char *sandbox);
bool pauses_are_pending(void);
void pauses_describe_failure(json_t *warnings);

/* watchpost.c: the --metrics listener, and the monitor that answers there. */

MUST_USE bool watchpost_open(struct error *error);
MUST_USE bool watchpost_start(struct error *error);
const struct endpoint *watchpost_endpoint(void); /* NULL if there is none */
void watchpost_reap(void);
void watchpost_close(void);

/* metrics.c and health.c: each fills an empty buffer with a page, and says whether all is well. */

bool metrics_write(struct buffer *out);
bool health_write(struct buffer *out);
bool readiness_write(struct buffer *out);
void metrics_count_reload(bool worked);

/* summary.c: the refusals of a run, for its end. */

MUST_USE bool summary_add(struct slice report);
void summary_print(void);

/*
 * feed.c and roster.c: what `eclusa top` watches. Each appends a JSON object with what follows
 * `after`, which may be empty, and fails if that names no batch, or no sandbox.
 */

void feed_add(struct slice records); /* whole lines */
MUST_USE bool feed_describe(struct slice after, struct buffer *out);
MUST_USE bool roster_describe(struct slice after, struct buffer *out);

/* confinement.c: how the keys and the workers are protected here. */

void confinement_lock_keys(void); /* before the CA is read */
json_t *confinement_describe(const struct crew_totals *totals);

/* status.c */

json_t *status_describe(void);

/* Adds a sentence to a status's problems or warnings, as printable text. */
void status_remark(json_t *list, const char *format, ...) PRINTF_LIKE(2, 3);

/* reload.c: reading the policy again. */

struct reload {
    uid_t actor;
    const struct revision *revision; /* if it is set, no other change may come with it */
    enum reload_result {
        RELOAD_DONE,
        RELOAD_PENDING,
        RELOAD_UNAFFECTED, /* the revision is of a file that this instance does not read */
        RELOAD_FAILED,     /* and nothing has changed */
    } result;
    struct error failure;
    bool is_watchers; /* from --watch, so UNAFFECTED unless something has changed */
    bool wants_diff;
    json_t *diff; /* once it is done, perhaps; whoever wanted it releases it */
    TAILQ_ENTRY(reload) link;
};

/* The request must live until it is no longer pending. */
void reload_start(struct reload *reload);
void reload_on_signal(uid_t actor);
void reload_reap(void);
void reload_stop(void);
const char *reload_failure(void); /* of the last one; NULL if it worked */

/* watcher.c: --watch. */

MUST_USE bool watcher_start(struct error *error);
void watcher_describe(json_t *warnings);

/* Whether its reload has made a new policy, from files that did not change meanwhile. */
bool watcher_wants(int image);

/* trust.c: the roots that origins are verified against. */

MUST_USE bool trust_load(struct error *error);
void trust_brief(struct channel *worker);
void trust_add_roots(const struct host *host, struct buffer *pem); /* besides the system's */

/* signer.c: the CA, and its leaves. */

MUST_USE bool signer_load(struct error *error); /* it takes the home's lock */
void signer_brief(struct channel *worker);
void signer_forget(void); /* wipes the keys */

int64_t signer_expiry(void);

/* Takes no lock. On failure the old CA stays in use, and the status shows why. */
bool signer_reload(uid_t actor, struct error *error);

/* Answers ASK_LEAF. False if `name` is not a host in its canonical form. */
MUST_USE bool signer_issue_leaf(struct channel *worker, struct slice name);

/* Returns the fingerprint of the CA that signs, and adds what is amiss with it. */
json_t *signer_describe(json_t *problems, json_t *warnings);

/* network.c: the machine's addresses, resolvers and fixed hosts, kept current. */

MUST_USE bool network_load(struct error *error);
void network_brief(struct channel *worker);
void network_refresh(void);
const char *network_given_resolvers(void); /* separated by commas; empty for the system's */

/* auditor.c: keeps the audit log written, and stops the workers when it cannot. */

/* Workers take no requests once AUDIT_BACKLOG_MAX waits. This is for those that were under way. */
#define AUDIT_QUEUE_MAX (64 * MIB)

/* The last of that room is for short records, so that long paths cannot crowd out the others. */
#define AUDIT_RESERVE (8 * MIB)
#define SHORT_RECORD_MAX (2 * KIB)

MUST_USE bool auditor_open(struct error *error);
void auditor_brief(struct channel *worker);
void auditor_forget(void); /* wipes the chain's key */

/* False if one is malformed. Those that find no room are counted, and the log gets the count. */
MUST_USE bool auditor_add(struct slice records);
uint64_t auditor_losses(void); /* since the start */

void auditor_add_admin(struct admin_record record);
const char *auditor_path(void);

/* Commands record their changes in the home's log. A log elsewhere has to hear of them from us. */
bool auditor_is_elsewhere(void);

const char *auditor_failure(void); /* NULL while all is well */
MUST_USE bool auditor_close(struct error *error);

/* admin.c: the admin socket. */

MUST_USE bool admin_open(struct error *error);
void admin_wake(void);
void admin_close(void);
