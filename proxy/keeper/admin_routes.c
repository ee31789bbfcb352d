/* What each route of the admin socket does. docs/operation.md describes them. */
#include "proxy/keeper/admin_call.h"
#include "proxy/keeper/instance.h"

#include <stdio.h>

static enum call_state get_status(struct call *call)
{
    return call_respond(call, 200, status_describe());
}

static enum call_state post_alert_test(struct call *call)
{
    alerts_test();
    return get_status(call);
}

static enum call_state post_reload(struct call *call)
{
    call->reload.actor = call->actor;
    call->reload.wants_diff = !call->reload.revision; /* an editing command makes its own */
    reload_start(&call->reload);
    return CALL_RELOADING;
}

static bool read_digest(const char *text, struct digest *digest)
{
    return snprintf(digest->text, sizeof digest->text, "%s", text) < (int)sizeof digest->text;
}

static enum call_state post_policy_edited(struct call *call)
{
    struct revision *revision = &call->revision;
    const char *before = "", *after;
    if (json_unpack(call->arguments, "{ss s?s ss}", "file", &revision->file, "before", &before,
                    "after", &after) != 0 ||
        !read_digest(before, &revision->before) || !read_digest(after, &revision->after))
        return call_refuse(call, 400, "bad_request", "the body needs \"file\" and \"after\"");
    call->reload.revision = revision;
    return post_reload(call);
}

static enum call_state post_reload_secrets(struct call *call)
{
    struct error error;
    if (!rules_reload_secrets(call->actor, &error))
        return call_refuse(call, 500, "store_unreadable", error.message);
    return call_sync_workers(call);
}

static enum call_state post_reload_registry(struct call *call)
{
    const char *name = json_string_value(json_object_get(call->arguments, "name"));
    const char *action = json_string_value(json_object_get(call->arguments, "action"));
    struct error error;
    if (action && auditor_is_elsewhere())
        auditor_add_admin(
            (struct admin_record){.action = action, .actor = call->actor, .sandbox = name});
    if (!residents_reload(name, &error))
        return call_refuse(call, 500, "sandbox_not_served", error.message);

    const struct sandbox *sandbox = name && !keeper.settings->run ? resident_sandbox(name) : NULL;
    uint32_t profile;
    if (sandbox)
        call->outcome = json_pack(
            "{s{sb so*}}", "sandbox", "has_profile",
            policy_find_profile(keeper.policy, slice_of(sandbox->profile), &profile), "trouble",
            resident_trouble(name) ? json_printable(resident_trouble(name)) : NULL);
    return call_sync_workers(call);
}

static enum call_state post_reload_ca(struct call *call)
{
    struct admin_record record = {.actor = call->actor};
    struct error error;
    if (auditor_is_elsewhere() &&
        json_unpack(call->arguments, "{ss ss}", "action", &record.action, "ca", &record.ca) == 0)
        auditor_add_admin(record);
    if (!signer_reload(call->actor, &error))
        return call_refuse(call, 500, "ca_unreadable", error.message);
    return call_sync_workers(call);
}

/* A run's sandbox has no file, so it is changed here. */
static enum call_state post_run(struct call *call)
{
    const char *name, *action;
    if (json_unpack(call->arguments, "{ss ss}", "name", &name, "action", &action) != 0)
        return call_refuse(call, 400, "bad_request", "the body needs \"name\" and \"action\"");

    bool resumes = strcmp(action, "resume") == 0, removes = strcmp(action, "rm") == 0;
    if (!resumes && !removes && strcmp(action, "pause") != 0)
        return call_refuse(call, 400, "bad_request", "the action is pause, resume or rm");
    if (!keeper.settings->run || !resident_sandbox(name)) {
        call->outcome = json_pack("{sb}", "unaffected", true);
        return call_sync_workers(call);
    }

    CLEANUP(string_free) char *recorded = string_format("sandbox_%s", action);
    resident_set_paused(name, !resumes);
    auditor_add_admin(
        (struct admin_record){.action = recorded, .actor = call->actor, .sandbox = name});
    call->ends_run = removes;
    return call_sync_workers(call);
}

static enum call_state get_page(struct call *call, bool (*describe)(struct slice, struct buffer *))
{
    struct slice after = target_query(call->request->url.target);
    SCOPED_BUFFER(page);
    slice_skip(&after, SLICE("?"));
    if (after.length && !slice_skip(&after, SLICE("after=")))
        return call_refuse(call, 400, "bad_request", "the only query here is after=");
    return describe(after, &page)
               ? call_respond_text(call, 200, buffer_slice(&page))
               : call_refuse(call, 404, "not_found", "after= names nothing; start without it");
}

static enum call_state get_feed(struct call *call)
{
    return get_page(call, feed_describe);
}

static enum call_state get_usage(struct call *call)
{
    return get_page(call, roster_describe);
}

static bool is_for_clerk(struct slice path)
{
    return slice_is(path, ROUTE_SANDBOXES) || slice_starts_with(path, SLICE(ROUTE_SANDBOXES "/")) ||
           slice_is(path, ROUTE_PAUSE_ALL) || slice_is(path, ROUTE_RESUME_ALL);
}

enum call_state admin_route(struct call *call)
{
    static const struct {
        const char *method, *path;
        enum call_state (*handle)(struct call *);
    } routes[] = {
        {"GET", ROUTE_STATUS, get_status},
        {"POST", ROUTE_RELOAD, post_reload},
        {"POST", ROUTE_POLICY_EDITED, post_policy_edited},
        {"POST", ROUTE_RELOAD_SECRETS, post_reload_secrets},
        {"POST", ROUTE_RELOAD_REGISTRY, post_reload_registry},
        {"POST", ROUTE_RELOAD_CA, post_reload_ca},
        {"POST", ROUTE_ALERT_TEST, post_alert_test},
        {"POST", ROUTE_RUN, post_run},
        {"GET", ROUTE_FEED, get_feed},
        {"GET", ROUTE_USAGE, get_usage},
    };
    const struct head *request = call->request;
    struct slice path = target_path(request->url.target);
    if (slice_starts_with(path, SLICE(ROUTE_APPROVALS)))
        return approvals_route(call, path);
    if (is_for_clerk(path)) {
        call->errand.task = &call->task;
        errand_start(&call->errand, call->actor, request->method, path, buffer_slice(&call->body));
        return CALL_DELEGATED;
    }

    call->arguments = json_loads(buffer_string(&call->body), JSON_REJECT_DUPLICATES, NULL);
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (slice_is(path, routes[i].path))
            return slice_is(request->method, routes[i].method) ? routes[i].handle(call)
                                                               : call_refuse_route(call, true);
    return call_refuse_route(call, false);
}
