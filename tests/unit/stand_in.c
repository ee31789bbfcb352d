#include "proxy/worker/stand_in.h"
#include "tests/unit/unit.h"

static struct stand_ins book, other_book;

static int clear_books(__attribute__((unused)) void **state)
{
    memset(&book, 0, sizeof book);
    memset(&other_book, 0, sizeof other_book);
    return 0;
}

static struct host numbered(size_t number)
{
    SCOPED_BUFFER(text);
    buffer_printf(&text, "n%zu.test", number);
    return a_host(buffer_string(&text));
}

static struct address address_for(struct stand_ins *in, struct host name)
{
    return stand_in_for(in, &name);
}

static bool leads_to(struct address address, struct host name)
{
    struct host found;
    return stand_in_name(&book, address, &found) && host_equal(&found, &name);
}

/* Among this many, several want the same address at first. */
TEST(each_name_of_a_full_book_has_a_usable_address_that_leads_back_to_it)
{
    struct address addresses[STAND_INS_MAX];
    for (size_t i = 0; i < STAND_INS_MAX; i++)
        addresses[i] = address_for(&book, numbered(i));

    for (size_t i = 0; i < STAND_INS_MAX; i++) {
        struct host name = numbered(i);
        expect(name.name, range_contains(a_range("198.18.0.0/16"), addresses[i]));
        expect(name.name, addresses[i].bytes[15] != 0 && addresses[i].bytes[15] != 255);
        expect(name.name, leads_to(addresses[i], name));
        expect(name.name, address_equal(address_for(&book, name), addresses[i]));
    }
}

TEST(an_address_follows_from_its_name_but_is_known_only_where_it_was_asked_for)
{
    struct host name = a_host("api.test");
    address_for(&other_book, numbered(0));
    struct address address = address_for(&other_book, name);

    assert_false(leads_to(address, name));
    assert_true(address_equal(address_for(&book, name), address));
    assert_true(leads_to(address, name));
}

TEST(other_addresses_stand_for_nothing)
{
    struct host name;
    struct address outside = address_for(&book, a_host("api.test"));
    outside.bytes[13]++;
    assert_false(stand_in_name(&book, outside, &name));
    assert_false(stand_in_name(&book, an_address("198.18.0.0"), &name));
}

TEST(one_name_too_many_pushes_out_the_oldest_alone)
{
    struct address first = address_for(&book, numbered(0));
    struct address second = address_for(&book, numbered(1));
    for (size_t i = 2; i <= STAND_INS_MAX; i++)
        address_for(&book, numbered(i));

    assert_false(leads_to(first, numbered(0)));
    assert_true(leads_to(second, numbered(1)));
    assert_true(address_equal(address_for(&book, numbered(0)), first));
}

/* A client that has just been given an address is about to connect to it. */
TEST(an_address_that_is_given_again_outlasts_the_next_new_name)
{
    for (size_t i = 0; i < STAND_INS_MAX; i++)
        address_for(&book, numbered(i));

    struct address address = address_for(&book, numbered(0));
    address_for(&book, numbered(STAND_INS_MAX));

    assert_true(leads_to(address, numbered(0)));
}

TEST(the_longest_name_fits_and_leaves_no_tail_on_the_next)
{
    SCOPED_BUFFER(text);
    add_repeated(&text, "xx.", 83);
    buffer_add_string(&text, "test");
    struct host longest = a_host(buffer_string(&text));
    assert_int_equal(longest.length, HOST_LENGTH_MAX);
    assert_true(leads_to(address_for(&book, longest), longest));

    for (size_t i = 0; i < STAND_INS_MAX; i++)
        assert_true(leads_to(address_for(&book, numbered(i)), numbered(i)));
}

#define WITH_BOOKS(test) cmocka_unit_test_setup(test, clear_books)

int run_stand_in_tests(void)
{
    const struct CMUnitTest tests[] = {
        WITH_BOOKS(each_name_of_a_full_book_has_a_usable_address_that_leads_back_to_it),
        WITH_BOOKS(an_address_follows_from_its_name_but_is_known_only_where_it_was_asked_for),
        WITH_BOOKS(other_addresses_stand_for_nothing),
        WITH_BOOKS(one_name_too_many_pushes_out_the_oldest_alone),
        WITH_BOOKS(an_address_that_is_given_again_outlasts_the_next_new_name),
        WITH_BOOKS(the_longest_name_fits_and_leaves_no_tail_on_the_next),
    };
    return cmocka_run_group_tests_name("stand_in", tests, NULL, NULL);
}
