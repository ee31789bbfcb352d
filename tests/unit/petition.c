#include "proxy/worker/petition.h"
#include "tests/unit/unit.h"

static struct petition usual(void)
{
    return (struct petition){
        .ticket = 7,
        .rule = SLICE("careful"),
        .sandbox = SLICE("task"),
        .method = SLICE("DELETE"),
        .scheme = SCHEME_HTTPS,
        .host = SLICE("api.test"),
        .port = 443,
        .path = SLICE("/a"),
        .query = SLICE("?b"),
    };
}

static bool passes(struct petition petition, struct buffer *message, struct petition *read)
{
    petition_write(&petition, message);
    return petition_read(buffer_slice(message), read);
}

TEST(a_petition_is_read_only_if_it_is_whole)
{
    SCOPED_BUFFER(message);
    struct petition read;
    assert_true(passes(usual(), &message, &read));
    expect_text("the query", read.query, "?b");

    for (size_t length = 0; length < buffer_length(&message); length++)
        assert_false(petition_read(slice_first(buffer_slice(&message), length), &read));
    buffer_add_char(&message, 0);
    assert_false(petition_read(buffer_slice(&message), &read));
}

TEST(a_petition_that_no_worker_would_send_is_refused)
{
    SCOPED_BUFFER(flood);
    add_repeated(&flood, "a", PETITION_TEXT_MAX);
    struct petition unsound[9], read;
    for (EACH(petition, unsound))
        *petition = usual();
    unsound[0].sandbox = SLICE("task\033[2J");
    unsound[1].host = SLICE("API.test");
    unsound[2].host = SLICE("api.test/other.test");
    unsound[3].port = 0;
    unsound[4].scheme = (enum scheme)(SCHEME_HTTPS + 1);
    unsound[5].method = SLICE("");
    unsound[6].query = buffer_slice(&flood);
    unsound[7].secrets = buffer_slice(&flood);
    unsound[8].body_size = SIZE_UNKNOWN - 1;

    for (EACH(petition, unsound)) {
        SCOPED_BUFFER(message);
        assert_false(passes(*petition, &message, &read));
    }
}

static bool is_same_as_usual(struct petition other)
{
    SCOPED_BUFFER(first);
    SCOPED_BUFFER(second);
    struct petition a = {0}, b = {0};
    assert_true(passes(usual(), &first, &a) && passes(other, &second, &b));
    return slice_equal(a.identity, b.identity);
}

TEST(an_identity_ignores_the_rules_name_and_keeps_its_fields_apart)
{
    struct petition renamed = usual(), shifted = usual();
    renamed.ticket++;
    renamed.rule = SLICE("egress.yaml:9");
    shifted.path = SLICE("/a?");
    shifted.query = SLICE("b");

    assert_true(is_same_as_usual(renamed));
    assert_false(is_same_as_usual(shifted));
}

int run_petition_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_petition_is_read_only_if_it_is_whole),
        cmocka_unit_test(a_petition_that_no_worker_would_send_is_refused),
        cmocka_unit_test(an_identity_ignores_the_rules_name_and_keeps_its_fields_apart),
    };
    return cmocka_run_group_tests_name("petition", tests, NULL, NULL);
}
