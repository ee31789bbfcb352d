/* The variables that a run's command inherits. */
#include "cli/run.h"
#include "secrets/lookalike.h"

#include <fnmatch.h>
#include <unistd.h>

/* These lead to something of the host's that is not there. Letter case is ignored. */
static const char *const host_variables[] = {
    "*_proxy",     "SSH_AUTH_SOCK",   "SSH_AGENT_PID",
    "SSH_ASKPASS", "GIT_ASKPASS",     "GIT_CONFIG*",
    "GIT_SSH*",    "GPG_AGENT_INFO",  "DBUS_*",
    "DISPLAY",     "WAYLAND_DISPLAY", "XAUTHORITY",
    "DOCKER_HOST", "CONTAINER_HOST",  "TMUX",
    "TMUX_PANE",   "VSCODE_*",        "NOTIFY_SOCKET",
    "LISTEN_FDS",  "TMPDIR",          "TMP",
    "TEMP",        "XDG_*_HOME",      "XDG_RUNTIME_DIR",
    "ECLUSA_*",    "OLDPWD",          CREDENTIALS_VARIABLE,
};

static const char *const holds_stored = "it holds a stored secret";

static const char *why_withheld(const char *name, const char *value, const struct secrets *secrets)
{
    for (size_t i = 0; i < COUNT_OF(host_variables); i++)
        if (fnmatch(host_variables[i], name, FNM_CASEFOLD) == 0)
            return "it is about the host";
    if (secrets_appear_in(secrets, slice_of(value)))
        return holds_stored;
    if (name_suggests_credential(slice_of(name)))
        return "its name suggests a credential";
    return value_suggests_credential(slice_of(value)) ? "its value looks like a credential" : NULL;
}

/* "NAME" passes ours in, and "NAME=VALUE" sets one. */
static bool add_chosen(struct inheritance *inheritance, const char *word,
                       const struct secrets *secrets, struct error *error)
{
    struct slice before, after;
    bool has_value = slice_cut(slice_of(word), '=', &before, &after);
    CLEANUP(string_free) char *name = slice_to_string(before);
    const char *value = has_value ? after.data : getenv(name);
    if (!before.length || !slice_is_made_of(before, "_"))
        return fail(error, "--env takes NAME or NAME=VALUE");
    if (value && secrets_appear_in(secrets, slice_of(value)))
        return fail(error, "--env %s: %s, which never goes in", name, holds_stored);
    if (value)
        environment_set(inheritance->variables, name, value);
    json_object_del(inheritance->withheld, name);
    return true;
}

static void add_own(json_t *variables, const struct view *view, const struct secrets *secrets)
{
    const char *search = json_text(variables, "PATH");
    CLEANUP(string_free)
    char *path =
        string_format("%s:" CELL_PROGRAMS, *search ? search : "/usr/local/bin:/usr/bin:/bin");
    CLEANUP(string_free) char *runtime = string_format("/run/user/%u", geteuid());
    environment_set(variables, "PATH", path);
    environment_set(variables, "HOME", view->home);
    environment_set(variables, "PWD", view->directory);
    environment_set(variables, "XDG_RUNTIME_DIR", runtime);
    environment_set(variables, "GIT_CONFIG_SYSTEM", CELL_GIT_CONFIG);
    environment_set(variables, PROXY_VARIABLE, "http://" CELL_PROXY);
    environment_add_trust(variables, CELL_BUNDLE, CELL_KEYSTORE);

    CLEANUP(json_decref_at) json_t *placeholders = allocated(json_object());
    environment_add_placeholders(placeholders, secrets);
    json_object_update(variables, placeholders);
}

bool run_inherit(struct inheritance *inheritance, const struct view *view,
                 const struct secrets *secrets, struct strings chosen, struct error *error)
{
    *inheritance = (struct inheritance){allocated(json_object()), allocated(json_object())};
    for (char **each = environ; *each; each++) {
        struct slice before, value;
        if (!slice_cut(slice_of(*each), '=', &before, &value))
            continue;
        CLEANUP(string_free) char *name = slice_to_string(before);
        const char *why = why_withheld(name, value.data, secrets);
        if (why)
            json_object_set_new(inheritance->withheld, name, json_string(why));
        else
            environment_set(inheritance->variables, name, value.data);
    }
    add_own(inheritance->variables, view, secrets);
    for (size_t i = 0; i < chosen.count; i++)
        if (!add_chosen(inheritance, chosen.items[i], secrets, error))
            return false;
    return true;
}

void inheritance_free(struct inheritance *inheritance)
{
    json_decref(inheritance->variables);
    json_decref(inheritance->withheld);
}
