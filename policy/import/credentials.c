/* Turns a credential that a source injects into rules with a secret, and a command to store it. */
#include "policy/import/importer.h"

#include "common/grant.h"
#include "common/head.h"
#include "common/text.h"

/* Text in a form that has more is likelier a key than a scheme's or a user's name. */
#define SCHEME_LENGTH_MAX 16
#define USER_LENGTH_MAX 23
#define DIGITS_MAX 3

#define SUFFIX_ROOM 8 /* for "-2" */

static bool is_variable(struct slice name)
{
    return name.length && name.length <= IDENTIFIER_MAX && !ascii_is_digit(name.data[0]) &&
           slice_is_made_of(name, "_");
}

static bool is_name(struct slice text, size_t length_max, const char *punctuation)
{
    size_t digits = 0;
    for (size_t i = 0; i < text.length; i++)
        digits += ascii_is_digit(text.data[i]);
    return text.length <= length_max && digits <= DIGITS_MAX && slice_is_made_of(text, punctuation);
}

struct credential *import_credential(struct importer *importer, struct slice word,
                                     struct slice variable)
{
    SCOPED_BUFFER(name);
    if (!word.length || !slice_is_made_of(word, "-_.")) /* it may be "NAME=VALUE" */
        word = SLICE("secret");
    word = slice_first(slice_of(import_identifier(importer, word)), IDENTIFIER_MAX - SUFFIX_ROOM);
    for (size_t i = 0; i < word.length; i++)
        buffer_add_char(&name, word.data[i] == '_' ? '-' : ascii_lower(word.data[i]));
    import_claim(importer, "secret", PROXY_PASSWORD); /* no rule can grant it */
    for (unsigned number = 2;
         import_afford(importer, 100) && !import_claim(importer, "secret", buffer_string(&name));
         number++) {
        buffer_truncate(&name, word.length);
        buffer_printf(&name, "-%u", number);
    }

    struct credential *credential = import_allocate(importer, sizeof *credential);
    credential->name = import_keep(importer, buffer_slice(&name));
    if (is_variable(variable)) {
        credential->variable = import_keep(importer, variable);
        credential->service = importer->request->service_of_variable(variable);
    }
    return credential;
}

bool credential_set_header(struct importer *importer, struct credential *credential,
                           struct slice name, struct slice before, struct slice after)
{
    struct slice scheme = before;
    if (!slice_chop(&scheme, SLICE(" ")))
        slice_chop(&scheme, SLICE("="));
    if (!name.length || name.length > IDENTIFIER_MAX || !slice_is_made_of(name, "-_") ||
        field_kind_of(name) != FIELD_OTHER || after.length ||
        !is_name(scheme, SCHEME_LENGTH_MAX, "-") ||
        (scheme.length && scheme.length == before.length))
        return false;
    CLEANUP(string_free)
    char *header = string_format("%.*s: %.*s{}", SLICE_ARGS(name), SLICE_ARGS(before));
    credential->header = import_keep(importer, slice_of(header));
    return true;
}

bool credential_set_user(struct importer *importer, struct credential *credential,
                         struct slice user)
{
    if (!is_name(user, USER_LENGTH_MAX, "-_.@"))
        return false;
    credential->user = user.length ? import_keep(importer, user) : "";
    return true;
}

static void add_option(struct buffer *command, const char *option, const char *value)
{
    if (value) {
        buffer_printf(command, " --%s ", option);
        text_add_shell_word(command, slice_of(value));
    }
}

/* The secret is bound to the hosts of the clauses from `first` on. */
static void add_command(struct importer *importer, const struct credential *credential,
                        size_t first)
{
    SCOPED_BUFFER(command);
    CLEANUP(string_free) char *kind = string_format("host of %s", credential->name);
    buffer_printf(&command, "eclusa secret set %s", credential->name);
    if (!credential->header && !credential->user)
        add_option(&command, "service", credential->service);
    for (size_t i = first; i < CLAUSE_COUNT(&importer->clauses); i++) {
        const struct clause *clause = &CLAUSES(&importer->clauses)[i];
        struct address_text address = range_text(clause->range);
        const char *host = clause->host ? clause->host : address.text;
        if (import_claim(importer, kind, host))
            add_option(&command, "host", host);
    }
    add_option(&command, "header", credential->header);
    add_option(&command, "basic", credential->user);
    add_option(&command, "env", credential->variable);

    const char *kept = import_keep(importer, buffer_slice(&command));
    BUFFER_PUSH(&importer->result->commands, kept);
}

static void grant_within(struct importer *importer, struct clause granted, size_t allow_index)
{
    struct clause *allow = &CLAUSES(&importer->clauses)[allow_index];
    bool same_profile = words_equal(allow->profile, granted.profile);
    if (allow->verdict != VERDICT_ALLOW || allow->secret || allow->tunnel ||
        (allow->profile && !same_profile) || !clause_narrow(importer, &granted, allow))
        return;
    if (!granted.host && granted.range.bits < 128) /* the store binds a secret to no range */
        return;
    allow->superseded |= same_profile && clause_surely_covers(&granted, allow) &&
                         words_equal(granted.methods, allow->methods) &&
                         words_equal(granted.paths, allow->paths);
    import_add(importer, &importer->clauses, granted);
}

bool import_grant(struct importer *importer, const struct node *at,
                  const struct credential *credential, const struct buffer *scope)
{
    size_t count = CLAUSE_COUNT(&importer->clauses), unreached = 0;
    for (size_t s = 0; s < CLAUSE_COUNT(scope); s++) {
        struct clause wanted = CLAUSES(scope)[s];
        wanted.secret = credential;
        wanted.tunnel = false;
        size_t before = CLAUSE_COUNT(&importer->clauses);
        for (size_t i = 0; i < count && import_afford(importer, 1); i++)
            grant_within(importer, wanted, i);
        unreached += CLAUSE_COUNT(&importer->clauses) == before;
    }

    if (CLAUSE_COUNT(&importer->clauses) == count) {
        import_omit(importer, at, "the secret %s is dropped: HTTPS is allowed to none of its hosts",
                    credential->name);
        return false;
    }
    if (unreached)
        import_omit(importer, at, "the secret %s goes only to those of its hosts that are allowed",
                    credential->name);
    add_command(importer, credential, count);
    return true;
}

void import_omit_placeholder(struct importer *importer, const struct node *at,
                             const struct credential *credential)
{
    import_omit(importer, at,
                "the secret %s now goes with EVERY request to its hosts, not just those that hold "
                "its placeholder",
                credential->name);
}
