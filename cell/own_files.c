/* Guards what eclusa itself reads or runs: its keys, its rules, sources and alerts. */
#include "cell/plan.h"
#include "secrets/guards.h"

#include <stdlib.h>
#include <unistd.h>

static bool lock_rules(struct view *view, const char *path, struct error *error)
{
    CLEANUP(string_free) char *real = realpath(path, NULL);
    const struct sight *there = real ? view_find(view, real) : NULL;
    if (there && there->kind == SIGHT_WRITABLE)
        return fail(error,
                    "--write: %s says what the command may reach, so it cannot be made writable",
                    real);
    view_guard(view, SIGHT_LOCKED, path, "it says what the command may reach", true);
    return true;
}

/*
 * The key command must stay as it is, and what it reads may give the key away. A word names a file
 * from its first slash on, as in --in=/key or file:///key. Installed programs stay usable.
 */
static void guard_key_command(struct view *view, const char *key_file)
{
    SCOPED_BUFFER(words);
    key_file_list_command(key_file, &words);
    for (struct slice rest = buffer_slice(&words), word; slice_cut(rest, '\0', &word, &rest);) {
        const char *path = strchr(word.data, '/');
        CLEANUP(string_free) char *real = path ? realpath(path, NULL) : NULL;
        if (!real || is_never_shown(real))
            continue;
        bool stays =
            path_is_directory(real) || (access(real, X_OK) == 0 && !view_can_change(view, real));
        view_guard(view, stays ? SIGHT_LOCKED : SIGHT_HIDDEN, path, "the key command's", true);
    }
}

static void guard_key_sources(struct view *view, const struct wishes *wishes)
{
    const char *credentials = getenv(CREDENTIALS_VARIABLE);
    if (credentials && credentials[0] == '/')
        view_guard(view, SIGHT_HIDDEN, credentials, "eclusa's credentials", true);
    for (struct slice rest = wishes->passphrases, path; slice_cut(rest, '\0', &path, &rest);)
        view_guard(view, SIGHT_HIDDEN, path.data, "the master key's passphrase", true);
    guard_key_command(view, wishes->home->master_key_file);
}

static bool guard_keys_and_rules(struct view *view, const struct wishes *wishes,
                                 struct error *error)
{
    CLEANUP(home_close) struct home usual = {0};
    home_locate_usual(&usual);
    const char *own[] = {wishes->home->directory, wishes->home->master_key_file,
                         usual.directory,         usual.master_key_file,
                         wishes->audit,           SERVICE_HOME,
                         (SERVICE_KEY_FILE)};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (own[i])
            view_guard(view, SIGHT_HIDDEN, own[i], "eclusa's own", true);
    guard_key_sources(view, wishes);
    if (usual.master_key_file)
        guard_key_command(view, usual.master_key_file);
    view_guard(view, SIGHT_LOCKED, "/proc/self/exe", "eclusa itself", true);
    for (struct slice rest = wishes->rules, path; slice_cut(rest, '\0', &path, &rest);)
        if (!lock_rules(view, path.data, error))
            return false;
    return true;
}

/* Kubernetes puts each new value in a new folder, VOLUME/..TIME, which no guard would cover. */
static void hide_volume(struct view *view, const char *path)
{
    CLEANUP(string_free) char *real = realpath(path, NULL);
    char *end = real ? strstr(real + 1, "/..") : NULL;
    if (!end)
        return;
    *end = '\0';
    view_guard(view, SIGHT_HIDDEN, real, "a secret's source", true);
}

/* Any instance of the home may read or run these, outside every sandbox. */
static bool guard_sources(struct view *view, const struct home *home, struct error *error)
{
    SCOPED_BUFFER(entries);
    if (!source_guards_read(home->directory, &entries, error))
        return false;
    for (struct slice rest = buffer_slice(&entries), entry; slice_cut(rest, '\0', &entry, &rest);) {
        const char *path = slice_after(entry, 1).data;
        enum sight_kind kind = entry.data[0] == GUARD_HIDE ? SIGHT_HIDDEN : SIGHT_LOCKED;
        if (kind == SIGHT_HIDDEN)
            hide_volume(view, path);
        if (!view_guard(view, kind, path, "a secret's source", true) && view_can_create(view, path))
            return fail(error,
                        "a secret's source names %s, which is missing, and the command could "
                        "make it; put it back, or set that secret again",
                        path);
    }
    return true;
}

/* This run's alerts, and those of every instance that is running. */
static bool guard_alerts(struct view *view, const struct wishes *wishes, struct error *error)
{
    SCOPED_BUFFER(entries);
    alert_guards_list(wishes->alerts, &entries);
    if (!alert_guards_read(wishes->home, &entries, error))
        return false;
    for (struct slice rest = buffer_slice(&entries), entry; slice_cut(rest, '\0', &entry, &rest);) {
        const char *path = slice_after(entry, 1).data;
        if (entry.data[0] == GUARD_HIDE)
            view_guard(view, SIGHT_HIDDEN, path, "the alert webhook's URL", true);
        else if (!view_guard(view, SIGHT_LOCKED, path, "the alert command's", true) &&
                 view_can_create(view, path))
            return fail(error,
                        "an alert command names %s, which is missing, and the command could make "
                        "it; create it first",
                        path);
    }
    return true;
}

bool plan_own_files(struct view *view, const struct wishes *wishes, struct error *error)
{
    return guard_keys_and_rules(view, wishes, error) && guard_sources(view, wishes->home, error) &&
           guard_alerts(view, wishes, error);
}
