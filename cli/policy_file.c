#include "cli/policy_file.h"

#include "cell/trail.h"
#include "cli/announce.h"
#include "cli/diff_print.h"
#include "cli/survey.h"
#include "cli/system_service.h"
#include "common/file.h"
#include "policy/preset.h"
#include "policy/review/diff.h"
#include "policy/yaml.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The file itself need not exist. */
static char *real_path_of(const char *path, struct error *error)
{
    bool exists = file_exists(path);
    CLEANUP(string_free) char *parent = path_parent(path);
    CLEANUP(string_free) char *real = realpath(exists ? path : parent, NULL);
    if (!real) {
        error_set_errno(error, "cannot find %s", exists ? path : parent);
        return NULL;
    }
    return exists ? TAKE(real) : string_format("%s/%s", real, basename(path));
}

static bool is_in_home(const struct policy_file *file)
{
    CLEANUP(string_free) char *home = realpath(file->home->directory, NULL);
    return home && path_is_within(file->real_path, home);
}

static bool is_any_run_under_way(const struct home *home)
{
    CLEANUP(json_decref_at)
    json_t *instances = survey_instances(home, &(struct error){{0}});
    size_t i;
    const json_t *instance;
    json_array_foreach(instances, i, instance)
        if (json_object_get(instance, "run") || json_object_get(instance, "error"))
            return true;
    return false;
}

/* A run's command could hold the lock on a project's directory, to keep its rules as they are. */
static bool take_locks(struct policy_file *file, struct error *error)
{
    CLEANUP(string_free) char *projects = home_file(file->home, PROJECTS_DIRECTORY);
    CLEANUP(string_free) char *directory = path_parent(file->real_path);
    bool has_had_runs = !system_service_is_chosen() && file_exists(projects);
    if (has_had_runs && (file->home_lock = directory_lock(projects, error)) < 0)
        return false;
    file->in_reach = has_had_runs && !is_in_home(file) && is_any_run_under_way(file->home);
    return file->in_reach || (file->lock = directory_lock(directory, error)) >= 0;
}

bool policy_file_open(struct policy_file *file, const struct home *home, struct error *error)
{
    *file = (struct policy_file){
        .home = home, .lock = -1, .home_lock = -1, .edit.profile = profile_given};
    const char *named = home_named_policy(policy_given);
    if (named && preset_find(slice_of(named)))
        return fail(error, "%s is a preset, and those never change; edit a file that includes it",
                    named);
    if (profile_given && !identifier_check(slice_of(profile_given), "profile", error))
        return false;
    if (!named && !directory_make(home->directory, error))
        return false;

    CLEANUP(string_free) char *own = home_file(home, POLICY_FILE);
    file->edit.file = file->path = path_absolute(named ? named : own);
    file->revision.file = file->real_path = real_path_of(file->path, error);
    if (!file->real_path || !take_locks(file, error))
        return false;

    file->existed = file_exists(file->path);
    if (!file->existed) {
        policy_file_start_over(file, DEFAULT_PRESET);
        file->revision.before = (struct digest){ABSENT_FILE};
        return true;
    }
    if (!file_read(file->path, YAML_SIZE_MAX, &file->edit.text, error))
        return false;
    file->revision.before = digest_of(buffer_slice(&file->edit.text));
    return true;
}

void policy_file_close(struct policy_file *file)
{
    descriptor_close(&file->lock);
    descriptor_close(&file->home_lock);
    policy_release(file->policy);
    policy_release(file->former);
    buffer_free(&file->edit.text);
    string_free(&file->path);
    string_free(&file->real_path);
}

void policy_file_start_over(struct policy_file *file, const char *preset)
{
    file->revision.before = (struct digest){{0}};
    buffer_truncate(&file->edit.text, 0);
    buffer_printf(&file->edit.text,
                  "# What sandboxes may reach. After editing by hand, run `eclusa reload`.\n"
                  "version: 1\n"
                  "include:\n"
                  "  - %s\n",
                  preset);
}

