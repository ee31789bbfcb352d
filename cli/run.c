/* eclusa run: the front process. docs/architecture.md shows how it and the others fit together. */
#include "cli/run.h"

#include "cell/job.h"
#include "cell/plan.h"
#include "cell/warden.h"
#include "cli/passphrase.h"
#include "cli/policy.h"
#include "cli/serve.h"
#include "cli/survey.h"
#include "common/file.h"
#include "common/log_files.h"
#include "secrets/store.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static struct wishes wishes;
static struct host_ports host_ports;
static struct strings chosen_variables;
static int64_t ttl;
static bool wants_explanation, wants_json;

struct run {
    struct invocation *invocation;
    struct buffer supplement, passphrases;
    struct policy *policy;
    uint32_t profile;
    struct view view;
    struct inheritance inheritance;
    struct warden warden;
    struct run_settings settings;
    pid_t keeper;
    int lifeline;
    struct job job;
};

static bool take_host_port(const char *value, void *target, struct error *error)
{
    struct host_ports *ports = target;
    uint16_t port;
    if (!port_parse(slice_of(value), &port, error))
        return false;
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i] == port)
            return true;
    if (ports->count == HOST_PORTS_MAX)
        return fail(error, "there can be at most %d", HOST_PORTS_MAX);
    ports->items[ports->count++] = port;
    return true;
}

/* A host port is one more rule, so a deny still wins over it and its use is recorded. */
static bool load_rules(struct run *run, struct error *error)
{
    for (size_t i = 0; i < host_ports.count; i++)
        buffer_printf(&run->supplement,
                      "%s- {name: host-port, hosts: ['localhost:%u'], addresses: [127.0.0.1, "
                      "'::1'], tunnel: true, reason: --host-port}\n",
                      i ? "" : "allow:\n", host_ports.items[i]);
    run->settings.supplement = host_ports.count ? buffer_string(&run->supplement) : NULL;
    CLEANUP(string_free)
    char *source = home_policy_source(&run->invocation->home, proxy_settings.policy);
    run->policy = load_policy(source, run->settings.supplement, &run->profile, error);
    return run->policy != NULL;
}

static void add_policy_files(struct buffer *files, const struct policy *policy)
{
    const struct source_file *rows = POLICY_TABLE(policy, TABLE_FILES, struct source_file);
    for (size_t i = 0; i < POLICY_ROWS(policy, TABLE_FILES, struct source_file); i++)
        buffer_printf(files, "%.*s%c", SLICE_ARGS(policy_text(policy, rows[i].named)), '\0');
}

/* Those of this run, and those of the policy that a later one would use if it named none. */
static void list_rule_files(const struct run *run, struct buffer *files)
{
    add_policy_files(files, run->policy);
    CLEANUP(string_free) char *own = home_file(&run->invocation->home, POLICY_FILE);
    const char *others[] = {home_named_policy(proxy_settings.policy) ? own : NULL,
                            proxy_settings.policy ? home_named_policy(NULL) : NULL};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        CLEANUP(policy_release_at)
        struct policy *other = others[i] ? policy_load(others[i], &(struct error){{0}}) : NULL;
        if (other)
            add_policy_files(files, other);
    }
    for (size_t i = 0; i < proxy_settings.upstream_cas.count; i++)
        buffer_printf(files, "%s%c", upstream_ca_file(proxy_settings.upstream_cas.items[i]), '\0');
    for (size_t i = 0; i < proxy_settings.geo_dbs.count; i++)
        buffer_printf(files, "%s%c", proxy_settings.geo_dbs.items[i], '\0');
}

static bool plan(struct run *run, struct error *error)
{
    if (!load_rules(run, error))
        return false;
    SCOPED_BUFFER(files);
    list_rule_files(run, &files);
    wishes.home = &run->invocation->home;
    wishes.rules = buffer_slice(&files);
    wishes.passphrases = buffer_slice(&run->passphrases);
    wishes.audit = proxy_settings.audit;
    wishes.alerts = &proxy_settings.alerts;
    if (!plan_view(&run->view, &wishes, error))
        return false;
    run_add_git_config(&run->view);
    return true;
}

/* A tool that then asks to log in would otherwise leave its user wondering why. */
static void mention_unstored_keys(const struct inheritance *inheritance)
{
    for (const struct service *service = services;
         isatty(STDERR_FILENO) && service < services + service_count; service++) {
        CLEANUP(string_free)
        char *name =
            string_format("%.*s", (int)strcspn(service->variables, ","), service->variables);
        if (!json_object_get(inheritance->withheld, name) ||
            json_object_get(inheritance->variables, name))
            continue;
        if (service->signs)
            report("%s is not passed in; to use that key, run: eclusa secret import", name);
        else
            report("%s is not passed in; to use that key, run: printenv %s | eclusa secret set %s",
                   name, name, service->name);
    }
}

