/* eclusa run --explain */
#include "cli/policy.h"
#include "cli/run.h"

#include <stdio.h>

/* NULL for those that only make a path work. */
static const char *access_of(enum sight_kind kind)
{
    static const char *const names[] = {
        [SIGHT_SYSTEM] = "read-only",    [SIGHT_PRIVATE] = "private",
        [SIGHT_HOME] = "private",        [SIGHT_WRITABLE] = "writable",
        [SIGHT_READ_ONLY] = "read-only", [SIGHT_LOCKED] = "read-only",
        [SIGHT_HIDDEN] = "hidden",       [SIGHT_COPY] = "provided",
        [SIGHT_TEXT] = "provided",       [SIGHT_BANNED] = "banned",
    };
    return names[kind];
}

static json_t *describe_files(const struct view *view)
{
    json_t *files = json_array();
    SIGHTS_FOREACH(sight, &view->sights)
        if (access_of(sight->kind))
            json_array_append_new(
                files, json_pack("{so ss ss so*}", "path", json_printable(sight->path), "access",
                                 access_of(sight->kind), "reason", sight->why, "source",
                                 sight->kind == SIGHT_HOME ? json_printable(sight->source) : NULL));
    return files;
}

static json_t *describe_placeholders(const struct secrets *secrets)
{
    json_t *placeholders = json_object();
    SECRETS_FOREACH(secret, secrets) {
        for (struct slice rest = secret->variables, item; http_list_next(&rest, &item);) {
            CLEANUP(string_free) char *name = slice_to_string(item);
            if (!json_object_get(placeholders, name))
                json_object_set_new(placeholders, name, json_slice(secret->name));
        }
    }
    return placeholders;
}

static json_t *describe_limits(const struct policy *policy, uint32_t profile)
{
    json_t *all = json_array();
    struct limits limits;
    policy_limits(policy, profile, &limits);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        for (enum period period = 0; period < PERIOD_COUNT; period++) {
            SCOPED_BUFFER(text);
            if (limits.most[measure][period] == UNLIMITED)
                continue;
            limit_format(&text, (struct limit){measure, period, limits.most[measure][period]});
            json_array_append_new(all, json_slice(buffer_slice(&text)));
        }
    }
    return all;
}

static void print_explanation(json_t *all)
{
    size_t i;
    const char *name;
    const json_t *item;
    puts("Files (nothing else is there):");
    json_array_foreach(json_object_get(all, "files"), i, item)
        print_line("  %-9s  %s  (%s%s%s)", json_text(item, "access"), json_text(item, "path"),
                   json_text(item, "reason"), *json_text(item, "source") ? " in " : "",
                   json_text(item, "source"));

    puts("\nVariables (the others pass in):");
    json_object_foreach(json_object_get(all, "placeholders"), name, item)
        print_line("  %-11s  %s  (for the secret %s)", "placeholder", name,
                   json_string_value(item));
    json_object_foreach(json_object_get(all, "withheld"), name, item)
        print_line("  %-11s  %s  (%s)", "withheld", name, json_string_value(item));

    puts("\nNetwork (nothing else is reachable):");
    json_array_foreach(json_object_get(all, "rules"), i, item)
        print_rule(item);
    json_array_foreach(json_object_get(all, "limits"), i, item)
        print_line("limit %s", json_string_value(item));
}

void run_explain(const struct view *view, const struct inheritance *inheritance,
                 const struct policy *policy, uint32_t profile, const struct secrets *secrets,
                 bool as_json)
{
    CLEANUP(json_decref_at)
    json_t *all = allocated(
        json_pack("{so so sO so so}", "files", describe_files(view), "placeholders",
                  describe_placeholders(secrets), "withheld", inheritance->withheld, "rules",
                  describe_rules(policy, &profile), "limits", describe_limits(policy, profile)));
    if (as_json)
        print_json(all);
    else
        print_explanation(all);
}
