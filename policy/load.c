/* Reads a policy's files: their sections, profiles and includes. */
#include "common/file.h"
#include "common/table.h"
#include "common/wire.h"
#include "policy/kept.h"
#include "policy/limits_node.h"
#include "policy/pause.h"
#include "policy/preset.h"
#include "policy/rule.h"
#include "policy/test.h"

#include <stdlib.h>

#define PROFILES_MAX 10000

/* A file as included for one profile. Including it again adds nothing. */
struct inclusion {
    struct table_entry entry;
    char *key;
    bool in_progress;
};

struct known_profile {
    struct table_entry entry;
    uint32_t number;
    char name[];
};

struct loader {
    struct draft draft;
    struct table inclusions, profiles;
    struct buffer texts; /* of every file so far, for the digest and the limit on size */
    unsigned depth, files;
    const struct file_source *source; /* NULL for the disk */
    struct buffer *parts;             /* of its kept form; NULL if that is not wanted */
    struct error *error;
};

/* Where rules are being read: in which file, and for which profile. */
struct scope {
    struct span file;
    uint32_t profile;
};

enum section {
    SECTION_ALLOW = VERDICT_ALLOW,
    SECTION_ASK = VERDICT_ASK,
    SECTION_DENY = VERDICT_DENY,
    SECTION_INCLUDE,
    SECTION_LIMITS,
    SECTION_PAUSE_ON,
    SECTIONS_IN_A_PROFILE,
    SECTION_PROFILES = SECTIONS_IN_A_PROFILE,
    SECTION_TESTS,
    SECTION_VERSION,
    SECTION_COUNT
};

static const struct key sections[SECTION_COUNT] = {
    [SECTION_ALLOW] = {"allow", NULL},       [SECTION_ASK] = {"ask", NULL},
    [SECTION_DENY] = {"deny", NULL},         [SECTION_INCLUDE] = {"include", NULL},
    [SECTION_PROFILES] = {"profiles", NULL}, [SECTION_VERSION] = {"version", NULL},
    [SECTION_LIMITS] = {"limits", NULL},     [SECTION_TESTS] = {"tests", NULL},
    [SECTION_PAUSE_ON] = {"pause_on", NULL},
};

static bool read_text(struct loader *loader, const char *name, struct slice text, uint32_t profile);
static bool read_kept(struct loader *loader, const char *path, const char *real_path,
                      struct slice text);

static void free_inclusion(struct table_entry *entry)
{
    struct inclusion *inclusion = CONTAINER_OF(entry, struct inclusion, entry);
    free(inclusion->key);
    free(inclusion);
}

static char *inclusion_key(uint32_t profile, const char *name, const char *real_path)
{
    return string_format("%u %s", profile, real_path ? real_path : name);
}

/* Takes the key over. */
static struct inclusion *begin_inclusion(struct loader *loader, char **key)
{
    struct inclusion *inclusion = allocate(sizeof *inclusion);
    inclusion->key = TAKE(*key);
    inclusion->in_progress = true;
    table_insert(&loader->inclusions, &inclusion->entry, slice_of(inclusion->key));
    return inclusion;
}

static void note_file(struct loader *loader, const char *named, const char *real,
                      struct digest digest)
{
    struct source_file file = {.digest = digest};
    file.named = draft_add_text(&loader->draft, slice_of(named));
    file.real = draft_add_text(&loader->draft, slice_of(real ? real : named));
    BUFFER_PUSH(&loader->draft.tables[TABLE_FILES], file);
    if (loader->parts && real && strcmp(named, real) != 0)
        kept_add_link(loader->parts, named, real);
}

/* Blames the line that asked for a file, if one did. */
static bool blame(const struct loader *loader, const struct node *request)
{
    return request && fail_here(request, loader->error);
}

static char *identify_file(const struct loader *loader, const char *path)
{
    return loader->source ? loader->source->identify(loader->source, path) : realpath(path, NULL);
}

static bool read_file(const struct loader *loader, const char *path, struct buffer *contents)
{
    return loader->source ? loader->source->read(loader->source, path, contents, loader->error)
                          : file_read(path, YAML_SIZE_MAX, contents, loader->error);
}

