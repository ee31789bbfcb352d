/* eclusa ca rotate and import */
#include "certs/describe.h"
#include "certs/import.h"
#include "certs/vet.h"
#include "cli/announce.h"
#include "cli/ca.h"
#include "cli/prompt.h"
#include "cli/system_service.h"
#include "common/file.h"

#define OVERLAP_DEFAULT (7 * DAY)
#define EXPIRY_MARGIN MINUTE /* an overlap ends this long before the old CA does, at the latest */

static int64_t overlap;
static bool at_once, finishes, cancels;
static struct buffer hosts; /* of struct host */

struct change {
    const char *action;
    bool (*apply)(struct change *, struct ca *, struct error *);
    struct issuer fresh;
    struct description fingerprint; /* of the CA that it concerns */
    bool needless;
};

static void change_close(struct change *change)
{
    issuer_clear(&change->fresh);
}

static bool begin_overlap(struct change *change, struct ca *ca, struct error *error)
{
    int64_t now = clock_wall(), latest = issuer_expiry(&ca->current) - EXPIRY_MARGIN;
    if (ca_overlaps(ca))
        return fail(error,
                    "another CA is waiting to sign from %s; first run `eclusa ca rotate` with "
                    "--finish or --cancel",
                    describe_time(ca->overlap_end).text);
    ca->overlap_end = SMALLER(now + (overlap ? overlap : OVERLAP_DEFAULT), latest);
    if (issuer_expiry(&change->fresh) <= ca->overlap_end)
        return fail(error, "the new CA expires at %s, before it would sign; shorten --overlap",
                    describe_time(issuer_expiry(&change->fresh)).text);
    issuer_move(&ca->next, &change->fresh);
    ca_advance(ca, now);
    return true;
}

static bool install(struct change *change, struct ca *ca, struct error *error)
{
    change->fingerprint = describe_fingerprint(issuer_certificate(&change->fresh));
    if (at_once || !ca->current.key) {
        /* One that waits goes too: its key was in the same file as the one that leaked. */
        ca_close(ca);
        issuer_move(&ca->current, &change->fresh);
        ca->hurried = true;
        return true;
    }
    change->needless = issuer_equal(&change->fresh, ca_overlaps(ca) ? &ca->next : &ca->current);
    return change->needless || begin_overlap(change, ca, error);
}

static bool end_overlap(struct change *change, struct ca *ca, struct error *error)
{
    if (!ca_overlaps(ca))
        return fail(error, "no CA is waiting to sign; see `eclusa ca status`");
    change->fingerprint = describe_fingerprint(issuer_certificate(&ca->next));
    if (finishes)
        ca_advance(ca, NEVER);
    else
        issuer_clear(&ca->next);
    return true;
}

static void report_outcome(const struct ca *ca, const char *home)
{
    struct description current = describe_subject(issuer_certificate(&ca->current));
    if (!ca_overlaps(ca)) {
        report("\"%s\" signs in %s; a sandbox that does not trust it needs `eclusa ca bundle`",
               current.text, home);
        return;
    }
    report("\"%s\" signs in %s until %s, and then \"%s\"", current.text, home,
           describe_time(ca->overlap_end).text,
           describe_subject(issuer_certificate(&ca->next)).text);
    report("%s; `eclusa ca rotate --finish` switches sooner",
           X509_cmp(issuer_root(&ca->current), issuer_root(&ca->next)) == 0
               ? "they have one root, so sandboxes need no new bundle"
               : "before then, give each sandbox the new `eclusa ca bundle`, which holds both");
}

/* Returns whether the CA is now as it was asked to be. `*published` is about its public files. */
static bool save(const struct home *home, struct change *change, bool *published,
                 struct error *error)
{
    CLEANUP(ca_place_close) struct ca_place place = home_ca_place(home);
    CLEANUP(ca_close) struct ca ca = {0};
    CLEANUP(descriptor_close) int lock = directory_lock(home->directory, error);
    if (lock < 0 || (ca_exists(home->directory) && !ca_read(&ca, &place, error)))
        return false;
    ca_advance(&ca, clock_wall());
    if (!change->apply(change, &ca, error))
        return false;

    struct error trouble;
    if (!change->needless && !ca_save(&ca, &place, error)) {
        ca_close(&ca);
        *published = ca_read(&ca, &place, &trouble) && ca_mend(&ca, home->directory, &trouble);
        return false;
    }
    report_outcome(&ca, home->directory);
    *published = ca_mend(&ca, home->directory, &trouble);
    if (!*published)
        report("the change is made, but the home's bundle is out of date: %s", trouble.message);
    return true;
}

static enum status commit(struct invocation *invocation, struct change *change)
{
    bool published, all_took;
    if (!system_service_enter(&invocation->home, &invocation->error) ||
        !home_unlock(&invocation->home, &invocation->error) ||
        !save(&invocation->home, change, &published, &invocation->error))
        return STATUS_FAILED;

