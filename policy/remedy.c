/* What the operator can do about a refusal: a preset to include, and commands to run. */
#include "common/clock.h"
#include "common/text.h"
#include "policy/explain.h"
#include "policy/method.h"
#include "policy/preset.h"

/* From the narrowest to the widest. `open` is never advice. */
static const char *const suggested[] = {
    "anthropic@1", "openai@1", "google@1", "openrouter@1",   "huggingface@1",  "stripe@1",
    "npm@1",       "github@1", "gitlab@1", "github-write@1", "gitlab-write@1", "balanced@1",
};

const char *decision_suggest_preset(const struct policy *policy, const struct question *question,
                                    const struct decision *decision)
{
    static struct policy *loaded[COUNT_OF(suggested)];
    if (decision->reason != REASON_NOT_ALLOWED && decision->reason != REASON_METHOD_NOT_ALLOWED &&
        decision->reason != REASON_PATH_NOT_ALLOWED)
        return NULL;
    if (question->scheme == SCHEME_TCP && decision->rule)
        return NULL; /* it wants a tunnel, which no preset has */

    /* The refusal may be the CONNECT's, which a deny on methods or paths had no part in. */
    struct decision outcome;
    policy_decide(policy, question, NULL, &outcome);
    if (outcome.reason == REASON_DENIED_BY_RULE)
        return NULL;

    for (size_t i = 0; i < COUNT_OF(suggested); i++) {
        struct error error;
        if (!loaded[i])
            loaded[i] = policy_load(suggested[i], &error);
        if (!loaded[i])
            continue;
        policy_decide(loaded[i], question, NULL, &outcome);
        if (outcome.verdict == VERDICT_ALLOW)
            return suggested[i];
    }
    return NULL;
}

static void add_option(const char *name, struct slice value, struct buffer *out)
{
    buffer_printf(out, " --%s ", name);
    text_add_shell_word(out, value);
}

static void begin_command(const char *verb, struct whereabouts where, struct buffer *out)
{
    buffer_printf(out, "eclusa policy %s", verb);
    if (where.policy.length)
        add_option("policy", where.policy, out);
    if (where.profile.length && !slice_is(where.profile, DEFAULT_PROFILE_NAME))
        add_option("profile", where.profile, out);
    buffer_add_char(out, ' ');
}

static void begin_allowing(const struct question *question, struct whereabouts where,
                           uint16_t usual_port, struct buffer *out)
{
    SCOPED_BUFFER(host);
    authority_format(&host, &question->to, usual_port);
    begin_command("allow", where, out);
    text_add_shell_word(out, buffer_slice(&host));
}

static bool is_public(const struct question *question)
{
    struct endpoint endpoint = {question->to.host.address, question->to.port};
    return address_classify(endpoint, question->machine) == ADDRESS_PUBLIC;
}

/* The sandbox chose these words. None may open a private address, be an option or mean more. */
static bool is_safe_to_suggest(const struct question *question)
{
    struct slice method = question->methods[0];
    if ((question->to.host.literal && !is_public(question)) || question->to.host.name[0] == '-' ||
        slice_is(host_name(&question->to.host), "network"))
        return false;
    return question->scheme == SCHEME_TCP ||
           (question->method_count == 1 && method.length <= SHOWN_METHOD_MAX &&
            slice_is_made_of(method, "") && method_can_be_named(method) &&
            buffer_length(&question->path.as_sent) <= SHOWN_PATH_MAX &&
            path_is_its_own_pattern(&question->path));
}

/* A new rule beside one with a secret, addresses or an expiry would be without its guards. */
static bool is_unguarded(const struct rule *rule)
{
    return !rule->secret.count && !rule_tests_address(rule) && rule->expires == NEVER;
}

static bool lacks_plain_rule(const struct decision *decision)
{
    const struct rule *rule = decision->rule;
    if (!rule)
        return decision->reason == REASON_NOT_ALLOWED;
    return (decision->reason == REASON_METHOD_NOT_ALLOWED ||
            decision->reason == REASON_PATH_NOT_ALLOWED) &&
           is_unguarded(rule);
}

bool decision_remedy(const struct question *question, const struct decision *decision,
                     const char *preset, struct whereabouts where, struct buffer *out)
{
    /* One request is no reason for the widest preset. */
    if (preset && strcmp(preset, DEFAULT_PRESET) == 0)
        preset = NULL;
    if (preset_find(where.policy) ||
        !(preset || (lacks_plain_rule(decision) && is_safe_to_suggest(question))))
        return false;
    if (preset) {
        begin_command("include", where, out);
        buffer_add_string(out, preset);
        return true;
    }

    begin_allowing(question, where, scheme_port(SCHEME_HTTPS), out);
    if (decision->rule) {
        add_option("method", question->methods[0], out);
        add_option("path", buffer_slice(&question->path.as_sent), out);
    }
    return true;
}

bool decision_remedy_by_tunnel(const struct question *question, const struct decision *decision,
                               struct whereabouts where, struct buffer *out)
{
    if (preset_find(where.policy) || decision->reason != REASON_NOT_ALLOWED ||
        !is_safe_to_suggest(question) || (decision->rule && !is_unguarded(decision->rule)))
        return false;
    begin_allowing(question, where, 0, out);
    buffer_add_string(out, " --tunnel");
    return true;
}

void question_command(const struct question *question, const struct address *address,
                      struct whereabouts where, struct buffer *out)
{
    begin_command("check", where, out);
    if (address && !question->to.host.literal)
        buffer_printf(out, "--address %s ", address_text(*address).text);
    if (where.place.country[0])
        buffer_printf(out, "--country %s ", where.place.country);
    if (where.place.asn)
        buffer_printf(out, "--asn %u ", where.place.asn);
    if (question->scheme != SCHEME_TCP) {
        text_add_shell_word(out, question_shown_method(question));
        buffer_add_char(out, ' ');
    }
    SCOPED_BUFFER(url);
    question_add_url(question, question_shown_path(question), &url);
    text_add_shell_word(out, buffer_slice(&url));
}