/*
 * A run keeps its command from a policy by a mount on the file, which a new file would be without.
 * So it is rewritten where it is, and the home holds the new text meanwhile, in case of a crash.
 */
static bool rewrite(const struct policy_file *file, struct slice text, struct error *error)
{
    CLEANUP(string_free)
    char *spare =
        string_format("%s/policy-%.12s.yaml", file->home->directory, file->revision.after.text);
    if (!file_replace(spare, text, 0600, error))
        return false;
    CLEANUP(descriptor_close) int fd = open(file->real_path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || !file_write_all(fd, text) || ftruncate(fd, (off_t)text.length) != 0 ||
        fsync(fd) != 0)
        return fail_errno(error, "cannot write %s, whose new text is in %s", file->path, spare);
    unlink(spare);
    return true;
}

bool policy_file_save(struct policy_file *file, struct error *error)
{
    struct slice text = buffer_slice(&file->edit.text);
    file->policy = policy_load_text(file->path, text, error);
    if (!file->policy)
        return fail_within(error, "nothing was changed, as the result would not load");
    file->revision.after = digest_of(text);
    bool is_from_nothing =
        !file->existed && !file->revision.before.text[0] && home_named_policy(policy_given);
    if (!is_from_nothing)
        file->former =
            policy_load(file->existed ? file->path : DEFAULT_PRESET, &(struct error){{0}});

    struct stat old = {.st_mode = 0644};
    bool had_owner = stat(file->path, &old) == 0;
    if (had_owner && access(file->path, W_OK) != 0)
        return fail_errno(error, "cannot write %s", file->path);
    if (had_owner && file->in_reach)
        return rewrite(file, text, error);
    if (!file_replace(file->real_path, text, old.st_mode & 0777, error))
        return false;
    if (strcmp(file->revision.before.text, ABSENT_FILE) == 0)
        report("%s is new, and starts from " DEFAULT_PRESET, file->path);
    if (had_owner && chown(file->path, old.st_uid, old.st_gid) != 0)
        report("warning: %s now belongs to you", file->path);
    return true;
}

static bool none_affected(const json_t *replies)
{
    size_t i;
    const json_t *reply;
    json_array_foreach(replies, i, reply)
        if (!json_is_true(json_object_get(reply, "unaffected")))
            return false;
    return json_array_size(replies) > 0;
}

static enum status put_in_force(struct policy_file *file, struct invocation *invocation,
                                const char *action)
{
    if (!system_service_enter(&invocation->home, &invocation->error))
        return STATUS_FAILED;
    /* Someone who only edits a file in a checkout has no home, and should not be given one. */
    if (!file_exists(invocation->home.directory))
        return STATUS_YES;

    const struct revision *revision = &file->revision;
    CLEANUP(json_decref_at)
    json_t *body = json_pack("{sossss}", "file", json_printable(revision->file), "before",
                             revision->before.text, "after", revision->after.text);
    struct admin_record record = {.action = action, .policy = policy_digest(file->policy)};
    CLEANUP(json_decref_at) json_t *replies = NULL;
    enum status status = announce(invocation, record, ROUTE_POLICY_EDITED, body, &replies);

    /* Then the command was most likely meant for the running policy, and has missed it. */
    bool by_default = system_service_is_chosen() ? !policy_given : !home_named_policy(policy_given);
    bool by_accident = strcmp(revision->before.text, ABSENT_FILE) == 0;
    if ((by_default || by_accident) && none_affected(replies)) {
        error_set(&invocation->error, "no running instance took this; name its file with --policy");
        return STATUS_FAILED;
    }
    return status;
}

enum status policy_file_announce(struct policy_file *file, struct invocation *invocation,
                                 const char *action)
{
    enum status status = put_in_force(file, invocation, action);
    CLEANUP(json_decref_at)
    json_t *diff = file->former ? diff_briefly(file->former, file->policy) : NULL;
    if (diff)
        diff_print_brief(diff);
    return status;
}
