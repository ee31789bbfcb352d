/* Small things that jansson lacks. Text that goes in through these is safe to print. */
#pragma once

#include "common/slice.h"

#include <jansson.h>

DEFINE_CLEANUP(json_t, json_decref)

/* A JSON string of any text. What is not printable UTF-8 is spelt out. */
json_t *json_slice(struct slice text);

static inline json_t *json_printable(const char *text)
{
    return json_slice(slice_of(text));
}

json_t *json_time(int64_t time);

/* Empty text becomes null. */
json_t *json_text_or_null(struct slice text);
void json_set_text(json_t *object, const char *key, struct slice text);

/* Takes the item over, and makes the array if the object has none. */
void json_append(json_t *object, const char *key, json_t *item);

/* A member of an object. It is empty, or 0, if it is absent. */
const char *json_text(const json_t *object, const char *key);
long long json_count(const json_t *object, const char *key);

bool json_list_has(const json_t *list, const char *text);

/* For a process that is about to put secrets through jansson. It holds from then on. */
void json_wipe_when_freed(void);