/* The keys are opened only here, after the warden is forked, so that it never holds them. */
static bool inherit(struct run *run, struct error *error)
{
    struct home *home = &run->invocation->home;
    CLEANUP(secrets_clear) struct secrets secrets = {0};
    if (((!wants_explanation || keyring_exists(home->directory)) &&
         !(home_unlock(home, error) &&
           store_read(home->directory, &home->keyring, &secrets, error))) ||
        !run_inherit(&run->inheritance, &run->view, &secrets, chosen_variables, error))
        return false;
    if (wants_explanation)
        run_explain(&run->view, &run->inheritance, run->policy, run->profile, &secrets, wants_json);
    else
        mention_unstored_keys(&run->inheritance);
    return true;
}

/* What is not there when the view is planned cannot be hidden. */
static bool make_own_files(const struct home *home, struct error *error)
{
    const char *audit = proxy_settings.audit;
    if (audit && strcmp(audit, AUDIT_TO_STDOUT) == 0)
        return fail(error, "--audit: stdout is the command's; name a file");
    CLEANUP(descriptor_close)
    int log = audit && !file_exists(audit) ? open(audit, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    return keyring_exists(home->directory) ||
           keyring_prepare(home->directory, home->master_key_file, error);
}

/* Through /proc/self/fd, a directory would lead to all of the host's files. */
static bool check_stdio(struct error *error)
{
    struct stat status;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
            return fail(error, "descriptor %d is a directory, which cannot be passed in", fd);
    return true;
}

/* The command inherits these, and could read them again from the start. */
static bool check_passphrase_is_apart(struct slice paths, struct error *error)
{
    struct stat file, stdio;
    for (struct slice path; slice_cut(paths, '\0', &path, &paths);)
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            if (stat(path.data, &file) == 0 && fstat(fd, &stdio) == 0 &&
                is_same_file(&file, &stdio))
                return fail(error,
                            "descriptor %d is the command's, so it cannot hold the passphrase", fd);
    return true;
}

static bool make_sources(struct run *run, struct error *error)
{
    const struct home *home = &run->invocation->home;
    CLEANUP(ca_close) struct ca ca = {0};
    SIGHTS_FOREACH(sight, &run->view.sights)
        if (sight->lacking && mkdir(sight->path, 0777) != 0 && !file_exists(sight->path))
            return fail_errno(error, "cannot create %s", sight->path);
    if (!directory_make(view_find(&run->view, run->view.home)->source, error) ||
        !home_publish_ca(home, &ca, error))
        return false;
    ca_roots(&ca, &run->settings.roots);
    return true;
}

/* In a session of its own, it outlives a kill of the whole job long enough to clean up. */
static _Noreturn void become_keeper(struct run *run)
{
    struct error error;
    sigset_t none;
    setsid();
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_NAME, "eclusa-keeper");
    descriptors_let_go_of_stdio();
    close(run->warden.notes);
    close(run->warden.init_notes);
    close(run->lifeline);

    proxy_settings.run = &run->settings;
    proxy_settings.worker.count = 1;
    bool served = keeper_run(&run->invocation->home, &proxy_settings, &error);
    if (!served)
        report("%s", error.message);
    _exit(served ? STATUS_YES : STATUS_FAILED);
}

static bool is_out_of_reach(const struct run_settings *settings, const char *path)
{
    return view_keeps_safe(&CONTAINER_OF(settings, struct run, settings)->view, path);
}

static bool shows_directory_of(const struct view *view, const char *file)
{
    CLEANUP(string_free) char *real = realpath(file, NULL);
    CLEANUP(string_free) char *directory = real ? path_parent(real) : NULL;
    return directory && view_shows(view, directory);
}

static bool start_keeper(struct run *run, struct error *error)
{
    uint32_t mark;
    random_fill(&mark, sizeof mark);
    CLEANUP(string_free) char *name = string_format("run-%08x", mark);
    CLEANUP(sandbox_free_at)
    struct sandbox *sandbox =
        sandbox_new(name, profile_given ? profile_given : DEFAULT_PROFILE_NAME);
    run->job.deadline = sandbox->expires = ttl ? sandbox->created + ttl : NEVER;

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot start the proxy");
    struct run_settings *settings = &run->settings;
    settings->sandbox = sandbox;
    settings->name = name;
    settings->command = run->invocation->operands[0]; /* its arguments may hold anything */
    settings->directory = run->view.directory;
    settings->is_out_of_reach = is_out_of_reach;
    settings->sees_key_directory =
        shows_directory_of(&run->view, run->invocation->home.master_key_file);
    settings->terminal = job_terminal();
    settings->lifeline = ends[1];
    run->lifeline = ends[0];
    run->keeper = fork();
    if (run->keeper == 0)
        become_keeper(run);

    keyring_wipe(&run->invocation->home.keyring);
    descriptor_close(&ends[1]);
    for (size_t i = 0; i < BUFFER_COUNT(&settings->listeners, struct listener); i++)
        listener_close(&BUFFER_ITEMS(&settings->listeners, struct listener)[i]);
    char started;
    return read(run->lifeline, &started, 1) == 1 || fail(error, "its proxy did not start");
}

