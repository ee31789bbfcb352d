/* Says in full what a row holds, or what is about to be done; and decides what may be offered. */
#include "cli/top_view.h"
#include "common/file.h"
#include "common/reason.h"
#include "policy/edit.h"
#include "policy/policy.h"
#include "policy/preset.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static json_t *format_text(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

static json_t *format_text(const char *format, va_list arguments)
{
    CLEANUP(string_free) char *text = string_format_list(format, arguments);
    return json_printable(text);
}

/* What was typed ahead, or pasted, was not typed by someone who had read this. */
void dialog_open(struct view *view, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(json_decref_at) json_t *title = format_text(format, arguments);
    va_end(arguments);
    view->dialog = (struct dialog){.title = string_format("%s", json_string_value(title)),
                                   .lines = allocated(json_array())};
    screen_drop_keys();
}

void dialog_add(struct view *view, const char *label, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(view->dialog.lines,
                          json_pack("[oo]", json_printable(label), format_text(format, arguments)));
    va_end(arguments);
}

void dialog_close(struct view *view)
{
    free(view->dialog.title);
    json_decref(view->dialog.lines);
    deed_free(&view->dialog.deed);
    view->dialog = (struct dialog){0};
}

static void add_field(struct view *view, const char *key, const json_t *value)
{
    if (json_is_string(value)) {
        CLEANUP(json_decref_at)
        json_t *whole =
            json_slice((struct slice){json_string_value(value), json_string_length(value)});
        dialog_add(view, key, "%s", json_string_value(whole));
    } else if (value && !json_is_null(value)) {
        CLEANUP(string_free) char *text = allocated(json_dumps(value, JSON_ENCODE_ANY));
        dialog_add(view, key, "%s", text);
    }
}

/* Every field, known here or not, so that nothing that an instance says of it is left out. */
static void add_request(struct view *view, json_t *request)
{
    static const char in_summary[] = "method scheme host port path query";
    SCOPED_BUFFER(target);
    record_add_target(&target, request);
    dialog_add(view, "request", "%s %s", json_text(request, "method"), buffer_string(&target));
    const char *key;
    json_t *value;
    json_object_foreach(request, key, value)
        if (!slice_lists(slice_of(in_summary), ' ', slice_of(key)))
            add_field(view, key, value);
}

static void add_approval(struct view *view, json_t *approval)
{
    add_request(view, approval);
    if (!*json_text(approval, "secret"))
        dialog_add(view, "secret", "none");
    if (record_carries(approval))
        dialog_add(view, "carries", "%s", record_carries(approval));
    else if (!json_object_get(approval, "body_bytes") &&
             !json_object_get(approval, "body_streamed"))
        dialog_add(view, "body", "none");
}

static void add_sandbox(struct view *view, const struct top_sandbox *sandbox)
{
    const json_t *budget,
        *run = sandbox->lister ? json_object_get(sandbox->lister->status, "run") : NULL;
    const struct traffic *traffic = &sandbox->traffic;
    dialog_add(view, "sandbox", "%s", json_string_value(sandbox->name));
    dialog_add(view, "state", "%s", sandbox->lister ? json_text(sandbox->facts, "state") : "gone");
    add_field(view, "profile", json_object_get(sandbox->facts, "profile"));
    add_field(view, "group", json_object_get(sandbox->facts, "group"));
    add_field(view, "command", json_object_get(run, "command"));
    add_field(view, "directory", json_object_get(run, "directory"));
    dialog_add(view, "seen", "%llu requests, %llu refused, %s up, %s down",
               (unsigned long long)traffic->total.requests,
               (unsigned long long)traffic->total.refusals,
               figure_of_bytes((double)traffic->bytes_up).text,
               figure_of_bytes((double)traffic->bytes_down).text);
    size_t i;
    json_array_foreach(json_object_get(sandbox->facts, "budgets"), i, budget)
        dialog_add(view, i ? "" : "budgets", "%s, used %lld of %lld", json_text(budget, "limit"),
                   json_count(budget, "used"), json_count(budget, "most"));
}