    CLEANUP(json_decref_at) json_t *replies = NULL;
    if (change->needless) {
        /* The first time, it may have reached the file and not an instance. */
        replies = tell_instances(invocation, ROUTE_RELOAD_CA, NULL, &all_took);
    } else {
        struct admin_record record = {.action = change->action, .ca = change->fingerprint.text};
        CLEANUP(json_decref_at)
        json_t *body = json_pack("{ss ss}", "action", record.action, "ca", record.ca);
        all_took = announce(invocation, record, ROUTE_RELOAD_CA, body, &replies) == STATUS_YES;
    }
    return published && all_took ? STATUS_YES : STATUS_FAILED;
}

static bool check_timing(struct error *error)
{
    return (overlap != 0) + at_once + finishes + cancels <= 1 ||
           fail(error, "give only one of %s",
                finishes || cancels ? "--overlap, --now, --finish and --cancel"
                                    : "--overlap and --now");
}

static enum status rotate(struct invocation *invocation)
{
    CLEANUP(change_close) struct change change = {.action = "ca_rotate", .apply = install};
    if (!check_timing(&invocation->error))
        return STATUS_FAILED;
    if (finishes || cancels)
        change =
            (struct change){.action = finishes ? "ca_finish" : "ca_cancel", .apply = end_overlap};
    else if (!issuer_generate(&change.fresh, clock_wall(), &invocation->error))
        return STATUS_FAILED;
    return commit(invocation, &change);
}

static bool read_issuer(struct invocation *invocation, struct issuer *issuer)
{
    CLEANUP(import_close) struct import import = {0};
    SECRET_BUFFER(typed);
    if (!import_read(&import, invocation->operands, invocation->operand_count,
                     &invocation->error) ||
        (import_needs_passphrase(&import) &&
         !prompt_for_secret(invocation, "Passphrase", slice_of(import.key_file), &typed)))
        return false;
    struct slice passphrase = slice_without_line_end(buffer_slice(&typed));
    return import_assemble(&import, passphrase, issuer, &invocation->error);
}

static bool check_issuer(const struct issuer *issuer, struct error *error)
{
    SCOPED_BUFFER(faults);
    vet_issuer(issuer, BUFFER_ITEMS(&hosts, struct host), BUFFER_COUNT(&hosts, struct host),
               &faults);
    for (struct slice rest = buffer_slice(&faults), line; slice_cut(rest, '\n', &line, &rest);)
        report("%.*s", SLICE_ARGS(line));
    if (buffer_length(&faults))
        return fail(error, "nothing is imported, since strict clients would refuse its leaves");

    SCOPED_BUFFER(constraints);
    vet_describe_constraints(issuer, &constraints);
    if (buffer_length(&constraints))
        report("warning: clients will refuse a host outside its name constraints (%s), unless "
               "its rule is a tunnel",
               buffer_string(&constraints));
    return true;
}

static enum status import(struct invocation *invocation)
{
    CLEANUP(change_close) struct change change = {.action = "ca_import", .apply = install};
    if (!check_timing(&invocation->error) || !read_issuer(invocation, &change.fresh) ||
        !check_issuer(&change.fresh, &invocation->error))
        return STATUS_FAILED;
    return commit(invocation, &change);
}

static bool take_host(const char *value, void *target, struct error *error)
{
    SCOPED_BUFFER(ascii);
    struct host host;
    if (!host_to_ascii(slice_of(value), &ascii, error) ||
        !host_parse(buffer_slice(&ascii), &host, error))
        return false;
    BUFFER_PUSH(target, host);
    return true;
}

static struct option timing_options[] = {
    {"overlap", "TIME", "how long the old CA goes on signing (default 7d)", take_duration,
     &overlap},
    {"now", NULL, "no overlap, as after a leak: sandboxes fail until they trust it", take_flag,
     &at_once},
    {0},
};

const struct command ca_rotate_command = {
    .name = "rotate",
    .summary = "Replace the CA with a new one of eclusa's own",
    .description =
        "During the overlap the old CA goes on signing and the bundle holds both, so that\n"
        "sandboxes have time to get it. Then the new one signs, and the old one is dropped.\n"
        "Running instances follow by themselves.",
    .example = "eclusa ca rotate && eclusa ca bundle > sandbox/eclusa.pem\n"
               "eclusa ca rotate --finish",
    .options = timing_options,
    .more_options =
        (struct option[]){
            {"finish", NULL, "end the overlap: the CA that waits signs now", take_flag, &finishes},
            {"cancel", NULL, "end the overlap: the CA that waits is dropped", take_flag, &cancels},
            {0},
        },
    .run = rotate,
};

const struct command ca_import_command = {
    .name = "import",
    .summary = "Replace the CA with your own intermediate",
    .operands = "FILE...",
    .operands_min = 1,
    .operands_max = SIZE_MAX,
    .description =
        "The files are PEM, and hold its certificate, its key and the chain up to its root, in\n"
        "any order. An encrypted key's passphrase comes from a hidden prompt, or from stdin.\n"
        "It is checked as strict clients will check it, and has the overlap of `ca rotate`.",
    .example = "eclusa ca import egress-ca.pem egress-ca.key corp-root.pem",
    .options = timing_options,
    .more_options =
        (struct option[]){
            {"host", "HOST", "one that it must serve, if name constraints keep it from serving all",
             take_host, &hosts, .repeats = true},
            {0},
        },
    .as_root = BEGINS_AS_ROOT,
    .run = import,
};
