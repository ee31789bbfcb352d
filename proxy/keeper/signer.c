/* Issues leaves from the home's CA, and follows it when it is replaced. */
#include "certs/describe.h"
#include "certs/leaf_cache.h"
#include "common/wire.h"
#include "proxy/keeper/state.h"

#include <unistd.h>

#define EXPIRY_NOTICE (30 * DAY)

/* Timers do not see the wall clock jump, or the machine sleep. */
#define CLOCK_CHECK (10 * SECOND)

static struct ca ca;
static struct issuer signer; /* `ca.current`, except in a run whose command does not trust that */
static EVP_PKEY *leaf_key;   /* new at each start, and never stored */
static struct leaf_cache cache;
static struct timer overlap_timer;
static struct error read_failure; /* empty while all is well */

/* A run's command has a copy of the bundle, which cannot be changed. */
static bool is_trusted(const struct issuer *issuer)
{
    if (!keeper.settings->run)
        return true;
    SCOPED_BUFFER(root);
    certificate_add_pem(issuer_root(issuer), &root);
    return slice_contains(buffer_slice(&keeper.settings->run->roots), buffer_slice(&root));
}

static void tell_chain(struct channel *worker)
{
    SCOPED_BUFFER(body);
    for (int i = 0; i < sk_X509_num(signer.chain) - 1; i++) {
        SCOPED_BUFFER(der);
        certificate_export(sk_X509_value(signer.chain, i), &der);
        wire_put(&body, buffer_slice(&der));
    }
    crew_tell(worker, TELL_CHAIN, buffer_slice(&body));
}

static void follow(uid_t actor)
{
    int64_t now = clock_wall();
    ca_advance(&ca, now);
    if (ca_overlaps(&ca))
        timer_set_in(&overlap_timer, SMALLER(ca.overlap_end - now, CLOCK_CHECK));
    if (issuer_equal(&signer, &ca.current) || !(ca.hurried || is_trusted(&ca.current)))
        return;

    issuer_copy(&signer, &ca.current);
    leaf_cache_clear(&cache);
    tell_chain(NULL);
    const struct run_settings *run = keeper.settings->run;
    auditor_add_admin((struct admin_record){
        .action = "ca_switch",
        .actor = actor,
        .sandbox = run ? run->name : NULL,
        .ca = describe_fingerprint(issuer_certificate(&signer)).text,
    });
}

static void on_overlap_timer(struct task *task)
{
    (void)task;
    follow(getuid());
}

bool signer_load(struct error *error)
{
    static struct task task = {.run = on_overlap_timer};
    timer_init(&overlap_timer, &task);
    leaf_key = certificate_new_key(error);
    if (!leaf_key || !home_open_ca(keeper.home, &ca, error))
        return false;
    issuer_copy(&signer, &ca.current);
    return true;
}

static bool read_again(struct error *error)
{
    CLEANUP(ca_place_close) struct ca_place place = home_ca_place(keeper.home);
    struct ca fresh;
    if (!ca_read(&fresh, &place, error)) {
        ca_close(&fresh);
        return false;
    }
    ca_close(&ca);
    ca = fresh;
    return true;
}

bool signer_reload(uid_t actor, struct error *error)
{
    if (!ca_is_unchanged(&ca, keeper.home->directory) && !read_again(error)) {
        read_failure = *error;
        return false;
    }
    read_failure.message[0] = '\0';
    follow(actor);
    return true;
}

void signer_forget(void)
{
    leaf_cache_clear(&cache);
    EVP_PKEY_free(TAKE(leaf_key));
    issuer_clear(&signer);
    ca_close(&ca);
}

void signer_brief(struct channel *worker)
{
    SECRET_BUFFER(der);
    private_key_export(leaf_key, &der);
    channel_send(worker, TELL_LEAF_KEY, buffer_slice(&der));
    tell_chain(worker);
}

bool signer_issue_leaf(struct channel *worker, struct slice name)
{
    struct host host;
    struct error error;
    if (!host_parse(name, &host, &error) || !slice_equal(name, host_name(&host)))
        return false;

    X509 *leaf = leaf_cache_get(&cache, name, clock_wall());
    if (!leaf) {
        leaf = issuer_sign(&signer, &host, leaf_key, clock_wall(), &error);
        if (leaf)
            leaf_cache_put(&cache, name, leaf);
        else
            report("%s", error.message);
    }

    SCOPED_BUFFER(der);
    SCOPED_BUFFER(reply);
    if (leaf)
        certificate_export(leaf, &der);
    wire_put(&reply, name);
    wire_put(&reply, buffer_slice(&der));
    channel_send(worker, TELL_LEAF, buffer_slice(&reply));
    return true;
}

int64_t signer_expiry(void)
{
    return issuer_expiry(&signer);
}

json_t *signer_describe(json_t *problems, json_t *warnings)
{
    int64_t now = clock_wall(), expiry = issuer_expiry(&signer);
    bool stays_behind = !issuer_equal(&signer, &ca.current);
    bool has_expired = now >= expiry;
    if (has_expired || (now >= expiry - EXPIRY_NOTICE && !ca_overlaps(&ca)))
        status_remark(has_expired ? problems : warnings, "its CA %s at %s; %s",
                      has_expired ? "expired" : "expires", describe_time(expiry).text,
                      stays_behind ? "start the run again" : CA_REMEDY);

    if (read_failure.message[0])
        status_remark(problems, "%s", read_failure.message);
    if (!is_trusted(&signer))
        status_remark(problems, "its command does not trust the new CA; start the run again");
    if (stays_behind)
        status_remark(warnings, "it keeps the old CA, the only one its command trusts");
    return json_string(describe_fingerprint(issuer_certificate(&signer)).text);
}
