#include "common/locked.h"

#include "tests/unit/unit.h"

static void skip_without_locked_memory(void)
{
    struct buffer trial = {.secret = true};
    buffer_add_char(&trial, 'x');
    buffer_free(&trial);
    if (!locked_is_whole())
        skip();
}

TEST(locked_blocks_of_every_size_are_apart_and_used_again)
{
    static const size_t wanted[] = {1, 512, 513, 4 * KIB, 4 * KIB, LOCKED_BLOCK_MAX};
    char *blocks[COUNT_OF(wanted)];
    size_t sizes[COUNT_OF(wanted)];
    skip_without_locked_memory();
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        sizes[i] = wanted[i];
        blocks[i] = locked_take(&sizes[i]);
        if (!blocks[i]) {
            skip();
            return;
        }
        assert_true(sizes[i] >= wanted[i]);
        memset(blocks[i], (int)i, sizes[i]);
    }

    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        assert_true(blocks[i][0] == (char)i && blocks[i][sizes[i] - 1] == (char)i);
        assert_true(locked_return(blocks[i], sizes[i]));
        assert_ptr_equal(locked_take(&sizes[i]), blocks[i]);
        locked_return(blocks[i], sizes[i]);
    }
}

TEST(a_secret_buffer_keeps_its_bytes_as_it_outgrows_locked_memory)
{
    SECRET_BUFFER(secret);
    SCOPED_BUFFER(plain);
    for (uint64_t number = 0; buffer_length(&plain) < 4 * LOCKED_BLOCK_MAX; number++) {
        buffer_add_number(&secret, number);
        buffer_add_number(&plain, number);
    }

    assert_true(slice_equal(buffer_slice(&secret), buffer_slice(&plain)));
    assert_false(locked_return(secret.data, secret.capacity));
}

int run_locked_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(locked_blocks_of_every_size_are_apart_and_used_again),
        cmocka_unit_test(a_secret_buffer_keeps_its_bytes_as_it_outgrows_locked_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
