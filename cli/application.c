/* Checks what is asked of a new sandbox, before anything is written. */
#include "cli/registrar.h"
#include "common/file.h"
#include "policy/policy.h"

#include <stdio.h>
#include <sys/un.h>

#define TTL_MAX (36500 * DAY)

bool application_read_listener(const char *text, char **listener, struct error *error)
{
    struct slice path = slice_of(text);
    if (slice_skip(&path, SLICE(UNIX_PREFIX)) && path.length) {
        CLEANUP(string_free) char *absolute = path_absolute(path.data);
        *listener = string_format(UNIX_PREFIX "%s", absolute);
        return strlen(absolute) < sizeof((struct sockaddr_un){0}.sun_path) ||
               fail(error, "%s is too long for a socket's path", absolute);
    }
    struct endpoint endpoint;
    if (!socket_parse_endpoint(slice_of(text), &endpoint, error))
        return false;
    CLEANUP(descriptor_close) int trial = endpoint.port ? -1 : socket_listen(&endpoint);
    if (!endpoint.port)
        return fail_errno(error, "cannot listen on %s", text);
    *listener = string_format("%s", endpoint_text(endpoint).text);
    return true;
}

static bool read_signs(const struct application *application, struct sandbox *sandbox,
                       struct error *error)
{
    if (application->sources.count > SANDBOX_SOURCES_MAX)
        return fail(error, "a sandbox can have at most %d sources", SANDBOX_SOURCES_MAX);
    if (application->needs_both && !application->sources.count)
        return fail(
            error,
            "a sandbox can require both its source and its password only if it has a source");
    for (size_t i = 0; i < application->sources.count; i++)
        if (!range_parse(slice_of(application->sources.items[i]),
                         &sandbox->sources[sandbox->source_count++], error))
            return false;
    sandbox->needs_both = application->needs_both;
    return !application->listen ||
           application_read_listener(application->listen, &sandbox->listener, error);
}

struct sandbox *application_read(const struct application *application, struct error *error)
{
    const char *profile = application->profile ? application->profile : DEFAULT_PROFILE_NAME;
    if (!identifier_check(slice_of(application->name), "sandbox", error) ||
        !identifier_check(slice_of(profile), "profile", error) ||
        (application->group && !identifier_check(slice_of(application->group), "group", error)))
        return NULL;

    CLEANUP(sandbox_free_at) struct sandbox *sandbox = sandbox_new(application->name, profile);
    if (application->group)
        snprintf(sandbox->group, sizeof sandbox->group, "%s", application->group);
    if (application->ttl)
        sandbox->expires = sandbox->created + SMALLER(application->ttl, TTL_MAX);
    return read_signs(application, sandbox, error) ? TAKE(sandbox) : NULL;
}
