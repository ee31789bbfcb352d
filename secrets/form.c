#include "secrets/form.h"

#include "common/head.h"
#include "common/text.h"

struct header_template {
    struct slice name, before, after;
};

static bool split_template(struct slice text, struct header_template *parts)
{
    struct slice value;
    bool named = slice_cut(text, ':', &parts->name, &value);
    parts->name = slice_trim(parts->name);
    value = slice_trim(value);

    size_t at = slice_search(value, SLICE("{}"));
    parts->before = slice_first(value, at);
    parts->after = slice_after(value, at + 2);
    return named && at < value.length;
}

/* No message quotes the form, in case the key was pasted into it. */
bool form_check(struct form form, struct error *error)
{
    if (form.text.length > FORM_LENGTH_MAX || !http_is_field_value(form.text))
        return fail(error, "a header or a user is one line, of at most %zu bytes", FORM_LENGTH_MAX);
    if (form.kind == FORM_AWS)
        return true;
    if (form.kind == FORM_QUERY)
        return (form.text.length && slice_is_made_of(form.text, "-._~$")) ||
               fail(error, "--query takes the name of a parameter alone, such as api_key");
    if (form.kind == FORM_BASIC)
        return !slice_has(form.text, ':') ||
               fail(error,
                    "--basic takes the user alone, with no \":\"; the secret is the password");

    struct header_template parts;
    if (form.kind != FORM_HEADER || !split_template(form.text, &parts) ||
        !http_is_token(parts.name) || slice_contains(parts.after, SLICE("{}")))
        return fail(error, "--header takes a name and a value with one {} where the secret goes, "
                           "such as 'X-Api-Key: {}'");
    if (field_kind_of(parts.name) != FIELD_OTHER)
        return fail(error, "the header %.*s steers the request, so it cannot carry a secret",
                    SLICE_ARGS(parts.name));
    return true;
}

const char *form_kind_name(struct form form)
{
    static const char *const names[] = {[FORM_HEADER] = "header",
                                        [FORM_BASIC] = "basic",
                                        [FORM_QUERY] = "query",
                                        [FORM_AWS] = "aws"};
    return names[form.kind];
}

struct slice form_header_name(struct form form)
{
    if (form.kind != FORM_HEADER)
        return SLICE("Authorization");
    return slice_trim(slice_first(form.text, slice_find(form.text, ':')));
}

void form_render_basic(struct slice user, struct slice password, struct buffer *out)
{
    SECRET_BUFFER(pair);
    buffer_add(&pair, user);
    buffer_add_char(&pair, ':');
    buffer_add(&pair, password);
    buffer_add_string(out, "Basic ");
    text_add_base64(out, buffer_slice(&pair));
}

void form_render(struct form form, struct slice credential, struct buffer *out)
{
    struct header_template parts;
    if (form.kind == FORM_BASIC) {
        form_render_basic(form.text, credential, out);
    } else if (form.kind == FORM_QUERY) {
        buffer_printf(out, "%.*s=", SLICE_ARGS(form.text));
        text_encode_percent(out, credential);
    } else if (split_template(form.text, &parts)) {
        buffer_add(out, parts.before);
        buffer_add(out, credential);
        buffer_add(out, parts.after);
    }
}