/* Reads the preset, or else the file at `path`. `request` is the item of `include`, if any. */
static bool read_source(struct loader *loader, const struct preset *preset, const char *path,
                        uint32_t profile, const struct node *request)
{
    const char *name = preset ? preset->name : path;
    CLEANUP(string_free) char *real_path = preset ? NULL : identify_file(loader, path);
    CLEANUP(string_free) char *key = inclusion_key(profile, name, real_path);
    struct table_entry *entry = table_find(&loader->inclusions, slice_of(key));
    if (entry && CONTAINER_OF(entry, struct inclusion, entry)->in_progress) {
        error_set(loader->error, "%s includes itself; remove this include to end the cycle", name);
        return blame(loader, request);
    }
    if (loader->depth >= POLICY_INCLUDE_DEPTH_MAX ||
        (!preset && ++loader->files > POLICY_FILES_MAX)) {
        error_set(loader->error, "too many includes: the limit is %d files in all, and %d deep",
                  POLICY_FILES_MAX, POLICY_INCLUDE_DEPTH_MAX);
        return blame(loader, request);
    }

    if (entry && !preset)
        note_file(loader, path, real_path, (struct digest){{0}});
    if (entry)
        return true;

    SCOPED_BUFFER(contents);
    if (!preset && !read_file(loader, path, &contents))
        return blame(loader, request);
    if (!request && !loader->source && kept_is(buffer_slice(&contents)))
        return read_kept(loader, path, real_path, buffer_slice(&contents));

    if (!preset)
        note_file(loader, path, real_path, digest_of(buffer_slice(&contents)));

    struct inclusion *inclusion = begin_inclusion(loader, &key);
    loader->depth++;
    bool read = read_text(loader, name, preset ? preset->text : buffer_slice(&contents), profile);
    loader->depth--;
    inclusion->in_progress = false;
    return read;
}

bool include_is_file(struct slice item)
{
    return slice_has(item, '.') || slice_has(item, '/');
}

static bool read_include(struct loader *loader, const struct node *node, struct scope scope)
{
    if (!node_expect_text(node, "a preset or a file", loader->error))
        return false;
    if (include_is_file(node->text)) {
        CLEANUP(string_free) char *path = path_beside(node->file, node->text.data);
        return read_source(loader, NULL, path, scope.profile, node);
    }

    const struct preset *preset = preset_find(node->text);
    if (!preset) {
        preset_explain_unknown(node->text, loader->error);
        return fail_here(node, loader->error);
    }
    if (!slice_has(node->text, '@')) {
        struct unpinned row = {draft_add_text(&loader->draft, node->text), scope.file, node->line,
                               node->column};
        BUFFER_PUSH(&loader->draft.tables[TABLE_UNPINNED], row);
    }
    return read_source(loader, preset, NULL, scope.profile, node);
}

static bool read_rule(struct loader *loader, enum verdict kind, const struct node *node,
                      struct scope scope)
{
    if (BUFFER_COUNT(&loader->draft.tables[TABLE_RULES], struct rule) == POLICY_RULES_MAX)
        return fail_at(node, loader->error, "too many rules: the limit is %d", POLICY_RULES_MAX);
    struct rule rule = {.kind = kind, .profile = scope.profile, .file = scope.file};
    return rule_read(&loader->draft, rule, node, loader->error);
}

static bool read_limits(struct loader *loader, const struct node *mapping, struct scope scope)
{
    SCOPED_BUFFER(written);
    if (!node_to_limits(mapping, &written, loader->error))
        return false;
    BUFFER_FOREACH(struct written_limit, each, &written) {
        struct profile_limit row = {scope.profile, each->limit, scope.file, each->line};
        BUFFER_PUSH(&loader->draft.tables[TABLE_LIMITS], row);
    }
    return true;
}

