#include "cli/declared.h"

#include "cli/registrar.h"
#include "common/file.h"
#include "common/home.h"
#include "policy/limits_node.h"
#include "policy/policy.h"

struct declaration {
    struct sandbox *sandbox;
    char *place; /* "FILE:LINE:COLUMN" */
};

/* What is to be recorded, and told to the home's other instances. */
struct change {
    const char *action;
    char name[IDENTIFIER_MAX + 1];
};

static struct buffer declarations;

enum field {
    FIELD_NAME,
    FIELD_PROFILE,
    FIELD_GROUP,
    FIELD_LISTEN,
    FIELD_SOURCES,
    FIELD_LIMITS,
    FIELD_COUNT
};

static const struct key fields[FIELD_COUNT] = {
    [FIELD_NAME] = {"name", NULL},           [FIELD_PROFILE] = {"profile", NULL},
    [FIELD_GROUP] = {"group", NULL},         [FIELD_LISTEN] = {"listen", "listener"},
    [FIELD_SOURCES] = {"sources", "source"}, [FIELD_LIMITS] = {"limits", NULL},
};

static const struct declaration *find(const char *name)
{
    BUFFER_FOREACH(struct declaration, each, &declarations)
        if (strcmp(each->sandbox->name, name) == 0)
            return each;
    return NULL;
}

/* Whether only one of the two can be opened. */
static bool listeners_clash(const char *first, const char *second)
{
    struct endpoint a, b;
    struct error unused;
    if (!first || !second)
        return false;
    return strcmp(first, second) == 0 ||
           (socket_parse_endpoint(slice_of(first), &a, &unused) &&
            socket_parse_endpoint(slice_of(second), &b, &unused) && a.port == b.port &&
            address_is_ipv4(a.address) == address_is_ipv4(b.address) &&
            (address_is_unspecified(a.address) || address_is_unspecified(b.address)));
}

/* Fails if the two could be taken for each other. */
static bool check_apart(const struct sandbox *fresh, const struct sandbox *other,
                        struct error *error)
{
    if (listeners_clash(fresh->listener, other->listener))
        return fail(error, "the listener %s belongs to the sandbox %s", fresh->listener,
                    other->name);
    for (size_t i = 0; i < fresh->source_count; i++)
        for (size_t k = 0; k < other->source_count; k++)
            if (range_within(fresh->sources[i], other->sources[k]) &&
                range_within(other->sources[k], fresh->sources[i]))
                return fail(error, "the source %s belongs to the sandbox %s",
                            range_text(fresh->sources[i]).text, other->name);
    return true;
}

/* Leaves `out` as it is if there is no node. */
static bool read_name(const struct node *node, const char *kind, char *out, struct error *error)
{
    if (!node)
        return true;
    if (!node_expect_text(node, "a name", error))
        return false;
    if (!identifier_check(node->text, kind, error))
        return fail_here(node, error);
    memcpy(out, node->text.data, node->text.length + 1);
    return true;
}

static bool read_listener(const struct node *node, struct sandbox *sandbox, struct error *error)
{
    if (!node_expect_text(node, "HOST:PORT or unix:PATH", error))
        return false;
    struct slice path = node->text;
    struct endpoint endpoint;
    CLEANUP(string_free) char *file = declared_file_name(node->file), *moved = NULL, *text = NULL;
    if (slice_skip(&path, SLICE(UNIX_PREFIX)) && path.length) {
        moved = path_beside(file, path.data);
        text = string_format(UNIX_PREFIX "%s", moved);
    } else if (!socket_parse_endpoint(node->text, &endpoint, error)) {
        return fail_here(node, error);
    } else if (!endpoint.port) {
        return fail_at(node, error, "give a port other than 0, so that it is the same each time");
    }
    return application_read_listener(text ? text : node->text.data, &sandbox->listener, error) ||
           fail_here(node, error);
}

static bool read_sources(const struct node *list, struct sandbox *sandbox, struct error *error)
{
    for (size_t i = 0; i < node_length(list); i++) {
        const struct node *item = node_item(list, i);
        if (i == SANDBOX_SOURCES_MAX)
            return fail_at(item, error, "a sandbox can have at most %d sources",
                           SANDBOX_SOURCES_MAX);
        if (!node_expect_text(item, "an address or a range", error))
            return false;
        struct sandbox alone = {.source_count = 1};
        if (!range_parse(item->text, alone.sources, error) || !check_apart(&alone, sandbox, error))
            return fail_here(item, error);
        sandbox->sources[sandbox->source_count++] = alone.sources[0];
    }
    return true;
}

