/* What a value must be, whether it was typed or fetched. */
#include "secrets/value.h"

#include "common/head.h"
#include "secrets/aws_keys.h"

static const char *value_fault(const struct secret *secret, struct slice value)
{
    if (!value.length)
        return "is empty";
    if (value.length > SECRET_VALUE_MAX)
        return "is over 16 KiB long";
    if (slice_has(value, '\n'))
        return "has more than one line";
    if (!http_is_field_value(value) || slice_has(value, '\t'))
        return "holds a control character";
    if (slice_starts_with(value, SLICE("\xef\xbb\xbf")))
        return "starts with a byte order mark; save it as plain UTF-8";
    if (slice_equal(value, secret->placeholder))
        return "is its own placeholder, not the real key";
    for (size_t i = 0; i < secret->binding_count; i++)
        if (secret->bindings[i].form.kind == FORM_HEADER && slice_trim(value).length < value.length)
            return "starts or ends with a space, which a header cannot carry";
    return NULL;
}

static bool respell_aws_keys(const struct secret *secret, struct slice typed, struct buffer *out,
                             struct error *error)
{
    CLEANUP(aws_keys_free) struct aws_keys keys;
    if (!aws_keys_read(typed, &keys, error))
        return false;
    aws_keys_write(&keys, out);
    return !slice_equal(buffer_slice(&keys.parts[AWS_KEY_ID]), secret->placeholder) ||
           fail(error, "it is its own placeholder, not the real key");
}

bool secret_value_read(const struct secret *secret, struct slice given, struct buffer *value,
                       struct error *error)
{
    if (!secret_signs(secret))
        buffer_add(value, given);
    else if (!respell_aws_keys(secret, given, value, error))
        return fail_within(error, "the value for %.*s", SLICE_ARGS(secret->name));
    const char *fault = value_fault(secret, buffer_slice(value));
    return !fault || fail(error, "the value for %.*s %s", SLICE_ARGS(secret->name), fault);
}
