/* eclusa policy check */
#include "cli/policy.h"
#include "policy/explain.h"

#include <stdio.h>

static const char *address_given, *time_given;
static bool wants_json;

/* One question, and the answer to it. */
struct check {
    char *source;
    struct policy *policy;
    struct machine machine; /* left empty: the answer is the same on any machine */
    struct question question;
    struct address address;
    struct decision decision;
    struct buffer message;
    const char *preset;
};

static void check_free(struct check *check)
{
    string_free(&check->source);
    policy_release(check->policy);
    question_free(&check->question);
    buffer_free(&check->message);
}

static bool read_options(struct check *check, const struct home *home, struct error *error)
{
    struct question *question = &check->question;
    struct host host;
    bool whole_day;
    question->machine = &check->machine;
    question->now = clock_wall();
    if (time_given && !clock_parse(slice_of(time_given), &question->now, &whole_day, error))
        return fail_within(error, "--at");
    if (address_given && (!host_parse(slice_of(address_given), &host, error) || !host.literal))
        return fail(error, "--address: \"%s\" is not an IP address", address_given);
    if (address_given)
        check->address = host.address;

    check->source = home_policy_source(home, policy_given);
    check->policy = load_policy(check->source, NULL, &question->profile, error);
    return check->policy != NULL;
}

/* Reads a URL as a client would: no fragment, HTTPS if there is no scheme. */
static bool read_url(struct slice text, struct url *url, struct error *error)
{
    text.length = slice_find(text, '#');
    size_t end = SMALLER(slice_find(text, '/'), slice_find(text, '?'));
    if (url_split(text, url)) {
        struct slice host, port;
        authority_split(url->authority, &host, &port);
        return url->scheme != SCHEME_TCP || port.data ||
               fail(error, "a tunnel needs a port: tcp://HOST:PORT");
    }
    *url = (struct url){SCHEME_HTTPS, slice_first(text, end), slice_after(text, end)};
    return (slice_has(url->authority, '.') && !slice_contains(text, SLICE("://"))) ||
           fail(error, "\"%.*s\" is not a URL that starts with https://, http:// or tcp://",
                SLICE_ARGS(text));
}

static bool read_request(const struct invocation *invocation, struct head *request,
                         struct error *error)
{
    bool has_method = invocation->operand_count == 2;
    request->method = slice_of(has_method ? invocation->operands[0] : "GET");
    if (!http_is_token(request->method))
        return fail(error, "\"%s\" is not a method; it goes before the URL",
                    invocation->operands[0]);
    if (slice_is_nocase(request->method, "WEBSOCKET")) {
        request->method = SLICE("GET");
        request->websocket = true;
    }
    return read_url(slice_of(invocation->operands[has_method]), &request->url, error);
}

static bool read_authority(const struct url *url, struct authority *to, struct error *error)
{
    struct slice host, port;
    SCOPED_BUFFER(ascii);
    authority_split(url->authority, &host, &port);
    if (!host_to_ascii(host, &ascii, error))
        return false;
    buffer_add(&ascii, slice_after(url->authority, host.length));
    return authority_parse_or(buffer_slice(&ascii), scheme_port(url->scheme), to, error);
}

static void decide(struct check *check, const struct head *request)
{
    struct question *question = &check->question;
    const struct address *address = address_given ? &check->address : NULL;
    struct error error;
    question->scheme = request->url.scheme;
    if (!read_authority(&request->url, &question->to, &error) ||
        (question->scheme != SCHEME_TCP && !question_set_request(question, request, &error))) {
        check->decision = (struct decision){.verdict = VERDICT_DENY, .reason = REASON_BAD_REQUEST};
        buffer_printf(&check->message, "%s.", error.message);
        return;
    }
    policy_rehearse(check->policy, question, address, &check->decision);
    decision_explain(check->policy, question, address, &check->decision, &check->message);
    check->preset = decision_suggest_preset(check->policy, question, &check->decision);
}

static void set_text(json_t *answer, const char *key, struct slice text)
{
    json_object_set_new(answer, key, text.length ? json_slice(text) : json_null());
}

