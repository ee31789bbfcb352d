#include "policy/review/risk.h"

#include "common/pattern.h"
#include "policy/image.h"
#include "policy/index.h"

#include <libpsl.h>

static const struct risk_info risks[RISK_COUNT] = {
    [RISK_SECRET] = {"secret", "a secret goes with the requests"},
    [RISK_UNMASKED] = {"unmasked", "a reply that repeats the secret shows it to the sandbox"},
    [RISK_PRIVATE_RANGE] = {"private_range", "it opens private addresses"},
    [RISK_TUNNEL] = {"tunnel", "a tunnel's bytes pass unread"},
    [RISK_PUBLIC_WILDCARD] = {"public_wildcard",
                              "anyone can get a name or an address that it matches"},
    [RISK_OPEN_HOST] = {"open_host", "anyone can receive data at a host that it reaches"},
    [RISK_OWN_CREDENTIAL] = {"own_credential", "a client's own credential can pass"},
    [RISK_WRITE_METHOD] = {"write_method", "it lets the sandbox write"},
    [RISK_EXPIRY_LIFTED] = {"expiry_lifted", "it is open for longer"},
    [RISK_LIMIT_LIFTED] = {"limit_lifted", "a limit is raised or gone"},
    [RISK_PAUSE_LIFTED] = {"pause_lifted", "a sandbox carries on where it would have been paused"},
    [RISK_NO_REASON] = {"no_reason", "no reason is given"},
};

const struct open_host open_hosts[] = {
    /* Request catchers, and tunnels to anybody's machine. */
    {"webhook.site", true},
    {"**.webhook.site", true},
    {"**.requestcatcher.com", true},
    {"**.pipedream.net", true},
    {"**.beeceptor.com", true},
    {"**.oastify.com", true},
    {"**.oast.fun", true},
    {"**.ngrok.io", true},
    {"**.ngrok.app", true},
    {"**.ngrok-free.app", true},
    {"**.trycloudflare.com", true},
    {"**.loca.lt", true},

    /* Where the path or the query chooses whose account it is. */
    {"api.telegram.org", true},
    {"script.google.com", true},
    {"docs.google.com", true},
    {"ntfy.sh", true},
    {"dns.google", true},
    {"cloudflare-dns.com", true},
    {"hooks.slack.com", false},
    {"hooks.zapier.com", true},
    {"discord.com", false},
    {"s3.amazonaws.com", false},
    {"s3.*.amazonaws.com", false},
    {"storage.googleapis.com", false},

    /* Pastes and uploads. */
    {"pastebin.com", false},
    {"gist.github.com", false},
    {"dpaste.com", false},
    {"paste.rs", false},
    {"transfer.sh", false},
    {"file.io", false},
    {"0x0.st", false},
    {"catbox.moe", false},
};

const size_t open_host_count = COUNT_OF(open_hosts);

/* Clouds whose customers' names lie further down, where the public suffix list cannot be asked. */
static const char *const shared_domains[] = {
    "amazonaws.com", "googleapis.com", "googleusercontent.com", "windows.net", "azure.com",
    "run.app",       "on.aws",
};

const struct risk_info *risk_info(enum risk risk)
{
    return &risks[risk];
}

enum risk risk_named(const char *code)
{
    enum risk risk = 0;
    while (risk < RISK_COUNT && strcmp(risks[risk].code, code) != 0)
        risk++;
    return risk;
}

bool host_is_open_to_anyone(const struct host *host, bool writes)
{
    for (size_t i = 0; i < open_host_count; i++) {
        struct slice pattern = slice_of(open_hosts[i].pattern);
        if ((writes || open_hosts[i].by_reading) && host->length &&
            host->name[host->length - 1] == pattern.data[pattern.length - 1] &&
            host_pattern_matches(pattern, host))
            return true;
    }
    return false;
}

static bool is_within(struct slice name, const char *domain)
{
    return slice_chop(&name, slice_of(domain)) &&
           (!name.length || slice_ends_with(name, SLICE(".")));
}

bool pattern_is_public(struct slice pattern)
{
    struct slice suffix = pattern_literal_suffix(pattern);
    if (suffix.length == pattern.length)
        return false;
    for (size_t i = 0; i < COUNT_OF(shared_domains); i++)
        if (is_within(suffix, shared_domains[i]))
            return true;

    /* Under a rule of the list such as "*.compute.example", it is the next label that is public. */
    CLEANUP(string_free) char *name = string_format("x.%.*s", SLICE_ARGS(suffix));
    return !suffix.length ||
           psl_is_public_suffix2(psl_builtin(), name + 2, PSL_TYPE_ANY | PSL_TYPE_NO_STAR_RULE) ||
           psl_is_public_suffix2(psl_builtin(), name, PSL_TYPE_ANY | PSL_TYPE_NO_STAR_RULE);
}

bool range_is_vast(struct range range)
{
    return range.bits < (address_is_ipv4(range.first) ? 96 + 16 : 32);
}

bool method_writes(struct slice method)
{
    return !slice_is(method, "GET") && !slice_is(method, "HEAD") && !slice_is(method, "OPTIONS");
}
