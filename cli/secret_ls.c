/* eclusa secret ls */
#include "cli/record.h"
#include "cli/shelf.h"
#include "common/file.h"
#include "common/head.h"
#include "common/log_files.h"

#include <fcntl.h>
#include <unistd.h>

/* Last uses are looked for in this much of the end of the audit log. */
#define LOG_TAIL (16 * MIB)

static const char *sandbox_name;
static bool wants_json;

static json_t *describe(const struct secret *secret)
{
    json_t *host_list = json_array(), *forms = json_object(), *variable_list = json_array();
    for (size_t i = 0; i < secret->binding_count; i++) {
        struct form form = secret->bindings[i].form;
        json_t *host = json_slice(secret->bindings[i].host);
        json_object_set_new(forms, json_string_value(host),
                            json_pack("{so}", form_kind_name(form), json_slice(form.text)));
        json_array_append_new(host_list, host);
    }
    for (struct slice rest = secret->variables, name; http_list_next(&rest, &name);)
        json_array_append_new(variable_list, json_slice(name));

    SCOPED_BUFFER(updated);
    clock_format(&updated, secret->updated);
    return json_pack("{so sI ss so so so so so*}", "name", json_slice(secret->name), "version",
                     (json_int_t)secret->version, "updated", buffer_string(&updated), "hosts",
                     host_list, "forms", forms, "env", variable_list, "placeholder",
                     json_slice(secret->placeholder), "service",
                     secret->service.length ? json_slice(secret->service) : NULL);
}

/* Of a command only the program is shown, and of a URL no query: either could hold a key. */
static json_t *describe_source(const struct source *source)
{
    char end = source->kind == SOURCE_COMMAND || source->kind == SOURCE_FILE ? '\0' : '?';
    return json_pack("{ss so so*}", "kind", source_kind_name(source->kind), "from",
                     json_slice(slice_first(source->where, slice_find(source->where, end))),
                     "refresh_seconds",
                     source->refresh ? json_real((double)source->refresh / SECOND) : NULL);
}

/* For each name, the sandboxes that have their own. One that cannot be read is passed over. */
static json_t *find_copies(const struct home *home)
{
    json_t *copies = allocated(json_object());
    if (sandbox_name || !keyring_exists(home->directory))
        return copies;
    CLEANUP(registry_close)
    struct registry registry = registry_open(home->directory, &home->keyring);
    SCOPED_BUFFER(names);
    struct error error;
    if (!registry_list(&registry, &names, &error))
        report("%s", error.message);
    for (struct slice rest = buffer_slice(&names), name; slice_cut(rest, '\0', &name, &rest);) {
        CLEANUP(sandbox_free_at) struct sandbox *sandbox = NULL;
        if (!registry_read(&registry, name.data, &sandbox, &error))
            report("%s", error.message);
        if (!sandbox || sandbox->expires <= clock_wall())
            continue;
        SECRETS_FOREACH(secret, &sandbox->secrets) {
            CLEANUP(string_free) char *key = slice_to_string(secret->name);
            json_append(copies, key, json_slice(name));
        }
    }
    return copies;
}

/* Returns how many secrets the record is the last use of. A sandbox's own copy counts apart. */
static size_t note_use(json_t *by_name, struct slice line)
{
    CLEANUP(json_decref_at) json_t *record = json_loadb(line.data, line.length, 0, NULL);
    const char *user = json_text(record, "sandbox");
    size_t count = 0;
    if (strcmp(json_text(record, "kind"), "admin") == 0 ||
        (sandbox_name && strcmp(user, sandbox_name) != 0))
        return 0;
    for (struct slice rest = slice_of(json_text(record, "secret")), name;
         http_list_next(&rest, &name);) {
        CLEANUP(string_free) char *key = slice_to_string(name);
        json_t *secret = json_object_get(by_name, key);
        if (secret && !json_object_get(secret, "last_used") &&
            !json_list_has(json_object_get(secret, "sandboxes"), user))
            count += json_object_set(secret, "last_used", json_object_get(record, "time")) == 0;
    }
    return count;
}

/* Searches backwards, and takes what it reads off `*allowance`. */
static void search_tail(const char *path, json_t *by_name, size_t *unseen, size_t *allowance)
{
    CLEANUP(descriptor_close) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    SCOPED_BUFFER(tail);
    if (size <= 0 || lseek(fd, LARGER(size - (off_t)*allowance, 0), SEEK_SET) < 0 ||
        !file_read_descriptor(fd, path, 2 * LOG_TAIL, &tail, &(struct error){{0}}))
        return;
    *allowance -= SMALLER(*allowance, buffer_length(&tail));
    for (struct slice rest = buffer_slice(&tail), line;
         *unseen && slice_next_back(&rest, '\n', &line);)
        if (slice_contains(line, SLICE("\"secret\":")))
            *unseen -= note_use(by_name, line);
}

static void find_last_uses(const struct home *home, json_t *by_name)
{
    CLEANUP(string_free) char *path = home_traffic_log(home);
    CLEANUP(log_files_free) struct buffer rotated = {0};
    size_t unseen = json_object_size(by_name), allowance = LOG_TAIL;
    search_tail(path, by_name, &unseen, &allowance);
    if (!log_files_list(path, &rotated, &(struct error){{0}}))
        return;
    for (size_t i = BUFFER_COUNT(&rotated, struct log_file); i-- && unseen && allowance;)
        search_tail(BUFFER_ITEMS(&rotated, struct log_file)[i].path, by_name, &unseen, &allowance);
}

static int compare_names(const void *left, const void *right)
{
    return slice_compare((*(const struct secret *const *)left)->name,
                         (*(const struct secret *const *)right)->name);
}

