/* eclusa secret rekey */
#include "cli/announce.h"
#include "cli/passphrase.h"
#include "cli/survey.h"
#include "cli/system_service.h"
#include "common/file.h"

static struct passphrase_choice new_passphrase = {.is_new = true};
static const char *key_command, *credential, *new_key_file;
static int64_t timeout;
static bool wants_plain, wants_passphrase, wants_finish;

static const char *const descriptions[] = {
    [KEY_PLAIN] = "is in",
    [KEY_PASSPHRASE] = "is wrapped by the passphrase, in",
    [KEY_COMMAND] = "comes from the command in",
    [KEY_CREDENTIAL] = "comes from the credential named in",
};

static bool check_options(struct error *error)
{
    wants_passphrase |= new_passphrase.file || new_passphrase.descriptor;
    if (wants_plain + wants_passphrase + !!key_command + !!credential + wants_finish > 1)
        return fail(error, "give one of --plain, --passphrase, --command, --credential, --finish");
    if (timeout && !key_command)
        return fail(error, "--timeout goes with --command");
    if (new_key_file && wants_finish)
        return fail(error, "--finish writes no key file; name the one to use with --key-file");
    if (new_key_file && system_service_is_chosen())
        return fail(error, "the service reads only " SERVICE_KEY_FILE "; leave out --new-key-file");
    return !new_key_file || !file_exists(new_key_file) ||
           fail(error, "--new-key-file: %s exists, and may be another home's key", new_key_file);
}

/* A run hides the key by a mount on the file, which would not cover the one that replaces it. */
static bool check_runs(const struct home *home, struct error *error)
{
    CLEANUP(json_decref_at)
    json_t *instances = survey_instances(home, error);
    size_t i;
    const json_t *instance;
    json_array_foreach(instances, i, instance) {
        if (json_object_get(instance, "error"))
            return fail(error,
                        "instance %lld may be a run that could read a new key, and does not "
                        "answer; end it first",
                        json_count(instance, "pid"));
        const json_t *run = json_object_get(instance, "run");
        if (json_is_true(json_object_get(run, "sees_key_directory")))
            return fail(error,
                        "the sandbox %s sees the master key's directory, and could read a new key; "
                        "end it first",
                        json_text(run, "name"));
    }
    return instances != NULL;
}

/* With no option, the key is kept as it was. */
static struct key_file wish_after(const struct master_key *old)
{
    if (key_command)
        return (struct key_file){.way = KEY_COMMAND,
                                 .detail = slice_of(key_command),
                                 .timeout = timeout ? timeout : KEY_COMMAND_TIMEOUT};
    if (credential)
        return (struct key_file){.way = KEY_CREDENTIAL, .detail = slice_of(credential)};
    if (wants_plain || wants_passphrase)
        return (struct key_file){.way = wants_plain ? KEY_PLAIN : KEY_PASSPHRASE};
    return old->file;
}

static void report_new_key(const struct home *home, const struct master_key *key)
{
    report("%s has a new master key, which %s %s; back that file up", home->directory,
           descriptions[key->file.way], key->path);
}

/* The key's file goes first: from then on it opens the home under either key. */
static bool replace(struct home *home, struct master_key *old, struct error *error)
{
    CLEANUP(string_free) char *path = path_absolute(new_key_file ? new_key_file : old->path);
    CLEANUP(master_key_close)
    struct master_key next = master_key_at(path, passphrase_source_of(&new_passphrase, home, path));
    bool is_first = !keyring_exists(home->directory) && !file_exists(old->path);
    if ((!is_first && !keyring_open(&home->keyring, home->directory, old, error)) ||
        !master_key_renew(&next, old, wish_after(old), error) || !check_runs(home, error) ||
        !master_key_save(&next, old, error))
        return false;
    if ((is_first && !keyring_open(&home->keyring, home->directory, &next, error)) ||
        !keyring_rewrap(&home->keyring, home->directory, &next, error))
        return fail_within(error,
                           "%s has the new key and opens the home, but `eclusa secret rekey "
                           "--finish` is still to do",
                           path);

    report_new_key(home, &next);
    if (new_key_file)
        report("name it from now on, with --key-file or ECLUSA_KEY_FILE");
    else if (!is_first)
        report("any other home that used that file still opens with it");
    return true;
}

