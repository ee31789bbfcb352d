/* eclusa ca status */
#include "certs/describe.h"
#include "certs/vet.h"
#include "cli/ca.h"
#include "cli/survey.h"

static bool wants_json;

static json_t *describe_issuer(const struct issuer *issuer)
{
    SCOPED_BUFFER(constraints);
    vet_describe_constraints(issuer, &constraints);
    const X509 *own = issuer_certificate(issuer), *root = issuer_root(issuer);
    // clang-format off
    return json_pack("{so ss so so* so*}",
                     "subject", json_printable(describe_subject(own).text),
                     "fingerprint", describe_fingerprint(own).text,
                     "expires", json_time(issuer_expiry(issuer)),
                     "root", root == own ? NULL : json_printable(describe_subject(root).text),
                     "constraints",
                     buffer_length(&constraints) ? json_slice(buffer_slice(&constraints)) : NULL);
    // clang-format on
}

static void print_issuer(const char *label, const json_t *issuer)
{
    static const char *const details[] = {"signs_from", "expires", "root", "constraints",
                                          "fingerprint"};
    print_line("%s: %s", label, json_text(issuer, "subject"));
    for (size_t i = 0; i < COUNT_OF(details); i++)
        if (json_object_get(issuer, details[i]))
            print_line("  %-12s %s", details[i], json_text(issuer, details[i]));
}

/* Adds which CA an instance signs with. False if that is not known to be the current one. */
static bool add_instance(json_t *list, const json_t *reply, const json_t *current)
{
    bool follows = strcmp(json_text(reply, "ca"), json_text(current, "fingerprint")) == 0;
    json_array_append_new(list, json_pack("{sI sO* sO* sb}", "pid", json_count(reply, "pid"), "run",
                                          json_object_get(json_object_get(reply, "run"), "name"),
                                          "ca", json_object_get(reply, "ca"), "current", follows));
    return follows;
}

static void print_instance(const json_t *instance)
{
    long long pid = json_count(instance, "pid");
    const char *run = json_text(instance, "run"), *ca = json_text(instance, "ca");
    if (json_is_true(json_object_get(instance, "current")))
        print_line("instance %lld signs with the current CA", pid);
    else if (!*ca)
        print_line("instance %lld does not say what it signs with; see `eclusa status`", pid);
    else if (*run)
        print_line("instance %lld signs with an old CA (%.12s) until %s ends", pid, ca, run);
    else
        print_line("instance %lld signs with an old CA (%.12s); run `eclusa reload`", pid, ca);
}

/* An expired CA is described too, so a failure to open it counts only if it cannot be read. */
static bool read_ca(struct invocation *invocation, struct ca *ca, bool *usable)
{
    struct error trouble;
    if (!home_unlock(&invocation->home, &invocation->error))
        return false;
    *usable = home_open_ca(&invocation->home, ca, &trouble);
    if (*usable)
        return true;
    ca_close(ca);
    CLEANUP(ca_place_close) struct ca_place place = home_ca_place(&invocation->home);
    if (!ca_read(ca, &place, &invocation->error))
        return false;
    ca_advance(ca, clock_wall());
    report("%s", trouble.message);
    return true;
}

static enum status status(struct invocation *invocation)
{
    CLEANUP(ca_close) struct ca ca = {0};
    bool well;
    if (!read_ca(invocation, &ca, &well))
        return STATUS_FAILED;
    CLEANUP(json_decref_at)
    json_t *replies = survey_instances(&invocation->home, &invocation->error);
    if (!replies)
        return STATUS_FAILED;

    json_t *current = describe_issuer(&ca.current), *instances = json_array();
    json_t *next = ca_overlaps(&ca) ? describe_issuer(&ca.next) : NULL;
    if (next)
        json_object_set_new(next, "signs_from", json_time(ca.overlap_end));
    CLEANUP(json_decref_at)
    json_t *all =
        json_pack("{so so* so}", "current", current, "next", next, "instances", instances);
    size_t i;
    const json_t *each;
    json_array_foreach(replies, i, each)
        well &= add_instance(instances, each, current);

    if (wants_json) {
        print_json(all);
    } else {
        print_issuer("current", current);
        if (next)
            print_issuer("next", next);
        json_array_foreach(instances, i, each)
            print_instance(each);
    }
    return well ? STATUS_YES : STATUS_NO;
}

const struct command ca_status_command = {
    .name = "status",
    .summary = "Show which CA signs, which is next, and what each instance uses",
    .description = "Exits with 1 if the CA has expired, or an instance signs with another.",
    .example = "eclusa ca status --json",
    .options = (struct option[]){JSON_OPTION(&wants_json), {0}},
    .run = status,
};
