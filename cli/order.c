#include "cli/order.h"

#include "cli/secret_request.h"
#include "secrets/store.h"

static void strings_free(struct strings *strings)
{
    free((void *)strings->items);
}

/* A single string stands for a list of one. */
static bool read_strings(const json_t *value, const char *key, struct strings *strings,
                         struct error *error)
{
    size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    for (size_t i = 0; i < count; i++) {
        const char *text =
            json_string_value(json_is_array(value) ? json_array_get(value, i) : value);
        if (!text || !take_strings(text, strings, error))
            return fail(error, "\"%s\" is a string, or an array of them", key);
    }
    return true;
}

static bool read_ttl(const json_t *value, int64_t *ttl, struct error *error)
{
    CLEANUP(string_free)
    char *seconds = json_is_number(value) ? string_format("%.3f", json_number_value(value)) : NULL;
    const char *text = seconds ? seconds : json_string_value(value);
    if (value && !text)
        return fail(error, "\"ttl\" is a time such as \"30m\", or a number of seconds");
    return !value || duration_parse(slice_of(text), ttl, error) || fail_within(error, "\"ttl\"");
}

/* A null is as good as a key that is left out. */
static void drop_nulls(json_t *object)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(object, next, key, value)
        if (json_is_null(value))
            json_object_del(object, key);
}

static bool read_secret(struct sandbox *sandbox, const struct home *home, const char *name,
                        json_t *value, struct error *error)
{
    const char *text = json_string_value(value), *service = NULL, *header = NULL, *basic = NULL,
               *query = NULL;
    json_t *host_list = NULL, *variable_list = NULL;
    json_error_t fault;
    if (!identifier_check(slice_of(name), "secret", error))
        return false;
    drop_nulls(value);
    if (!text && json_unpack_ex(value, &fault, JSON_STRICT, "{ss s?s s?s s?s s?s s?o s?o}", "value",
                                &text, "service", &service, "header", &header, "basic", &basic,
                                "query", &query, "hosts", &host_list, "env", &variable_list) != 0)
        return fail(error,
                    "the secret %s is its value, or an object with \"value\" and any of \"hosts\", "
                    "\"header\", \"basic\", \"query\", \"env\" and \"service\"",
                    name);

    CLEANUP(strings_free) struct strings hosts = {0}, variables = {0};
    struct secret_change change;
    return read_strings(host_list, "hosts", &hosts, error) &&
           read_strings(variable_list, "env", &variables, error) &&
           secret_request_read(
               &(struct secret_request){name, service, header, basic, query, hosts, variables},
               &change, error) &&
           secrets_apply(&sandbox->secrets, &home->keyring, &change, slice_of(text), error);
}

static enum outcome read_secrets(struct sandbox *sandbox, const struct home *home, json_t *secrets,
                                 struct error *error)
{
    CLEANUP(secrets_clear) struct secrets shared = {0};
    if (secrets && !store_read(home->directory, &home->keyring, &shared, error))
        return OUTCOME_FAILED;

    bool valid = !secrets || json_is_object(secrets) ||
                 fail(error, "\"secrets\" is an object, with a key for each name");
    const char *name;
    json_t *value;
    sandbox->secrets.beneath = &shared;
    json_object_foreach(secrets, name, value)
        valid = valid && read_secret(sandbox, home, name, value, error);
    sandbox->secrets.beneath = NULL;
    return valid ? OUTCOME_DONE : OUTCOME_INVALID;
}

/* jansson would not say which key has the wrong type. */
static bool check_types(const json_t *order, struct error *error)
{
    static const char *const texts[] = {"name",       "profile", "group",       "listen",
                                        "proxy_host", "ca_path", "java_ca_path"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (json_object_get(order, texts[i]) && !json_is_string(json_object_get(order, texts[i])))
            return fail(error, "\"%s\" is a string", texts[i]);
    const json_t *both = json_object_get(order, "require_both");
    return !both || json_is_boolean(both) || fail(error, "\"require_both\" is true or false");
}

enum outcome order_read(struct order *order, const struct home *home, struct slice body,
                        struct error *error)
{
    json_error_t fault;
    *order =
        (struct order){.json = json_loadb(body.data, body.length, JSON_REJECT_DUPLICATES, &fault)};
    if (!order->json) {
        error_set(error, "the body is not JSON, or repeats a key, at byte %d", fault.position);
        return OUTCOME_INVALID;
    }

    struct application application = {0};
    CLEANUP(strings_free) struct strings sources = {0};
    struct viewpoint *view = &order->viewpoint;
    json_t *ttl = NULL, *source_list = NULL, *source = NULL, *secrets = NULL;
    int needs_both = false;
    drop_nulls(order->json);
    if (!check_types(order->json, error))
        return OUTCOME_INVALID;
    // clang-format off
    if (json_unpack_ex(order->json, &fault, JSON_STRICT,
                       "{ss s?s s?s s?s s?o s?o s?o s?b s?o s?s s?s s?s}",
                       "name", &application.name,
                       "profile", &application.profile,
                       "group", &application.group,
                       "listen", &application.listen,
                       "ttl", &ttl,
                       "sources", &source_list,
                       "source", &source,
                       "require_both", &needs_both,
                       "secrets", &secrets,
                       "proxy_host", &view->proxy_host,
                       "ca_path", &view->ca_path,
                       "java_ca_path", &view->java_ca_path) != 0) {
        // clang-format on
        error_set(error, "the body does not describe a sandbox: %s", fault.text);
        return OUTCOME_INVALID;
    }
    if (!read_ttl(ttl, &application.ttl, error) ||
        !read_strings(source_list, "sources", &sources, error) ||
        !read_strings(source, "source", &sources, error) || !viewpoint_check(view, error))
        return OUTCOME_INVALID;

    application.sources = sources;
    application.needs_both = needs_both;
    order->sandbox = application_read(&application, error);
    return order->sandbox ? read_secrets(order->sandbox, home, secrets, error) : OUTCOME_INVALID;
}

void order_free(struct order *order)
{
    sandbox_free(order->sandbox);
    json_decref(order->json);
}