/* Each is taken out of `copies`. */
static json_t *describe_all(const struct home *home, const struct secrets *secrets, json_t *copies)
{
    SCOPED_BUFFER(sorted);
    SECRETS_FOREACH(secret, secrets)
        buffer_add_bytes(&sorted, &secret, sizeof(void *));
    size_t count = BUFFER_COUNT(&sorted, void *);
    if (count)
        qsort(sorted.data, count, sizeof(void *), compare_names);

    json_t *list = allocated(json_array());
    CLEANUP(json_decref_at) json_t *by_name = allocated(json_object());
    for (size_t i = 0; i < count; i++) {
        const struct secret *secret = BUFFER_ITEMS(&sorted, const struct secret *)[i];
        json_t *entry = allocated(describe(secret));
        const char *name = json_text(entry, "name");
        json_object_update_new(
            entry,
            json_pack("{sb so* so* sO*}", "available", secret_is_usable(secret, clock_wall()),
                      "expires", secret->expires ? json_time(secret->expires) : NULL, "source",
                      secret->source.kind ? describe_source(&secret->source) : NULL, "sandboxes",
                      json_object_get(copies, name)));
        json_object_del(copies, name);
        json_object_set(by_name, name, entry);
        json_array_append_new(list, entry);
    }
    find_last_uses(home, by_name);
    return list;
}

/* Appends how far a time is from now, in its largest unit, or nothing if there is no time. */
static void add_distance(struct buffer *out, const char *text, const char *past, const char *future)
{
    int64_t time = time_of_text(slice_of(text));
    if (!time)
        return;
    int64_t ahead = time - clock_wall(), span = ahead < 0 ? -ahead : ahead;
    int64_t unit = span >= 2 * DAY    ? DAY
                   : span >= 2 * HOUR ? HOUR
                   : span >= MINUTE   ? MINUTE
                                      : SECOND;
    buffer_printf(out, "%s%lld%c%s", ahead > 0 ? future : "", (long long)((span + unit / 2) / unit),
                  unit == DAY      ? 'd'
                  : unit == HOUR   ? 'h'
                  : unit == MINUTE ? 'm'
                                   : 's',
                  ahead > 0 ? "" : past);
}

enum column {
    NAME,
    SOURCE,
    VERSION_NUMBER,
    AGE,
    EXPIRES,
    USED,
    COPIES,
    ENV,
    HOSTS,
    COLUMNS
};

static void fill_row(struct buffer *row, const json_t *secret)
{
    const json_t *source = json_object_get(secret, "source");
    buffer_add_string(&row[NAME], json_text(secret, "name"));
    buffer_add_string(&row[SOURCE],
                      source ? json_text(source, "kind") : source_kind_name(SOURCE_NONE));
    buffer_printf(&row[VERSION_NUMBER], "%lld", json_count(secret, "version"));
    add_distance(&row[AGE], json_text(secret, "updated"), "", "-");
    if (json_is_true(json_object_get(secret, "available")))
        add_distance(&row[EXPIRES], json_text(secret, "expires"), " ago", "in ");
    else
        buffer_add_string(&row[EXPIRES], *json_text(secret, "expires") ? "expired" : "no value");
    add_distance(&row[USED], json_text(secret, "last_used"), " ago", "in ");
    add_joined(&row[COPIES], json_object_get(secret, "sandboxes"), ",");
    add_joined(&row[ENV], json_object_get(secret, "env"), ",");
    add_joined(&row[HOSTS], json_object_get(secret, "hosts"), ", ");
}

static void print_secrets(const json_t *secrets)
{
    CLEANUP(json_decref_at)
    json_t *rows = allocated(json_pack("[[sssssssss]]", "NAME", "SOURCE", "VERSION", "AGE",
                                       "EXPIRES", "LAST USE", "OWN COPIES", "ENV", "HOSTS"));
    size_t i;
    const json_t *secret;
    json_array_foreach(secrets, i, secret) {
        struct buffer cells[COLUMNS] = {0};
        json_t *row = allocated(json_array());
        fill_row(cells, secret);
        for (struct buffer *cell = cells; cell < cells + COLUMNS; cell++) {
            json_array_append_new(row, json_slice(buffer_slice(cell)));
            buffer_free(cell);
        }
        json_array_append_new(rows, row);
    }
    print_table(rows);
}

static enum status ls(struct invocation *invocation)
{
    const struct home *home = &invocation->home;
    CLEANUP(shelf_close) struct shelf shelf;
    if (!shelf_open(&shelf, invocation, sandbox_name, false))
        return STATUS_FAILED;
    CLEANUP(json_decref_at) json_t *copies = find_copies(home);
    CLEANUP(json_decref_at) json_t *secrets = describe_all(home, shelf.secrets, copies);
    if (wants_json)
        print_json(secrets);
    else if (json_array_size(secrets))
        print_secrets(secrets);
    else
        report("no secrets in %s%s%s%s; add one with `eclusa secret set`",
               sandbox_name ? "the sandbox " : "", sandbox_name ? sandbox_name : "",
               sandbox_name ? " of " : "", home->directory);

    const char *name;
    const json_t *owners;
    json_object_foreach(copies, name, owners) {
        SCOPED_BUFFER(list);
        add_joined(&list, owners, ", ");
        report("%s is not shared, but these sandboxes have their own: %s", name,
               buffer_string(&list));
    }
    return STATUS_YES;
}

const struct command secret_ls_command = {
    .name = "ls",
    .summary = "List the secrets, without their values",
    .example = "eclusa secret ls --json",
    .options =
        (struct option[]){{"sandbox", "NAME", "this sandbox's own, instead of the shared ones",
                           take_string, &sandbox_name},
                          JSON_OPTION(&wants_json),
                          {0}},
    .run = ls,
};
