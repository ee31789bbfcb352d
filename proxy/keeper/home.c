#include "proxy/keeper/home.h"

#include "common/file.h"
#include "policy/preset.h"

#include <pwd.h>
#include <unistd.h>

#define PASSPHRASE_LENGTH 48

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The XDG base directory rules, which ignore a relative path. NULL if there is no home at all. */
static char *xdg_path(const char *variable, const char *usual, const char *name)
{
    const char *base = from_environment(variable);
    if (base && base[0] == '/')
        return string_format("%s/%s", base, name);

    const char *user_home = from_environment("HOME");
    const struct passwd *user = user_home ? NULL : getpwuid(getuid());
    if (user)
        user_home = user->pw_dir;
    return user_home ? string_format("%s/%s/%s", user_home, usual, name) : NULL;
}

void home_locate_usual(struct home *home)
{
    *home = (struct home){
        .directory = xdg_path("XDG_STATE_HOME", ".local/state", "eclusa"),
        .master_key_file = xdg_path("XDG_CONFIG_HOME", ".config", "eclusa/master.key"),
    };
}

bool home_locate(struct home *home, const char *directory, const char *master_key_file,
                 struct error *error)
{
    if (!directory)
        directory = from_environment("ECLUSA_HOME");
    if (!master_key_file)
        master_key_file = from_environment("ECLUSA_KEY_FILE");
    home_locate_usual(home);
    if (directory) {
        free(home->directory);
        home->directory = path_absolute(directory);
    }
    if (master_key_file) {
        free(home->master_key_file);
        home->master_key_file = path_absolute(master_key_file);
    }
    return (home->directory && home->master_key_file) ||
           fail(error, "this user has no home directory; set ECLUSA_HOME and ECLUSA_KEY_FILE");
}

void home_warn_if_behind(const struct home *home)
{
    if (home->keyring.is_behind)
        report("warning: a master key that was replaced still opens %s; to end that, run `eclusa "
               "secret rekey --finish` on it",
               home->directory);
}

bool home_unlock(struct home *home, struct error *error)
{
    if (home->keyring.is_open)
        return true;
    if (home->lockout)
        return fail(error, "%s", home->lockout);
    CLEANUP(master_key_close)
    struct master_key master = master_key_at(home->master_key_file, home->passphrase);
    if (!keyring_open(&home->keyring, home->directory, &master, error))
        return false;
    home_warn_if_behind(home);
    return true;
}

void home_unlock_if_plain(struct home *home)
{
    SECRET_BUFFER(text);
    struct key_file file;
    struct error ignored;
    if (keyring_exists(home->directory) &&
        file_read(home->master_key_file, KEY_FILE_MAX, &text, &ignored) &&
        key_file_parse(buffer_slice(&text), &file) && file.way == KEY_PLAIN &&
        !home_unlock(home, &ignored))
        keyring_wipe(&home->keyring);
}

void home_close(struct home *home)
{
    string_free(&home->directory);
    string_free(&home->master_key_file);
    string_free(&home->lockout);
    string_free(&home->servers_log);
    keyring_wipe(&home->keyring);
}

char *home_file(const struct home *home, const char *name)
{
    return string_format("%s/%s", home->directory, name);
}

char *home_traffic_log(const struct home *home)
{
    return home->servers_log ? string_format("%s", home->servers_log) : home_file(home, AUDIT_FILE);
}

struct ca_place home_ca_place(const struct home *home)
{
    struct ca_place place = {home->directory, {.secret = true}, {.secret = true}};
    keyring_derive_text(&home->keyring, "eclusa ca", PASSPHRASE_LENGTH, &place.passphrase);
    keyring_derive_text(&home->keyring, "eclusa ca mac", PASSPHRASE_LENGTH, &place.mac_key);
    return place;
}

/* One lock covers both steps, or a rotation between them would be taken out of the bundle. */
static bool open_ca(const struct home *home, struct ca *ca, bool with_bundle, struct error *error)
{
    CLEANUP(ca_place_close) struct ca_place place = home_ca_place(home);
    CLEANUP(descriptor_close) int lock = directory_lock(home->directory, error);
    return lock >= 0 && ca_open(ca, &place, error) &&
           (!with_bundle || ca_publish_bundle(ca, home->directory, error));
}

bool home_open_ca(const struct home *home, struct ca *ca, struct error *error)
{
    return open_ca(home, ca, false, error);
}

bool home_publish_ca(const struct home *home, struct ca *ca, struct error *error)
{
    return open_ca(home, ca, true, error);
}

const char *home_named_policy(const char *given)
{
    return given ? given : from_environment("ECLUSA_POLICY");
}

char *home_policy_source(const struct home *home, const char *given)
{
    const char *named = home_named_policy(given);
    if (named)
        return slice_to_string(slice_of(named));
    CLEANUP(string_free) char *own = home_file(home, POLICY_FILE);
    return file_exists(own) ? TAKE(own) : slice_to_string(SLICE(DEFAULT_PRESET));
}
