#include "secrets/lookalike.h"
#include "tests/unit/unit.h"

/* Kept apart from each prefix, so that no scanner finds a token in this file. */
#define TAIL "0123456789abcdefGHIJ"

TEST(a_word_in_a_name_suggests_a_credential)
{
    static const char *const rows[] = {
        "GH_TOKEN",    "AWS_SECRET_ACCESS_KEY", "PGPASSWORD",       "npm_config__authToken",
        "DB_PASS",     "OPENAI_API_KEY2",       "SENTRY_DSN",       "SLACK_WEBHOOK_URL",
        "MYSQL_PWD",   "OP_SESSION_acme",       "BW_SESSION",       "DOCKER_AUTH_CONFIG",
        "ACME_APIKEY", "INPUT_API-KEY",         "acme.token.value",
    };
    for (EACH(row, rows))
        expect(*row, name_suggests_credential(slice_of(*row)));
}

TEST(the_same_letters_inside_other_words_do_not)
{
    static const char *const rows[] = {
        "",
        "_",
        "PATH",
        "PWD",
        "OLDPWD",
        "GIT_AUTHOR_NAME",
        "KEYBOARD",
        "MONKEY",
        "BYPASS_CACHE",
        "XDG_SESSION_TYPE",
        "TOKENIZERS_PARALLELISM",
        "123",
    };
    for (EACH(row, rows))
        expect(*row, !name_suggests_credential(slice_of(*row)));
}

TEST(a_token_a_private_key_or_a_password_is_found_anywhere_in_a_value)
{
    static const char *const rows[] = {
        "ghp_" TAIL,
        "sk-ant-api03-" TAIL,
        "glpat-" TAIL,
        "AKIA" TAIL,
        "--verbose --key=sk-" TAIL " --quiet",
        "{\"id\":\"eyJ" TAIL "\"}",
        "Authorization: Bearer " TAIL,
        "postgres://me:pw@db.test/main",
        "redis://:pw@cache.test",
        "https://one.test/ https://" TAIL "@git.test/x",
        "-----BEGIN EC PRIVATE KEY-----\nabc",
    };
    for (EACH(row, rows))
        expect(*row, value_suggests_credential(slice_of(*row)));
}

TEST(paths_branches_and_plain_urls_are_not_taken_for_credentials)
{
    static const char *const rows[] = {
        "",
        "ghp_",
        "://",
        "sk-short1",
        "sk-learn-experiments-branch",
        ("/home/me/task-" TAIL),
        "/opt/npm_modules/bin:/usr/bin",
        TAIL,
        "ssh://git@git.test:22/x",
        "https://api.test:8443/users/a:b@c",
        "-----BEGIN PUBLIC KEY-----",
    };
    for (EACH(row, rows))
        expect(*row, !value_suggests_credential(slice_of(*row)));
}

int run_lookalike_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_word_in_a_name_suggests_a_credential),
        cmocka_unit_test(the_same_letters_inside_other_words_do_not),
        cmocka_unit_test(a_token_a_private_key_or_a_password_is_found_anywhere_in_a_value),
        cmocka_unit_test(paths_branches_and_plain_urls_are_not_taken_for_credentials),
    };
    return cmocka_run_group_tests_name("lookalike", tests, NULL, NULL);
}
