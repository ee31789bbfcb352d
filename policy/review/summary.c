/* Puts a change of what requests can do into one phrase, from the fields of its object. */
#include "common/clock.h"
#include "policy/review/change.h"
#include "policy/review/diff.h"

static void add_list(struct buffer *out, const char *before, const json_t *object, const char *key)
{
    const json_t *list = json_object_get(object, key);
    size_t count = json_array_size(list),
           shown = count <= SUMMARY_LIST_MAX || strcmp(key, "methods") == 0 ? count
                                                                            : SUMMARY_LIST_MAX - 1;
    for (size_t i = 0; i < shown; i++)
        buffer_printf(out, "%s%s", i ? ", " : before, json_string_value(json_array_get(list, i)));
    if (shown < count)
        buffer_printf(out, " and %zu more", count - shown);
}

static void add_methods(struct buffer *out, const json_t *object)
{
    const json_t *methods = json_object_get(object, "methods");
    size_t named = json_array_size(methods);
    if (!json_list_has(methods, "*")) {
        add_list(out, "", object, "methods");
    } else if (json_list_has(methods, "GET")) {
        buffer_add_string(out, "any method");
    } else {
        CLEANUP(json_decref_at) json_t *rest = json_pack("{s[]}", "methods");
        for (size_t i = 0; i < named; i++)
            if (strcmp(json_string_value(json_array_get(methods, i)), "*") != 0)
                json_array_append(json_object_get(rest, "methods"), json_array_get(methods, i));
        add_list(out, "", rest, "methods");
        buffer_add_string(out, named > 1 ? " and other methods" : "other methods");
    }
}

/* The requests that the change is about: "GET, HEAD to api.example on /v1/things in DE". */
static void add_scope(struct buffer *out, const struct change *change)
{
    const json_t *object = change->object, *paths = json_object_get(object, "paths");
    if (change->of_answers && !change->tunnel) {
        add_list(out, "what is allowed on ", object, "hosts");
        add_list(out, ", at ", object, "addresses");
        return;
    }
    if (change->tunnel)
        buffer_add_string(out, "a tunnel");
    else
        add_methods(out, object);
    add_list(out, change->dimension == DIMENSION_SCHEME ? " over plain HTTP to " : " to ", object,
             "hosts");
    if (!json_list_has(paths, "/**"))
        add_list(out, change->odd ? " on odd spellings of " : " on ", object, "paths");
    else if (change->dimension == DIMENSION_PATH)
        buffer_add_string(out, change->odd ? " on oddly spelt paths" : " on any path");
    add_list(out, " at ", object, "addresses");
    add_list(out, " in ", object, "countries");
    add_list(out, " in ", object, "networks");
    if (change->dimension >= DIMENSION_ADDRESS && change->dimension <= DIMENSION_ASN &&
        !json_object_get(object, "addresses") && !json_object_get(object, "countries") &&
        !json_object_get(object, "networks"))
        buffer_printf(out, " %s",
                      change->dimension == DIMENSION_ADDRESS   ? "at any public address"
                      : change->dimension == DIMENSION_COUNTRY ? "in any country"
                                                               : "in any network");
}

static void add_time(struct buffer *out, const char *before, int64_t time)
{
    if (time && time != NEVER) {
        buffer_add_string(out, before);
        clock_describe_end(out, time);
    }
}

void change_summarise(const struct change *change, struct buffer *out)
{
    const json_t *object = change->object;
    const char *secret = json_text(object, "secret");
    const json_t *wide = json_object_get(object, change->widens ? "after" : "before"),
                 *narrow = json_object_get(object, change->widens ? "before" : "after");
    bool only_secret = strcmp(json_text(narrow, "decision"), "allow") == 0 ||
                       strcmp(json_text(narrow, "decision"), json_text(wide, "decision")) == 0;
    if (!wide)
        buffer_add_string(out, change->dimension == DIMENSION_MASK
                                   ? "unmasked replies to "
                                   : "a client's own credential on ");
    else if (only_secret)
        buffer_printf(out, "the secret %s on ", secret);
    add_scope(out, change);
    if (wide && !only_secret && *secret)
        buffer_printf(out, ", with the secret %s", secret);
    if (strcmp(json_text(wide, "decision"), "ask") == 0)
        buffer_add_string(out, ", if approved");
    else if (strcmp(json_text(narrow, "decision"), "ask") == 0)
        buffer_add_string(out, ", without approval");
    if (wide && only_secret && !change->widens && !*json_text(narrow, "secret"))
        buffer_add_string(out, ", where a client's own credential now passes");
    add_time(out, ", from ", change->from);
    add_time(out, ", until ", change->until);
}