static bool seal(struct run *run, struct error *error)
{
    struct error uncaptured;
    struct authority proxy;
    if (!warden_start(&run->warden, &run->view, &host_ports, error) || !inherit(run, error) ||
        !make_sources(run, error))
        return false;
    warden_proceed(&run->warden);
    if (!warden_await_listeners(&run->warden, &run->settings.listeners, error) ||
        !start_keeper(run, error) || !warden_await_seal(&run->warden, &uncaptured, error) ||
        !authority_parse(SLICE(CELL_PROXY), &proxy, error))
        return false;
    if (uncaptured.message[0]) {
        report("%s; the sandbox is sealed, but only tools that honour proxy variables can connect",
               uncaptured.message);
        environment_add_proxy(run->inheritance.variables, &proxy, NULL);
    }
    return true;
}

/* Returns whether the keeper, which now prints the summary, did all that it should. */
static bool stop_keeper(struct run *run)
{
    int status = 0;
    descriptor_close(&run->lifeline);
    if (run->keeper > 0)
        waitpid(run->keeper, &status, 0);
    if (WIFSIGNALED(status)) /* its socket is still there, and asking removes it */
        json_decref(survey_instances(&run->invocation->home, &(struct error){{0}}));
    return status == 0;
}

static bool execute(struct run *run, struct error *error)
{
    struct job *job = &run->job;
    struct error breach;
    bool ran = seal(run, error) || fail_within(error, "the command was not run");
    if (ran) {
        job->arguments = run->invocation->operands;
        job->argument_count = run->invocation->operand_count;
        job->variables = run->inheritance.variables;
        job->directory = run->view.directory;
        job->init = run->warden.init_notes;
        job->proxy = run->lifeline;
        ran = job_run(job, error);
    }
    shutdown(run->lifeline, SHUT_WR);
    bool guarded = warden_stop(&run->warden, &breach), served = stop_keeper(run);

    if (job->init && !guarded)
        return fail(error, "the run was ended: %s", breach.message);
    if (ran && !served)
        return fail(error, "the run's proxy failed");
    if (job->overdue || job->proxy_ended)
        report("the run was ended, as %s",
               job->overdue ? "its --ttl had passed" : "its sandbox was removed");
    return ran;
}

static void run_free(struct run *run)
{
    buffer_free(&run->supplement);
    buffer_free(&run->passphrases);
    buffer_free(&run->settings.listeners);
    buffer_free(&run->settings.roots);
    policy_release(run->policy);
    view_free(&run->view);
    inheritance_free(&run->inheritance);
}

static enum status run_sealed(struct invocation *invocation)
{
    CLEANUP(run_free) struct run run = {.invocation = invocation, .lifeline = -1};
    struct error *error = &invocation->error;
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, children would vanish unreported */
    passphrase_list_files(&run.passphrases);
    if (wants_explanation)
        return plan(&run, error) && inherit(&run, error) ? STATUS_YES : STATUS_RUN_FAILED;
    if (!invocation->operand_count || wants_json) {
        error_set(error, wants_json ? "--json goes with --explain"
                                    : "the command is missing, as in `eclusa run -- claude`");
        return STATUS_RUN_FAILED;
    }
    if (!check_stdio(error) || !check_passphrase_is_apart(buffer_slice(&run.passphrases), error) ||
        !make_own_files(&invocation->home, error) || !plan(&run, error) || !execute(&run, error))
        return STATUS_RUN_FAILED;
    error->message[0] = '\0';
    return (enum status)job_exit_status(&run.job);
}

const struct command run_command = {
    .name = "run",
    .summary = "Run a command in a sealed sandbox, behind a proxy of its own",
    .operands = "-- COMMAND [ARGUMENT...]",
    .operands_max = SIZE_MAX,
    .runs_another = true,
    .description =
        "Every connection is judged by the policy. The command sees the system and your tools\n"
        "read-only, the working directory, and a home of its own. The exit status is the\n"
        "command's, or 125 if it could not be sealed.",
    .example = "eclusa run -- claude\n"
               "eclusa run --policy egress.yaml --host-port 11434 --read ../docs -- npm test",
    .options =
        (struct option[]){
            PROFILE_OPTION("its rules and limits, in the policy"),
            {"read", "PATH", "show this too, read-only", take_strings, &wishes.read,
             .repeats = true},
            {"write", "PATH", "show this too, writable", take_strings, &wishes.write,
             .repeats = true},
            {"hide", "PATH", "show this as empty", take_strings, &wishes.hide, .repeats = true},
            {"env", "NAME[=VALUE]", "pass in a variable that would be withheld", take_strings,
             &chosen_variables, .repeats = true},
            {"host-port", "PORT", "make this port of the host's loopback reachable", take_host_port,
             &host_ports, .repeats = true},
            {"ttl", "TIME", "end the run after this long", take_duration, &ttl},
            {"explain", NULL, "print what it would see and reach, and run nothing", take_flag,
             &wants_explanation},
            {"json", NULL, "print that as JSON", take_flag, &wants_json},
            {0},
        },
    .more_options = proxy_options,
    .as_root = NEEDS_OTHER_HOME,
    .run = run_sealed,
};