static bool read_sections(struct loader *loader, const struct node *const *values,
                          struct scope scope)
{
    for (size_t section = 0; section <= SECTION_INCLUDE; section++) {
        for (size_t i = 0; values[section] && i < node_length(values[section]); i++) {
            const struct node *item = node_item(values[section], i);
            if (!(section == SECTION_INCLUDE
                      ? read_include(loader, item, scope)
                      : read_rule(loader, (enum verdict)section, item, scope)))
                return false;
        }
    }
    return (!values[SECTION_LIMITS] || read_limits(loader, values[SECTION_LIMITS], scope)) &&
           pause_triggers_read(&loader->draft, values[SECTION_PAUSE_ON], scope.file, scope.profile,
                               loader->error);
}

static uint32_t add_profile(struct draft *draft, struct slice name)
{
    struct span added = draft_add_text(draft, name);
    BUFFER_PUSH(&draft->tables[TABLE_PROFILES], added);
    return (uint32_t)BUFFER_COUNT(&draft->tables[TABLE_PROFILES], struct span) - 1;
}

static void free_known_profile(struct table_entry *entry)
{
    free(CONTAINER_OF(entry, struct known_profile, entry));
}

/* Files that name the same profile add to it. */
static uint32_t profile_named(struct loader *loader, struct slice name)
{
    struct table_entry *entry = table_find(&loader->profiles, name);
    if (entry)
        return CONTAINER_OF(entry, struct known_profile, entry)->number;
    struct known_profile *known = allocate(sizeof *known + name.length);
    known->number = slice_is(name, DEFAULT_PROFILE_NAME) ? 0 : add_profile(&loader->draft, name);
    memcpy(known->name, name.data, name.length);
    table_insert(&loader->profiles, &known->entry, (struct slice){known->name, name.length});
    return known->number;
}

static bool read_profiles(struct loader *loader, const struct node *profiles, struct scope scope)
{
    struct error *error = loader->error;
    if (profiles->kind != NODE_MAPPING)
        return fail_at(profiles, error, "\"profiles\" holds names, each with its own rules");
    if (scope.profile != EVERY_PROFILE)
        return fail_at(profiles, error, "a profile includes this file, so it cannot have profiles");

    for (size_t i = 0; i < profiles->count; i++) {
        const struct node *name = node_key(profiles, i), *values[SECTIONS_IN_A_PROFILE];
        if (!identifier_check(name->text, "profile", error))
            return fail_here(name, error);
        scope.profile = profile_named(loader, name->text);
        if (scope.profile >= PROFILES_MAX)
            return fail_at(name, error, "too many profiles: the limit is %d", PROFILES_MAX);
        if (!node_unpack(node_value(profiles, i), sections, COUNT_OF(values), values, error) ||
            !read_sections(loader, values, scope))
            return false;
    }
    return true;
}

static bool read_text(struct loader *loader, const char *name, struct slice text, uint32_t profile)
{
    struct error *error = loader->error;
    if (buffer_length(&loader->texts) + text.length > YAML_SIZE_MAX)
        return fail(error, "%s makes the policy too large: the limit is %zu MiB in all", name,
                    YAML_SIZE_MAX / MIB);
    wire_put(&loader->texts, text);
    if (loader->parts)
        kept_add_text(loader->parts, name, text);

    CLEANUP(document_free) struct document document;
    const struct node *values[SECTION_COUNT];
    if (!document_parse(&document, name, text, error) ||
        !node_unpack(document.root, sections, SECTION_COUNT, values, error))
        return false;
    if (buffer_length(&loader->draft.tables[TABLE_TEXT]) > YAML_SIZE_MAX)
        return fail(error, "%s: too large with the aliases of earlier files expanded", name);

    const struct node *version = values[SECTION_VERSION], *profiles = values[SECTION_PROFILES];
    if (version && !slice_is(version->text, "1"))
        return fail_at(version, error, "this eclusa reads only \"version: 1\"");

    struct scope scope = {draft_add_text(&loader->draft, slice_of(name)), profile};
    return read_sections(loader, values, scope) &&
           tests_read(&loader->draft, values[SECTION_TESTS], scope.file, profile, error) &&
           (!profiles || profiles->kind == NODE_NULL || read_profiles(loader, profiles, scope));
}

