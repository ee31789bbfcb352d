#include "cli/survey.h"

#include "common/file.h"

#include <dirent.h>

json_t *survey_instances(const struct home *home, struct error *error)
{
    return instances_ask(home, "GET", ROUTE_STATUS, NULL, error);
}

void survey_leave_out_silent(json_t *instances)
{
    for (size_t i = json_array_size(instances); i--;) {
        const json_t *instance = json_array_get(instances, i);
        if (!json_object_get(instance, "error"))
            continue;
        report("warning: instance %lld is left out: %s", json_count(instance, "pid"),
               json_text(instance, "message"));
        json_array_remove(instances, i);
    }
}

/* Only the name of its socket can say that it is a run. */
bool survey_is_silent_run(const struct home *home, const json_t *instance)
{
    if (!json_object_get(instance, "error"))
        return false;
    CLEANUP(string_free) char *path = home_file(home, INSTANCES_DIRECTORY);
    CLEANUP(closedir_at) DIR *directory = opendir(path);
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (slice_starts_with(slice_of(entry->d_name), SLICE(INSTANCE_RUN_PREFIX)) &&
            instance_pid(entry->d_name) == json_count(instance, "pid"))
            return true;
    return !directory;
}

void survey_print_json(const struct home *home, json_t *replies)
{
    CLEANUP(json_decref_at)
    json_t *all =
        json_pack("{so sO}", "home", json_printable(home->directory), "instances", replies);
    print_json(all);
}