static const char *meaning_of(const char *code)
{
    for (enum reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        if (strcmp(reason_info(reason)->code, code) == 0)
            return reason_info(reason)->summary;
    return NULL;
}

void dialog_show_row(struct view *view)
{
    json_t *row = view_row(view);
    if (view->focus == PANE_SANDBOXES) {
        dialog_open(view, "Sandbox");
        add_sandbox(view, model_sandbox(view->model, json_string_value(row)));
    } else if (view->focus == PANE_PROBLEMS) {
        dialog_open(view, "Problem");
        dialog_add(view, json_text(row, "level"), "%s", json_text(row, "text"));
    } else if (view->focus == PANE_WAITING) {
        dialog_open(view, "Waiting request");
        add_approval(view, row);
    } else {
        const char *meaning = meaning_of(json_text(row, "reason"));
        dialog_open(view, "Request%s%s", meaning ? ": " : "", meaning ? meaning : "");
        add_request(view, row);
    }
}

/* A run's command can write to its terminal, and so could draw a dialog of its own over ours. */
static bool is_terminal_private(struct view *view)
{
    dev_t terminal = terminal_of(STDIN_FILENO);
    const struct instance *each;
    TAILQ_FOREACH(each, &view->model->instances, link) {
        const json_t *run = json_object_get(each->status, "run");
        if (each->is_run && !run) {
            view_say(view, STYLE_BAD, "Run %ld does not answer, and may share this terminal",
                     each->pid);
            return false;
        }
        if (terminal && (dev_t)json_count(run, "terminal") == terminal) {
            view_say(view, STYLE_BAD, "%s shares this terminal; do that from another",
                     json_text(run, "name"));
            return false;
        }
    }
    return true;
}

void dialog_ask_to_pause(struct view *view)
{
    const json_t *row = view_row(view);
    const char *name = json_is_string(row) ? json_string_value(row) : json_text(row, "sandbox");
    const struct top_sandbox *sandbox = model_sandbox(view->model, name);
    if (!sandbox || !sandbox->lister) {
        view_say(view, STYLE_WARN, *name ? "That sandbox is gone" : "This row has no sandbox");
        return;
    }
    bool resumes = strcmp(json_text(sandbox->facts, "state"), "paused") == 0;
    if (resumes && !is_terminal_private(view))
        return;
    dialog_open(view, "%s %s?", resumes ? "Resume" : "Pause", name);
    add_sandbox(view, sandbox);
    dialog_add(view, "effect", "%s",
               resumes ? "it can connect again"
                       : "its connections are closed, and new ones are refused");
    view->dialog.deed = (struct deed){.kind = resumes ? DEED_RESUME : DEED_PAUSE,
                                      .subject = string_format("%s", name),
                                      .socket = string_format("%s", sandbox->lister->socket),
                                      .is_run = sandbox->lister->is_run};
}

static bool is_homes_policy(const struct home *home, const char *file)
{
    CLEANUP(string_free) char *parent = path_parent(file);
    CLEANUP(string_free) char *real_parent = realpath(parent, NULL);
    CLEANUP(string_free) char *real_home = realpath(home->directory, NULL);
    return real_parent && real_home && strcmp(real_parent, real_home) == 0 &&
           strcmp(basename(file), POLICY_FILE) == 0;
}

/*
 * The sandbox chose the host, so it must be one name: no pattern, list or address. And a bare rule
 * beside one that already covers it would be without that rule's methods, paths and other guards.
 */
static bool read_refused_host(const struct view *view, const json_t *record, struct authority *to,
                              struct error *error)
{
    const char *reason = json_text(record, "reason"), *file = json_text(record, "policy_file");
    if (!record_is_refusal(record))
        return fail(error, "That request was not refused");
    if (strcmp(reason, reason_info(REASON_NOT_ALLOWED)->code) != 0)
        return fail(error, "Only a host that no rule covers is allowed here; this is %s", reason);
    if (*json_text(record, "rule"))
        return fail(error, "Rule %s covers that host; change it in the policy",
                    json_text(record, "rule"));
    if (!host_parse(slice_of(json_text(record, "host")), &to->host, error) || to->host.literal)
        return fail(error,
                    "Only a name is allowed here; for an address, use `eclusa policy allow`");
    to->port = (uint16_t)json_count(record, "port");
    if (!*file)
        return fail(error, "That instance's policy is a preset, and those never change");
    return file_exists(file) || is_homes_policy(&view->invocation->home, file) ||
           fail(error, "The policy file is no longer there: %s", file);
}

/* The service's policy is root's, and `sudo eclusa top` has become the service's user. */
static bool is_writable(const char *file)
{
    return access(file, W_OK) == 0 || errno == ENOENT;
}

static void show_command(struct view *view, const char *host, const char *file, const char *profile)
{
    dialog_open(view, "top may not write this policy");
    dialog_add(view, "in", "%s", file);
    dialog_add(view, "run", "eclusa policy allow %s%s%s", host, profile ? " --profile " : "",
               profile ? profile : "");
    dialog_add(view, "", "with sudo for the service, or else as the file's owner, with --policy");
}

void dialog_ask_to_allow_host(struct view *view)
{
    const json_t *record = view_row(view);
    const char *file = json_text(record, "policy_file"), *profile = json_text(record, "profile");
    struct authority to;
    struct error error;
    if (!read_refused_host(view, record, &to, &error)) {
        view_say(view, STYLE_WARN, "%s", error.message);
        return;
    }
    if (!is_terminal_private(view))
        return;

    SCOPED_BUFFER(host);
    SCOPED_BUFFER(yaml);
    CLEANUP(item_free) struct item item = {0};
    bool is_common = !*profile || strcmp(profile, DEFAULT_PROFILE_NAME) == 0;
    authority_format(&host, &to, scheme_port(SCHEME_HTTPS));
    if (!is_writable(file)) {
        show_command(view, buffer_string(&host), file, is_common ? NULL : profile);
        return;
    }
    item_set_value(&item, buffer_string(&host));
    item_format(&item, &yaml);

    dialog_open(view, "Allow this host?");
    dialog_add(view, "add", "- %s", buffer_string(&yaml));
    if (is_common)
        dialog_add(view, "under", "allow, which holds for every sandbox");
    else
        dialog_add(view, "under", "profiles.%s.allow, for that profile's sandboxes", profile);
    dialog_add(view, "in", "%s%s", file,
               file_exists(file) ? "" : ", which is new, and starts from " DEFAULT_PRESET);
    dialog_add(view, "effect", "any method and path on %s, with no secret, until it is removed",
               to.port == scheme_port(SCHEME_HTTPS) ? "ports 80 and 443" : "that port");
    dialog_add(view, "asked by", "%s, at %s", json_text(record, "sandbox"),
               figure_of_time(record_time(record)).text);
    view->dialog.deed = (struct deed){.kind = DEED_ALLOW_HOST,
                                      .subject = slice_to_string(buffer_slice(&host)),
                                      .file = string_format("%s", file),
                                      .profile = is_common ? NULL : string_format("%s", profile)};
}

void dialog_ask_to_answer(struct view *view, enum deed_kind answer)
{
    json_t *approval = view_row(view);
    const char *id = json_text(approval, "id");
    const struct instance *holder = model_find_approval(view->model, id);
    if (!holder) {
        view_say(view, STYLE_WARN, "That request no longer waits");
        return;
    }
    if (answer == DEED_APPROVE && !is_terminal_private(view))
        return;
    dialog_open(view, "%s this request?", answer == DEED_APPROVE ? "Allow" : "Deny");
    add_approval(view, approval);
    if (answer == DEED_APPROVE)
        dialog_add(view, "effect",
                   "once, this request; for a time, also others that show the same");
    view->dialog.deed = (struct deed){.kind = answer,
                                      .subject = string_format("%s", id),
                                      .socket = string_format("%s", holder->socket)};
}