/* The file is root's and the home is the service's, which has no runs. */
static bool replace_for_service(struct home *home, struct master_key *old, struct error *error)
{
    CLEANUP(master_key_close)
    struct master_key next =
        master_key_at(old->path, passphrase_source_of(&new_passphrase, home, old->path));
    if (!master_key_open(old, error) || !master_key_renew(&next, old, wish_after(old), error) ||
        !master_key_save(&next, old, error))
        return false;
    if (!system_service_enter_with(home, &next, error) || !home_unlock(home, error) ||
        !keyring_rewrap(&home->keyring, home->directory, &next, error))
        return fail_within(error,
                           "%s has the new key and the old, but `eclusa secret rekey --finish` is "
                           "still to do",
                           next.path);
    report_new_key(home, &next);
    if (next.file.way != KEY_PLAIN)
        report("the service needs it at its next start; give it to the unit, as install.md shows");
    return true;
}

static bool finish(struct home *home, struct master_key *master, struct error *error)
{
    if (system_service_is_chosen() &&
        (!master_key_open(master, error) || !system_service_enter_with(home, master, error)))
        return false;
    if (!keyring_exists(home->directory))
        return fail(error, "%s has no key yet, so there is nothing to finish", home->directory);
    if (!keyring_open(&home->keyring, home->directory, master, error) ||
        !keyring_rewrap(&home->keyring, home->directory, master, error))
        return false;
    report("%s is under the newest key of %s", home->directory, master->path);
    return true;
}

static enum status rekey(struct invocation *invocation)
{
    struct home *home = &invocation->home;
    struct error *error = &invocation->error;
    CLEANUP(master_key_close)
    struct master_key master = master_key_at(home->master_key_file, home->passphrase);
    if (!check_options(error) || !(wants_finish                 ? finish
                                   : system_service_is_chosen() ? replace_for_service
                                                                : replace)(home, &master, error))
        return STATUS_FAILED;
    CLEANUP(json_decref_at) json_t *replies = NULL;
    return announce(invocation, (struct admin_record){.action = "secret_rekey"},
                    ROUTE_RELOAD_SECRETS, NULL, &replies);
}

const struct command secret_rekey_command = {
    .name = "rekey",
    .summary = "Change the master key, and the way that it is kept",
    .description =
        "With no option, the new key is kept as the old one was. A command or a credential\n"
        "gives a key that you have stored: 64 hexadecimal digits. Running instances carry on,\n"
        "and other homes that use the same key file still open.",
    .example = "eclusa secret rekey --passphrase\n"
               "eclusa secret rekey --command 'secret-tool lookup eclusa key-1'",
    .options =
        (struct option[]){
            {"plain", NULL, "keep it in the key file, unwrapped", take_flag, &wants_plain},
            {"passphrase", NULL, "wrap it by a passphrase, which is asked for", take_flag,
             &wants_passphrase},
            {"new-passphrase-file", "FILE", "wrap it by this file's first line", take_string,
             &new_passphrase.file},
            {"new-passphrase-fd", "N", "wrap it by a line from this descriptor", take_descriptor,
             &new_passphrase.descriptor},
            {"command", "COMMAND", "take it from what this prints; no shell runs it", take_string,
             &key_command},
            {"timeout", "TIME", "for that command (default 30s)", take_duration, &timeout},
            {"credential", "NAME", "take it from this systemd credential", take_string,
             &credential},
            {"new-key-file", "FILE", "write this, and leave the old key file as it is", take_string,
             &new_key_file},
            {"finish", NULL, "only move this home to its key file's newest key", take_flag,
             &wants_finish},
            {0},
        },
    .as_root = BEGINS_AS_ROOT,
    .run = rekey,
};
