#include "proxy/net/dns_message.h"
#include "tests/unit/unit.h"

#define HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\0" /* one question, and recursion is desired */
#define NAME "\3ApI\4test\0"
#define FOR_IPV4 "\0\1\0\1"
#define QUERY HEADER NAME FOR_IPV4
#define EDNS "\0\0\x29\x04\xd0\0\0\0\0\0\0"

static struct dns_question a_question(struct slice query)
{
    struct dns_question question;
    assert_true(dns_read_query(query, &question));
    return question;
}

TEST(an_answer_repeats_the_question_as_it_came_and_nothing_after_it)
{
    struct dns_question question =
        a_question(SLICE("\x12\x34\1\x20\0\1\0\0\0\0\0\1" NAME FOR_IPV4 EDNS));
    struct address address = an_address("198.18.1.2");
    SCOPED_BUFFER(out);
    assert_true(question.code == DNS_NO_ERROR && question.wants_ipv4);
    assert_string_equal(question.name.name, "api.test");

    dns_write_answer(&out, &question, DNS_NO_ERROR, &address, 300);

    assert_true(
        slice_equal(buffer_slice(&out), SLICE("\x12\x34\x85\x80\0\1\0\1\0\0\0\0" NAME FOR_IPV4
                                              "\xc0\x0c" FOR_IPV4 "\0\0\1\x2c\0\4\xc6\x12\1\2")));
}

TEST(an_answer_with_no_address_has_only_its_code)
{
    struct dns_question sound = a_question(SLICE(QUERY)), cut = a_question(SLICE(HEADER "\3Ap"));
    SCOPED_BUFFER(refused);
    SCOPED_BUFFER(unreadable);

    dns_write_answer(&refused, &sound, DNS_REFUSED, NULL, 0);
    dns_write_answer(&unreadable, &cut, cut.code, NULL, 0);

    assert_true(slice_equal(buffer_slice(&refused),
                            SLICE("\x12\x34\x85\x85\0\1\0\0\0\0\0\0" NAME FOR_IPV4)));
    assert_true(slice_equal(buffer_slice(&unreadable), SLICE("\x12\x34\x85\x81\0\0\0\0\0\0\0\0")));
}

TEST(only_an_internet_address_query_wants_ipv4)
{
    const struct slice rows[] = {SLICE(HEADER NAME "\0\x1c\0\1"), SLICE(HEADER NAME "\0\x10\0\1"),
                                 SLICE(HEADER NAME "\1\1\0\1"), SLICE(HEADER NAME "\0\1\0\3")};
    for (EACH(row, rows)) {
        struct dns_question question = a_question(*row);
        assert_true(question.code == DNS_NO_ERROR && !question.wants_ipv4);
    }
}

TEST(a_query_that_cannot_be_served_gets_the_fitting_code)
{
    const struct {
        const char *label;
        struct slice query;
        enum dns_code code;
    } rows[] = {
        {"update", SLICE("\0\0\x28\0\0\1\0\0\0\0\0\0" NAME FOR_IPV4), DNS_NOT_IMPLEMENTED},
        {"no question", SLICE("\0\0\0\0\0\0\0\0\0\0\0\0" NAME FOR_IPV4), DNS_FORMAT_ERROR},
        {"two", SLICE("\0\0\0\0\0\2\0\0\0\0\0\0" NAME FOR_IPV4 NAME FOR_IPV4), DNS_FORMAT_ERROR},
        {"pointer to itself", SLICE(HEADER "\xc0\x0c" FOR_IPV4), DNS_FORMAT_ERROR},
        {"root", SLICE(HEADER "\0" FOR_IPV4), DNS_NO_SUCH_NAME},
        {"dot in a label", SLICE(HEADER "\6x.test\0" FOR_IPV4), DNS_NO_SUCH_NAME},
        {"NUL in a label", SLICE(HEADER "\3x\0y\4test\0" FOR_IPV4), DNS_NO_SUCH_NAME},
        {"address", SLICE(HEADER "\003192\0010\0012\0017\0" FOR_IPV4), DNS_NO_SUCH_NAME},
    };
    for (EACH(row, rows))
        expect(row->label, a_question(row->query).code == row->code);
}

TEST(a_name_may_be_as_long_as_the_standard_allows)
{
    static const struct {
        size_t whole_labels, last;
        enum dns_code code;
    } rows[] = {{0, 63, DNS_NO_ERROR},
                {0, 64, DNS_FORMAT_ERROR},
                {3, 61, DNS_NO_ERROR},
                {3, 62, DNS_FORMAT_ERROR}};
    for (EACH(row, rows)) {
        SCOPED_BUFFER(query);
        buffer_add(&query, SLICE(HEADER));
        for (size_t i = 0; i <= row->whole_labels; i++) {
            size_t length = i < row->whole_labels ? HOST_LABEL_MAX : row->last;
            buffer_add_char(&query, (char)length);
            add_repeated(&query, "x", length);
        }
        buffer_add(&query, SLICE("\0" FOR_IPV4));
        assert_int_equal(a_question(buffer_slice(&query)).code, row->code);
    }
}

TEST(an_answer_or_half_a_header_is_ignored_and_half_a_question_is_an_error)
{
    struct dns_question question;
    assert_false(dns_read_query(SLICE("\0\0\x81\x80\0\1\0\0\0\0\0\0" NAME FOR_IPV4), &question));
    for (size_t length = 0; length < SLICE(QUERY).length; length++) {
        bool answered = dns_read_query(slice_first(SLICE(QUERY), length), &question);
        assert_int_equal(answered, length >= SLICE(HEADER).length);
        assert_true(!answered || question.code == DNS_FORMAT_ERROR);
    }
}

TEST(no_damaged_query_gets_an_answer_that_is_longer_or_is_a_query)
{
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        char query[] = QUERY;
        struct dns_question question;
        SCOPED_BUFFER(out);
        for (int i = 0; i < 2; i++)
            query[draw(&seed, sizeof query)] = (char)draw(&seed, 256);
        if (!dns_read_query(SLICE_OF_BYTES(query), &question))
            continue;
        dns_write_answer(&out, &question, question.code, NULL, 0);
        assert_true(buffer_length(&out) <= sizeof query);
        assert_false(dns_read_query(buffer_slice(&out), &question));
    }
}

int run_dns_message_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_repeats_the_question_as_it_came_and_nothing_after_it),
        cmocka_unit_test(an_answer_with_no_address_has_only_its_code),
        cmocka_unit_test(only_an_internet_address_query_wants_ipv4),
        cmocka_unit_test(a_query_that_cannot_be_served_gets_the_fitting_code),
        cmocka_unit_test(a_name_may_be_as_long_as_the_standard_allows),
        cmocka_unit_test(an_answer_or_half_a_header_is_ignored_and_half_a_question_is_an_error),
        cmocka_unit_test(no_damaged_query_gets_an_answer_that_is_longer_or_is_a_query),
    };
    return cmocka_run_group_tests_name("dns_message", tests, NULL, NULL);
}