static bool read_limits(const struct node *mapping, struct sandbox *sandbox, struct error *error)
{
    SCOPED_BUFFER(written);
    if (!node_to_limits(mapping, &written, error))
        return false;
    BUFFER_FOREACH(struct written_limit, each, &written) {
        if (each->limit.most == UNLIMITED)
            return fail_at(mapping, error,
                           "a sandbox's limits only add to its profile's; lift one in the policy");
        BUFFER_PUSH(&sandbox->limits, each->limit);
    }
    return true;
}

static bool read_one(const struct node *node, struct error *error)
{
    const struct node *values[FIELD_COUNT];
    CLEANUP(sandbox_free_at) struct sandbox *sandbox = sandbox_new("", DEFAULT_PROFILE_NAME);
    if (!node_unpack(node, fields, FIELD_COUNT, values, error))
        return false;
    if (!values[FIELD_NAME])
        return fail_at(node, error, "a sandbox needs a \"name\"");
    if (!read_name(values[FIELD_NAME], "sandbox", sandbox->name, error) ||
        !read_name(values[FIELD_PROFILE], "profile", sandbox->profile, error) ||
        !read_name(values[FIELD_GROUP], "group", sandbox->group, error) ||
        (values[FIELD_LISTEN] && !read_listener(values[FIELD_LISTEN], sandbox, error)) ||
        (values[FIELD_SOURCES] && !read_sources(values[FIELD_SOURCES], sandbox, error)) ||
        (values[FIELD_LIMITS] && !read_limits(values[FIELD_LIMITS], sandbox, error)))
        return false;

    if (sandbox_is_default(sandbox) || find(sandbox->name))
        return fail_at(values[FIELD_NAME], error, "there is already a sandbox \"%s\"",
                       sandbox->name);
    if (!sandbox->listener && !sandbox->source_count)
        return fail_at(node, error, "%s needs \"listen\" or \"sources\", to be recognised by",
                       sandbox->name);
    BUFFER_FOREACH(struct declaration, each, &declarations)
        if (!check_apart(sandbox, each->sandbox, error))
            return fail_here(node, error);

    sandbox->declared_in = declared_file_name(node->file);
    struct declaration declaration = {
        TAKE(sandbox), string_format("%s:%u:%u", node->file, node->line, node->column)};
    BUFFER_PUSH(&declarations, declaration);
    return true;
}

bool declared_read(const struct node *list, struct error *error)
{
    if (node_length(list) > DECLARED_MAX)
        return fail_at(list, error, "too many sandboxes: the limit is %d", DECLARED_MAX);
    for (size_t i = 0; i < node_length(list); i++)
        if (!read_one(node_item(list, i), error))
            return false;
    return true;
}

char *declared_file_name(const char *path)
{
    CLEANUP(string_free) char *parent = path_parent(path), *real = realpath(parent, NULL);
    const char *slash = strrchr(path, '/');
    return real ? string_format("%s/%s", strcmp(real, "/") ? real : "", slash ? slash + 1 : path)
                : path_absolute(path);
}

/* The server's own listener would win, and take the sandbox's clients for someone else. */
static bool check_listeners(const struct serve_settings *settings, struct error *error)
{
    const char *usual = DEFAULT_LISTENER;
    struct strings own =
        settings->listeners.count ? settings->listeners : (struct strings){&usual, 1};
    BUFFER_FOREACH(struct declaration, each, &declarations)
        for (size_t i = 0; i < own.count; i++)
            if (listeners_clash(each->sandbox->listener, own.items[i]))
                return fail(error, "%s: the server itself listens on %s; choose another port",
                            each->place, own.items[i]);
    return true;
}

static bool check_profiles(const struct home *home, const char *given, struct error *error)
{
    CLEANUP(string_free) char *source = home_policy_source(home, given);
    CLEANUP(policy_release_at) struct policy *policy = NULL;
    BUFFER_FOREACH(struct declaration, each, &declarations) {
        struct slice name = slice_of(each->sandbox->profile);
        uint32_t profile;
        if (slice_is(name, DEFAULT_PROFILE_NAME))
            continue;
        policy = policy ? policy : policy_load(source, error);
        if (!policy)
            return false;
        if (!policy_find_profile(policy, name, &profile))
            return fail(error, "%s: %s has no profile \"%s\"", each->place, source, name.data);
    }
    return true;
}

static void note(struct buffer *changes, const char *action, const char *name)
{
    struct change change = {.action = action};
    memcpy(change.name, name, strlen(name) + 1);
    BUFFER_PUSH(changes, change);
}

