#include "proxy/keeper/record_check.h"

#include "common/text.h"

static bool skip_number(struct slice *text)
{
    size_t digits = 0;
    uint64_t number;
    while (digits < text->length && ascii_is_digit(text->data[digits]))
        digits++;
    bool is_sound = slice_to_number(slice_first(*text, digits), INT64_MAX, &number) &&
                    (digits == 1 || text->data[0] != '0');
    *text = slice_after(*text, digits);
    return is_sound;
}

static bool skip_kind(struct slice *text)
{
    return slice_skip(text, SLICE("\"http\"")) || slice_skip(text, SLICE("\"tunnel\"")) ||
           slice_skip(text, SLICE("\"open\""));
}

/* Every record comes this way. Inline, a key is compared as a constant. */
static ALWAYS_INLINE bool skip_key(struct slice *text, struct slice key)
{
    if (text->length < key.length || memcmp(text->data, key.data, key.length) != 0)
        return false;
    *text = slice_after(*text, key.length);
    return true;
}

#define MUST_HAVE(key, skip_value) (skip_key(lines, SLICE(key)) && skip_value(lines))
#define MAY_HAVE(name, skip_value) (!skip_key(lines, SLICE(",\"" name "\":")) || skip_value(lines))
#define TEXT(name) MAY_HAVE(name, text_skip_json)
#define NUMBER(name) MAY_HAVE(name, skip_number)

/* The fields are in the order in which proxy/worker/record.c writes them. */
bool record_check(struct slice *lines)
{
    size_t before = lines->length;
    return MUST_HAVE("{\"time\":", text_skip_json) && MUST_HAVE(",\"id\":", text_skip_json) &&
           MUST_HAVE(",\"kind\":", skip_kind) && TEXT("sandbox") && TEXT("profile") &&
           TEXT("client") && TEXT("method") && TEXT("scheme") && TEXT("host") && NUMBER("port") &&
           TEXT("path") && TEXT("decision") && TEXT("reason") && TEXT("rule") && TEXT("approval") &&
           TEXT("approved_by") && TEXT("denied_by") && TEXT("secret") && NUMBER("secret_version") &&
           NUMBER("masked") && TEXT("address") && TEXT("country") && NUMBER("asn") &&
           TEXT("upstream_proxy") && NUMBER("status") && NUMBER("bytes_up") &&
           NUMBER("bytes_down") && NUMBER("duration_ms") && TEXT("policy") && NUMBER("count") &&
           skip_key(lines, SLICE("}\n")) && before - lines->length <= RECORD_SIZE_MAX;
}
