/* eclusa serve */
#include "cli/serve.h"

#include "cli/alert.h"
#include "cli/declared.h"
#include "cli/user.h"
#include "policy/preset.h"

#include <sched.h>

#define USUAL_WORKERS_MAX 4

struct serve_settings proxy_settings;
static const char *config_file, *user;

static bool take_workers(const char *value, void *target, struct error *error)
{
    uint64_t count;
    if (!slice_to_number(slice_of(value), WORKERS_MAX, &count) || !count)
        return fail(error, "\"%s\" is not a number from 1 to %d", value, WORKERS_MAX);
    *(size_t *)target = (size_t)count;
    return true;
}

static bool take_anonymous(const char *value, void *target, struct error *error)
{
    struct worker_settings *worker = target;
    if (!value)
        return worker->anonymous_local = true;
    if (worker->anonymous_range_count == ANONYMOUS_RANGES_MAX)
        return fail(error, "there can be at most %d ranges", ANONYMOUS_RANGES_MAX);
    return range_parse(slice_of(value), &worker->anonymous_ranges[worker->anonymous_range_count++],
                       error);
}

static bool take_parent(const char *value, void *target, struct error *error)
{
    return parent_set_url(target, slice_of(value), error);
}

static bool take_exception(const char *value, void *target, struct error *error)
{
    return parent_add_exception(target, slice_of(value), error);
}

static const char *path_unless_preset(const char *value)
{
    return preset_find(slice_of(value)) ? NULL : value;
}

static const char *path_unless_stdout(const char *value)
{
    return strcmp(value, AUDIT_TO_STDOUT) == 0 ? NULL : value;
}

static const char *path_of_socket(const char *value)
{
    struct slice path = slice_of(value);
    return slice_skip(&path, SLICE(UNIX_PREFIX)) && path.length ? path.data : NULL;
}

// clang-format off
#define TIMEOUT(field, usual, help) \
    {#field "-timeout", "TIME", help, take_duration, &proxy_settings.worker.timeouts.field, usual}
// clang-format on

struct option proxy_options[] = {
    {"policy", "FILE", "a file or a preset (ECLUSA_POLICY; else the home's, or balanced)",
     take_string, &proxy_settings.policy, .find_path = path_unless_preset},
    {"resolver", "IP[:PORT]", "a DNS server, instead of the system's", take_strings,
     &proxy_settings.resolvers, .repeats = true},
    {"upstream-ca", "[HOST=]FILE", "more roots to verify origins with", take_strings,
     &proxy_settings.upstream_cas, .repeats = true, .find_path = upstream_ca_file},
    {"upstream-proxy", "URL", "an HTTP or HTTPS proxy that connections must go through",
     take_parent, &proxy_settings.worker.parent},
    {"upstream-proxy-except", "HOST", "a host, a pattern or a range to reach directly",
     take_exception, &proxy_settings.worker.parent, .repeats = true},
    {"upstream-proxy-forwards", NULL, "give it plain HTTP as requests, by name, not in a CONNECT",
     take_flag, &proxy_settings.worker.parent.forwards},
    {"upstream-proxy-resolves", NULL, "give it every name, without looking up or vetting addresses",
     take_flag, &proxy_settings.worker.parent.resolves},
    GEO_DB_OPTION(&proxy_settings.geo_dbs),
    {"audit", "FILE|-", "the audit log (default: audit.jsonl in the home)", take_string,
     &proxy_settings.audit, .find_path = path_unless_stdout},
    {"audit-omit-paths", NULL, "leave paths out of the audit log", take_flag,
     &proxy_settings.worker.omit_paths},
    ALERT_OPTIONS(&proxy_settings.alerts),
    TIMEOUT(head, "30s", "for a client's handshake or request head"),
    TIMEOUT(keepalive, "5m", "for a client's next request"),
    TIMEOUT(dns, "5s", "for a look-up"),
    TIMEOUT(connect, "10s", "for an origin's TCP and TLS handshakes"),
    TIMEOUT(reply, "1h", "for an origin to start its reply"),
    TIMEOUT(idle, "1h", "for a body or a tunnel to move, either way"),
    TIMEOUT(approval, "5m", "for a person to answer an ask rule"),
    {0},
};

static struct option options[] = {
    {"listen", "HOST:PORT|unix:PATH", "default 127.0.0.1:3128; port 0 picks one", take_strings,
     &proxy_settings.listeners, .repeats = true, .find_path = path_of_socket},
    {"anonymous", "[=CIDR]", "ask no password of local clients, or of a range", take_anonymous,
     &proxy_settings.worker, .repeats = true},
    {"transparent", "HOST:PORT", "take connections that a firewall has diverted", take_strings,
     &proxy_settings.transparent, .repeats = true},
    {"dns", "HOST:PORT", "answer DNS with stand-in addresses, for --transparent", take_strings,
     &proxy_settings.dns, .repeats = true},
    {"metrics", "HOST:PORT", "serve /metrics, /healthz and /readyz here", take_string,
     &proxy_settings.metrics},
    {"workers", "N", "processes that proxy (default: one a CPU, up to 4)", take_workers,
     &proxy_settings.worker.count},
    {"user", "NAME", "as root: become this user once the listeners are open", take_string, &user},
    {"audit-rotate", "SIZE|never", "start a new log at this size (default: 100MB, for the home's)",
     rotation_take_size, &proxy_settings.rotation},
    {"audit-keep", "N|TIME|all", "how many rotated logs to keep, or for how long",
     rotation_take_retention, &proxy_settings.rotation, "all"},
    TIMEOUT(drain, "30s", "for requests to end after SIGTERM"),
    {"watch", NULL, "reload when a file of the policy changes", take_flag, &proxy_settings.watch},
    {"sandboxes", .take_node = declared_read},
    {"config", "FILE", "YAML, with these options' names and \"sandboxes\" as its keys", take_string,
     &config_file, .command_line_only = true},
    {0},
};

static size_t usual_workers(void)
{
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    return (size_t)SMALLER(count, USUAL_WORKERS_MAX);
}

static bool once_listening(void *invocation, struct error *error)
{
    return (!user || user_become_chosen(error)) &&
           (!config_file || declared_enter(invocation, &proxy_settings));
}

static enum status serve(struct invocation *invocation)
{
    if (!proxy_settings.worker.count)
        proxy_settings.worker.count = usual_workers();
    proxy_settings.config = config_file ? declared_file_name(config_file) : NULL;
    proxy_settings.once_listening = once_listening;
    proxy_settings.context = invocation;
    return keeper_run(&invocation->home, &proxy_settings, &invocation->error) ? STATUS_YES
                                                                              : STATUS_FAILED;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "Run the proxy, in the foreground",
    .description = "Prints \"listening on ADDR\" for each listener once requests can be served.\n"
                   "SIGHUP reloads the policy. SIGTERM lets requests end; a second one cuts them.",
    .example = "eclusa serve --policy egress.yaml --listen 127.0.0.1:3128",
    .options = options,
    .more_options = proxy_options,
    .config_file = &config_file,
    .user = &user,
    .as_root = IS_SERVICE,
    .run = serve,
};