static json_t *describe(const struct check *check)
{
    static const struct rule no_rule;
    const struct decision *decision = &check->decision;
    const struct rule *rule = decision->rule ? decision->rule : &no_rule;
    SCOPED_BUFFER(secrets);
    for (size_t i = 0; i < decision->grants.count; i++)
        buffer_printf(&secrets, "%s%.*s", i ? "," : "",
                      SLICE_ARGS(decision->grants.items[i].secret));

    json_t *answer = allocated(json_pack("{ssss?}", "decision", verdict_name(decision->verdict),
                                         "reason", reason_info(decision->reason)->code));
    set_text(answer, "rule", policy_text(check->policy, rule->name));
    set_text(answer, "secret", buffer_slice(&secrets));
    json_object_set_new(answer, "tunnel", json_boolean(decision->tunnel));
    set_text(answer, "file", policy_text(check->policy, rule->file));
    json_object_set_new(answer, "line", rule->line ? json_integer(rule->line) : json_null());
    set_text(answer, "rule_reason", policy_text(check->policy, rule->reason));
    set_text(answer, "owner", policy_text(check->policy, rule->owner));
    set_text(answer, "policy", slice_of(check->source));
    set_text(answer, "preset", slice_of(check->preset ? check->preset : ""));
    set_text(answer, "message", buffer_slice(&check->message));
    return answer;
}

static void print_answer(enum verdict verdict, const json_t *answer)
{
    print_verdict(verdict);
    if (verdict != VERDICT_ALLOW)
        printf(" (%s)", json_text(answer, "reason"));
    print_line(": %s", json_text(answer, "message"));

    if (json_count(answer, "line"))
        print_line("  rule at  %s:%lld", json_text(answer, "file"), json_count(answer, "line"));
    static const char *const details[][2] = {
        {"rule_reason", "reason"}, {"owner", "owner"}, {"secret", "secret"}, {"policy", "policy"}};
    for (size_t i = 0; i < COUNT_OF(details); i++)
        if (*json_text(answer, details[i][0]))
            print_line("  %-8s %s", details[i][1], json_text(answer, details[i][0]));
    if (*json_text(answer, "preset"))
        print_line("  The preset %s would allow it; `eclusa policy include` adds one.",
                   json_text(answer, "preset"));
}

static enum status run_check(struct invocation *invocation)
{
    CLEANUP(check_free) struct check check = {0};
    struct head request = {0};
    if (invocation->operand_count > 1)
        skip_network_word(invocation);
    if (!read_request(invocation, &request, &invocation->error) ||
        !read_options(&check, &invocation->home, &invocation->error))
        return STATUS_FAILED;

    decide(&check, &request);
    CLEANUP(json_decref_at) json_t *answer = describe(&check);
    if (wants_json)
        print_json(answer);
    else
        print_answer(check.decision.verdict, answer);
    return check.decision.verdict == VERDICT_ALLOW ? STATUS_YES : STATUS_NO;
}

const struct command policy_check_command = {
    .name = "check",
    .summary = "Say what the proxy would do with a request",
    .operands = "[METHOD] URL",
    .operands_min = 1,
    .operands_max = 2,
    .description = "It calls the proxy's own decision, looks nothing up and opens no store. For a\n"
                   "tunnel, the URL is tcp://HOST:PORT. Exits with 0 if the request is allowed,\n"
                   "and with 1 if it is denied or needs approval.",
    .example = "eclusa policy check --policy egress.yaml DELETE https://api.acme.example/v1/things",
    .options =
        (struct option[]){
            POLICY_OPTION("a file or a preset (default: what `serve` would use)"),
            PROFILE_OPTION("the sandbox's profile, if not the default one"),
            {"address", "IP", "suppose that the name resolves to this", take_string,
             &address_given},
            {"at", "TIME", "suppose that it is this date or time, in UTC", take_string,
             &time_given},
            JSON_OPTION(&wants_json),
            {0},
        },
    .run = run_check,
};
