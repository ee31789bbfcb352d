#include "proxy/net/socks.h"
#include "tests/unit/unit.h"

#define GREETING "\5\2\0\2"
#define PASSWORD "\1\4task\6secret"
#define TO_NAME "\5\1\0\3\11API.test.\1\273"
#define TO_IPV4 "\5\1\0\1\300\0\2\7\0\26"
#define TO_IPV6 "\5\1\0\4\375\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\377\377"

static enum socks_result read_greeting(struct slice *input)
{
    return socks_read_greeting(input, &(enum socks_method){0});
}

static enum socks_result read_password(struct slice *input)
{
    return socks_read_password(input, &(struct slice){0}, &(struct slice){0});
}

static enum socks_result read_request(struct slice *input)
{
    return socks_read_request(input, &(bool){0}, &(struct authority){0});
}

struct message {
    const char *label;
    enum socks_result (*read)(struct slice *);
    struct slice bytes;
};

TEST(a_message_is_taken_only_when_whole_and_leaves_what_follows)
{
    const struct message rows[] = {
        {"greeting", read_greeting, SLICE(GREETING)}, {"password", read_password, SLICE(PASSWORD)},
        {"name", read_request, SLICE(TO_NAME)},       {"IPv4", read_request, SLICE(TO_IPV4)},
        {"IPv6", read_request, SLICE(TO_IPV6)},
    };
    for (EACH(row, rows)) {
        for (size_t length = 0; length < row->bytes.length; length++) {
            struct slice part = slice_first(row->bytes, length);
            expect(row->label, row->read(&part) == SOCKS_INCOMPLETE && part.length == length);
        }
        SCOPED_BUFFER(bytes);
        buffer_add(&bytes, row->bytes);
        buffer_add_string(&bytes, "more");
        struct slice input = buffer_slice(&bytes);
        expect(row->label, row->read(&input) == SOCKS_READ);
        expect_text(row->label, input, "more");
    }
}

TEST(a_password_is_the_method_of_choice)
{
    const struct {
        const char *label;
        struct slice greeting;
        enum socks_method method;
    } rows[] = {
        {"both", SLICE(GREETING), SOCKS_PASSWORD},
        {"no password", SLICE("\5\2\1\0"), SOCKS_NO_PASSWORD},
        {"GSSAPI", SLICE("\5\1\1\2"), SOCKS_NO_METHOD},
        {"nothing", SLICE("\5\0"), SOCKS_NO_METHOD},
    };
    for (EACH(row, rows)) {
        struct slice input = row->greeting;
        enum socks_method method;
        expect(row->label, socks_read_greeting(&input, &method) == SOCKS_READ);
        expect(row->label, method == row->method);
    }
}

TEST(the_user_comes_before_the_password)
{
    struct slice input = SLICE(PASSWORD), user, password;
    assert_int_equal(socks_read_password(&input, &user, &password), SOCKS_READ);
    expect_text("user", user, "task");
    expect_text("password", password, "secret");
}

TEST(a_request_gives_its_host_in_canonical_form)
{
    const struct {
        struct slice request;
        const char *to;
        bool literal;
    } rows[] = {
        {SLICE(TO_NAME), "api.test:443", false},
        {SLICE(TO_IPV4), "192.0.2.7:22", true},
        {SLICE(TO_IPV6), "[fd00::1]:65535", true},
        {SLICE("\5\1\0\3\011192.0.2.7\0\120"), "192.0.2.7:80", true},
        {SLICE("\5\1\0\4\0\0\0\0\0\0\0\0\0\0\377\377\300\0\2\7\0\120"), "192.0.2.7:80", true},
    };
    for (EACH(row, rows)) {
        struct slice input = row->request;
        struct authority to;
        bool connects = false;
        SCOPED_BUFFER(text);
        expect(row->to, socks_read_request(&input, &connects, &to) == SOCKS_READ && connects);
        authority_format(&text, &to, 0);
        expect_text(row->to, buffer_slice(&text), row->to);
        expect(row->to, to.host.literal == row->literal);
    }
}

TEST(other_commands_are_read_so_that_they_can_be_refused)
{
    const struct slice rows[] = {SLICE("\5\2\0\1\300\0\2\7\0\26"), SLICE("\5\3\0\1\0\0\0\0\0\0")};
    for (EACH(row, rows)) {
        struct slice input = *row;
        bool connects = true;
        assert_int_equal(socks_read_request(&input, &connects, &(struct authority){0}), SOCKS_READ);
        assert_false(connects);
    }
}

TEST(a_malformed_message_is_refused_and_left_in_place)
{
    const struct message rows[] = {
        {"SOCKS4", read_greeting, SLICE("\4")},
        {"a request for a password", read_password, SLICE(TO_IPV4)},
        {"a password for a request", read_request, SLICE(PASSWORD)},
        {"type of address", read_request, SLICE("\5\1\0\2\300\0\2\7\0\26")},
        {"port 0", read_request, SLICE("\5\1\0\1\300\0\2\7\0\0")},
        {"no name", read_request, SLICE("\5\1\0\3\0\0\120")},
        {"NUL", read_request, SLICE("\5\1\0\3\10x.test\0x\0\120")},
        {"line break", read_request, SLICE("\5\1\0\3\10x.test\r\n\0\120")},
        {"port in the name", read_request, SLICE("\5\1\0\3\11x.test:22\0\120")},
        {"loose number", read_request, SLICE("\5\1\0\3\005127.1\0\120")},
    };
    for (EACH(row, rows)) {
        struct slice input = row->bytes;
        expect(row->label, row->read(&input) == SOCKS_MALFORMED);
        expect(row->label, input.length == row->bytes.length);
    }
}

TEST(replies_are_as_the_standards_have_them_and_show_no_address)
{
    SCOPED_BUFFER(out);
    socks_write_method(&out, SOCKS_NO_METHOD);
    socks_write_verdict(&out, true);
    socks_write_verdict(&out, false);
    socks_write_reply(&out, SOCKS_NOT_ALLOWED);
    assert_true(slice_equal(buffer_slice(&out), SLICE("\5\377"
                                                      "\1\0"
                                                      "\1\1"
                                                      "\5\2\0\1\0\0\0\0\0\0")));
}

int run_socks_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_is_taken_only_when_whole_and_leaves_what_follows),
        cmocka_unit_test(a_password_is_the_method_of_choice),
        cmocka_unit_test(the_user_comes_before_the_password),
        cmocka_unit_test(a_request_gives_its_host_in_canonical_form),
        cmocka_unit_test(other_commands_are_read_so_that_they_can_be_refused),
        cmocka_unit_test(a_malformed_message_is_refused_and_left_in_place),
        cmocka_unit_test(replies_are_as_the_standards_have_them_and_show_no_address),
    };
    return cmocka_run_group_tests_name("socks", tests, NULL, NULL);
}
