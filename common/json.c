#include "common/json.h"

#include "common/clock.h"
#include "common/text.h"

#include <stdlib.h>

json_t *json_slice(struct slice text)
{
    SCOPED_BUFFER(printable);
    text_add_printable(&printable, text);
    return allocated(json_string(buffer_string(&printable)));
}

json_t *json_time(int64_t time)
{
    SCOPED_BUFFER(text);
    clock_format(&text, time);
    return json_slice(buffer_slice(&text));
}

json_t *json_text_or_null(struct slice text)
{
    return text.length ? json_slice(text) : json_null();
}

void json_set_text(json_t *object, const char *key, struct slice text)
{
    json_object_set_new(object, key, json_text_or_null(text));
}

void json_append(json_t *object, const char *key, json_t *item)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    json_array_append_new(json_object_get(object, key), item);
}

const char *json_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long json_count(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_list_has(const json_t *list, const char *text)
{
    size_t i;
    const json_t *item;
    json_array_foreach(list, i, item)
        if (json_is_string(item) && strcmp(json_string_value(item), text) == 0)
            return true;
    return false;
}

void json_wipe_when_freed(void)
{
    json_set_alloc_funcs(malloc, wipe_and_free);
}