/* Loads it as it was loaded then. It is sound if keeping it again would give the same bytes. */
static bool read_kept(struct loader *loader, const char *path, const char *real_path,
                      struct slice text)
{
    CLEANUP(kept_close) struct kept kept;
    SCOPED_BUFFER(parts);
    SCOPED_BUFFER(again);
    struct buffer *wanted = loader->parts;
    bool read = kept_open(&kept, text);
    loader->source = &kept.source;
    loader->parts = &parts;
    read = read &&
           read_source(loader, preset_find(slice_of(kept.root)), kept.root, EVERY_PROFILE, NULL);
    BUFFER_FOREACH(const struct slice, supplement, &kept.supplements)
        read = read && read_text(loader, SUPPLEMENT_NAME, *supplement, EVERY_PROFILE);
    loader->source = NULL;
    loader->parts = NULL;

    kept_format(&again, digest_of(buffer_slice(&loader->texts)), buffer_slice(&parts));
    if (!read || !slice_equal(buffer_slice(&again), text))
        return fail(loader->error, "%s is a kept policy that has been changed or damaged", path);

    /* It is the only file that the policy now depends on. */
    buffer_truncate(&loader->draft.tables[TABLE_FILES], 0);
    note_file(loader, path, real_path, digest_of(text));
    loader->parts = wanted;
    if (wanted)
        buffer_add(wanted, buffer_slice(&parts));
    return true;
}

static struct loader loader_new(struct error *error)
{
    struct loader loader = {.error = error};
    add_profile(&loader.draft, SLICE(DEFAULT_PROFILE_NAME));
    return loader;
}

static void loader_finish(struct loader *loader, struct buffer *image)
{
    draft_finish(&loader->draft, digest_of(buffer_slice(&loader->texts)), image);
}

static struct policy *loader_policy(struct loader *loader)
{
    SCOPED_BUFFER(image);
    loader_finish(loader, &image);
    return policy_adopt(&image);
}

static void loader_free(struct loader *loader)
{
    draft_free(&loader->draft);
    table_clear(&loader->inclusions, free_inclusion);
    table_clear(&loader->profiles, free_known_profile);
    buffer_free(&loader->texts);
}

bool policy_compile(const char *source, const char *supplement, struct buffer *image,
                    struct error *error)
{
    return policy_compile_and_keep(source, supplement, image, NULL, error);
}

bool policy_compile_and_keep(const char *source, const char *supplement, struct buffer *image,
                             struct buffer *kept, struct error *error)
{
    CLEANUP(loader_free) struct loader loader = loader_new(error);
    SCOPED_BUFFER(parts);
    loader.parts = kept ? &parts : NULL;
    if (!read_source(&loader, preset_find(slice_of(source)), source, EVERY_PROFILE, NULL) ||
        (supplement && !read_text(&loader, SUPPLEMENT_NAME, slice_of(supplement), EVERY_PROFILE)))
        return false;
    if (kept)
        kept_format(kept, digest_of(buffer_slice(&loader.texts)), buffer_slice(&parts));
    loader_finish(&loader, image);
    return true;
}

struct policy *policy_load_text(const char *name, struct slice text, struct error *error)
{
    CLEANUP(loader_free) struct loader loader = loader_new(error);
    /* What is on disk under this name is not to be read, so including it is a cycle. */
    CLEANUP(string_free) char *real_path = realpath(name, NULL);
    CLEANUP(string_free) char *key = inclusion_key(EVERY_PROFILE, name, real_path);
    begin_inclusion(&loader, &key);
    return read_text(&loader, name, text, EVERY_PROFILE) ? loader_policy(&loader) : NULL;
}

struct policy *policy_load_from(const struct file_source *source, const char *path,
                                struct error *error)
{
    CLEANUP(loader_free) struct loader loader = loader_new(error);
    loader.source = source;
    return read_source(&loader, NULL, path, EVERY_PROFILE, NULL) ? loader_policy(&loader) : NULL;
}

struct policy *policy_load(const char *source, struct error *error)
{
    SCOPED_BUFFER(image);
    return policy_compile(source, NULL, &image, error) ? policy_adopt(&image) : NULL;
}