static bool check_stranger(const struct sandbox *stranger, struct error *error)
{
    const struct declaration *namesake = find(stranger->name);
    if (namesake)
        return fail(error, "%s: the sandbox %s exists already, and is not this file's",
                    namesake->place, stranger->name);
    BUFFER_FOREACH(struct declaration, each, &declarations)
        if (!check_apart(each->sandbox, stranger, error))
            return fail_within(error, "%s", each->place);
    return true;
}

/* Notes those that the file no longer has, and checks that no other is in the way of its own. */
static bool survey(const struct registry *registry, const char *file, struct buffer *changes,
                   struct error *error)
{
    SCOPED_BUFFER(names);
    if (!registry_list(registry, &names, error))
        return false;
    for (struct slice rest = buffer_slice(&names), name; slice_cut(rest, '\0', &name, &rest);) {
        CLEANUP(sandbox_free_at) struct sandbox *stored = NULL;
        /* One that cannot be read is not served, and the keeper says so. */
        if (!registry_read(registry, name.data, &stored, error) && find(name.data))
            return false;
        if (!stored || clock_wall() >= stored->expires)
            continue;
        bool is_ours = stored->declared_in && strcmp(stored->declared_in, file) == 0;
        if (is_ours && !find(stored->name))
            note(changes, "sandbox_rm", stored->name);
        if (!is_ours && !check_stranger(stored, error)) {
            struct error cause = *error;
            return fail(error, "%s; change this one, or run `eclusa sandbox rm %s`", cause.message,
                        stored->name);
        }
    }
    return true;
}

static bool store(const struct registry *registry, struct sandbox *sandbox, struct buffer *changes,
                  struct error *error)
{
    CLEANUP(sandbox_free_at) struct sandbox *old = NULL;
    if (!registry_read(registry, sandbox->name, &old, error))
        return false;
    if (!old || !old->declared_in) { /* any that is not declared has expired */
        bool removed;
        note(changes, "sandbox_create", sandbox->name);
        return registry_remove(registry, sandbox->name, &removed, error) &&
               registry_put(registry, sandbox, error);
    }
    if (sandbox_same_terms(old, sandbox))
        return true;
    memcpy(sandbox->password, old->password, sizeof sandbox->password);
    sandbox->created = old->created;
    sandbox->paused = old->paused;
    sandbox->spared_from = old->spared_from;
    secrets_assign(&sandbox->secrets, &old->secrets);
    note(changes, "sandbox_change", sandbox->name);
    return registry_put(registry, sandbox, error);
}

static bool store_all(struct invocation *invocation, const char *file, struct buffer *changes)
{
    struct error *error = &invocation->error;
    SCOPED_REGISTRY(registry, invocation);
    bool removed;
    if (!registry_lock(&registry, error) || !survey(&registry, file, changes, error))
        return false;
    BUFFER_FOREACH(struct change, each, changes)
        if (!registry_remove(&registry, each->name, &removed, error))
            return false;
    BUFFER_FOREACH(struct declaration, each, &declarations)
        if (!store(&registry, each->sandbox, changes, error))
            return false;
    return registry_sync(&registry, error);
}

/* Another instance that does not answer must not keep this one from starting. */
static void announce_all(struct invocation *invocation, const struct buffer *changes)
{
    BUFFER_FOREACH(struct change, each, changes) {
        CLEANUP(json_decref_at) json_t *replies = NULL;
        struct admin_record record = {.action = each->action, .sandbox = each->name};
        invocation->quiet = true;
        if (registrar_announce(invocation, record, &replies) != STATUS_YES)
            report("warning: the sandbox %s: %s", each->name, invocation->error.message);
    }
    invocation->quiet = false;
}

void declared_forget(void)
{
    BUFFER_FOREACH(struct declaration, each, &declarations) {
        sandbox_free(each->sandbox);
        free(each->place);
    }
    buffer_free(&declarations);
}

bool declared_enter(struct invocation *invocation, const struct serve_settings *settings)
{
    struct home *home = &invocation->home;
    struct error *error = &invocation->error;
    CLEANUP(string_free) char *directory = home_file(home, SANDBOXES_DIRECTORY);
    if (!buffer_length(&declarations) && !file_exists(directory))
        return true;

    SCOPED_BUFFER(changes);
    bool entered = check_listeners(settings, error) &&
                   check_profiles(home, settings->policy, error) && home_unlock(home, error) &&
                   store_all(invocation, settings->config, &changes);
    declared_forget();
    if (entered) {
        announce_all(invocation, &changes);
        error->message[0] = '\0';
    }
    return entered;
}
