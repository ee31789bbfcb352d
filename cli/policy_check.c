/* eclusa policy check */
#include "cli/answer.h"
#include "cli/policy.h"

static const char *address_given = "", *country_given = "", *asn_given = "", *time_given = "";
static struct strings geo_dbs;
static bool wants_json;

static bool read_inquiry(struct inquiry *inquiry, struct invocation *invocation)
{
    bool has_method = invocation->operand_count == 2;
    struct inquiry_words words = {
        .method = slice_of(has_method ? invocation->operands[0] : "GET"),
        .url = slice_of(invocation->operands[has_method]),
        .address = slice_of(address_given),
        .country = slice_of(country_given),
        .asn = slice_of(asn_given),
        .at = slice_of(time_given),
        .dashes = "--",
    };
    return inquiry_read(inquiry, &words, &invocation->error);
}

static enum status run_check(struct invocation *invocation)
{
    CLEANUP(oracle_close) struct oracle oracle = {0};
    CLEANUP(inquiry_free) struct inquiry inquiry = {.question.now = clock_wall()};
    if (invocation->operand_count > 1)
        skip_network_word(invocation);
    if (!read_inquiry(&inquiry, invocation) || !oracle_open(&oracle, invocation, geo_dbs))
        return STATUS_FAILED;

    struct decision decision;
    inquiry.question.profile = oracle.profile;
    CLEANUP(json_decref_at) json_t *answer = oracle_ask(&oracle, &inquiry, &decision);
    if (wants_json)
        print_json(answer);
    else
        print_answer(decision.verdict, answer, "");
    return decision.verdict == VERDICT_ALLOW ? STATUS_YES : STATUS_NO;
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
            {"country", "CODE", "suppose that the address is in this country", take_string,
             &country_given},
            {"asn", "NUMBER", "suppose that the address is in this network", take_string,
             &asn_given},
            GEO_DB_OPTION(&geo_dbs),
            {"at", "TIME", "suppose that it is this date or time, in UTC", take_string,
             &time_given},
            JSON_OPTION(&wants_json),
            {0},
        },
    .as_root = POLICY_AS_ROOT,
    .run = run_check,
};
