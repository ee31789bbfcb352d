#include "secrets/lookalike.h"

#include "secrets/service.h"

#define TOKEN_TAIL_MIN 16

static bool word_suggests_credential(struct slice word)
{
    static const char *const endings[] = {"token",     "secret",     "secrets",    "password",
                                          "passwd",    "passphrase", "apikey",     "accesskey",
                                          "secretkey", "privatekey", "credential", "credentials",
                                          "cookie",    "webhook"};
    static const char *const words[] = {"key",  "keys", "auth", "authorization", "bearer",
                                        "pass", "pat",  "jwt",  "dsn",           "otp"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (slice_ends_with_nocase(word, endings[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (slice_is_nocase(word, words[i]))
            return true;
    return false;
}

bool name_suggests_credential(struct slice name)
{
    /* MySQL's password, and the sessions of 1Password and Bitwarden. */
    if (slice_is(name, "MYSQL_PWD") || slice_starts_with(name, SLICE("OP_SESSION")) ||
        slice_is(name, "BW_SESSION"))
        return true;
    while (name.length) {
        struct slice word = {name.data, 0};
        while (word.length < name.length && ascii_is_alnum(name.data[word.length]))
            word.length++;
        name = slice_after(name, word.length + 1);
        while (word.length && ascii_is_digit(word.data[word.length - 1]))
            word.length--;
        if (word_suggests_credential(word))
            return true;
    }
    return false;
}

/* A path or a branch's name can start as a token does, but has no long run of mixed characters. */
static bool starts_with_token(struct slice text, const char *prefix)
{
    if (!slice_skip(&text, slice_of(prefix)))
        return false;
    size_t length = 0;
    bool mixed = false;
    for (; length < text.length && slice_is_made_of((struct slice){text.data + length, 1}, "-_");
         length++)
        mixed |= ascii_is_digit(text.data[length]) ||
                 ascii_lower(text.data[length]) != text.data[length];
    return length >= TOKEN_TAIL_MIN && mixed;
}

static bool starts_with_any_token(struct slice text)
{
    static const char *const prefixes[] = {
        "ghp_",  "gho_",  "ghs_",  "ghr_",    "github_pat_", "sk_live_", "rk_live_",
        "xoxb-", "xoxp-", "xapp-", "AKIA",    "ASIA",        "pypi-",    "hvs.",
        "ya29.", "gsk_",  "xai-",  "sntrys_", "sntryu_",     "eyJ",      "Bearer "};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (starts_with_token(text, prefixes[i]))
            return true;
    for (size_t i = 0; i < service_count; i++)
        if (services[i].token_prefix && starts_with_token(text, services[i].token_prefix))
            return true;
    return false;
}

static bool starts_with_user_and_password(struct slice text)
{
    struct slice authority =
                     slice_first(text, SMALLER(slice_find(text, '/'), slice_find(text, ' '))),
                 user, host;
    return slice_cut(authority, '@', &user, &host) &&
           (slice_has(user, ':') || user.length >= TOKEN_TAIL_MIN);
}

bool value_suggests_credential(struct slice value)
{
    for (size_t i = 0; i < value.length; i++) {
        struct slice rest = slice_after(value, i);
        bool at_word = !i || !slice_is_made_of((struct slice){value.data + i - 1, 1}, "-_");
        if ((at_word && starts_with_any_token(rest)) ||
            (slice_skip(&rest, SLICE("://")) && starts_with_user_and_password(rest)))
            return true;
    }
    return slice_contains(value, SLICE("PRIVATE KEY-----"));
}
