#include "secrets/mask.h"
#include "common/text.h"
#include "common/wire.h"
#include "proxy/http/messages.h"
#include "tests/unit/unit.h"

DEFINE_CLEANUP(struct mask, mask_free)

static struct mask *mask_of(struct slice secret)
{
    SCOPED_BUFFER(list);
    wire_put(&list, secret);
    return mask_new(buffer_slice(&list));
}

static void add_drawn(uint64_t *seed, struct buffer *out, const char *alphabet, size_t length)
{
    while (length--)
        buffer_add_char(out, alphabet[draw(seed, strlen(alphabet))]);
}

/* Each sign is escaped or not, by chance. Styles 0 to 3 write "/" as %2F, %2f, \/ and \u002f. */
static void add_escaped(uint64_t *seed, struct buffer *out, struct slice text, unsigned style)
{
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        bool must = c == (style < 2 ? '%' : '\\');
        if (ascii_is_alnum(c) || (!must && draw(seed, 2)))
            buffer_add_char(out, c);
        else if (style == 2 && strchr("\"\\/", c))
            buffer_printf(out, "\\%c", c);
        else
            buffer_printf(out,
                          style == 0   ? "%%%02X"
                          : style == 1 ? "%%%02x"
                                       : "\\u%04x",
                          (uint8_t)c);
    }
}

TEST(a_drawn_secret_is_overwritten_in_every_form_and_nothing_else_is)
{
    static const char *const alphabets[] = {
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_", "0123456789abcdef-",
        "abcXYZ019+/=&%\"\\ ?>~", "!#$&()+/:;<=>?@^~"};
    for (uint64_t seed = 6, round = 0; round < 20000; round++) {
        SCOPED_BUFFER(secret);
        SCOPED_BUFFER(plain);
        SCOPED_BUFFER(text);
        add_drawn(&seed, &secret, alphabets[draw(&seed, COUNT_OF(alphabets))],
                  12 + draw(&seed, 120));
        CLEANUP(mask_free_at) struct mask *mask = mask_of(buffer_slice(&secret));

        bool base64 = draw(&seed, 2);
        size_t margin = 0, before = draw(&seed, 70);
        if (base64) {
            SCOPED_BUFFER(bytes);
            add_drawn(&seed, &bytes, "uv", draw(&seed, 3));
            buffer_add(&bytes, buffer_slice(&secret));
            add_drawn(&seed, &bytes, "uv", draw(&seed, 3));
            text_add_base64(&plain, buffer_slice(&bytes));
            margin = (size_t)6 * 6;
        } else {
            buffer_add(&plain, buffer_slice(&secret));
        }
        add_repeated(&text, "\n", before);
        if (draw(&seed, 3))
            add_escaped(&seed, &text, buffer_slice(&plain), (unsigned)draw(&seed, 4));
        else
            buffer_add(&text, buffer_slice(&plain));
        size_t end = buffer_length(&text), covered = 0;
        add_repeated(&text, "\n", draw(&seed, 3));
        CLEANUP(string_free) char *label = string_format("%s", buffer_string(&text));

        expect(label, mask_apply(mask, text.data, buffer_length(&text)) == 1);
        for (size_t i = 0; i < buffer_length(&text); i++) {
            covered += text.data[i] == MASK_CHARACTER;
            expect(label, (i >= before && i < end) || text.data[i] == '\n');
        }
        expect(label, covered + margin >= end - before && covered >= buffer_length(&secret));
    }
}

TEST(a_secret_with_one_character_wrong_is_left_alone)
{
    static const char secret[] = "sk-test-4f9a1c77e2b04d6a/91+c3b5e8";
    CLEANUP(mask_free_at) struct mask *mask = mask_of(slice_of(secret));
    for (size_t i = 0; i < strlen(secret); i++) {
        CLEANUP(string_free) char *text = string_format("%s", secret);
        text[i] = 'Z';
        expect(text, mask_apply(mask, text, strlen(text)) == 0 && !strchr(text, MASK_CHARACTER));
    }
}

TEST(a_very_short_secret_is_not_looked_for)
{
    assert_null(mask_of(SLICE("12345")));
}

TEST(the_open_tail_ends_at_a_control_character_or_at_its_reach)
{
    CLEANUP(mask_free_at) struct mask *mask = mask_of(SLICE("sk-test-4f9a1c77"));
    SCOPED_BUFFER(run);
    add_repeated(&run, "x", 1000);
    assert_int_equal(mask_open_tail(mask, SLICE("data: sk-test\n")), 0);
    assert_int_equal(mask_open_tail(mask, SLICE("a\rsk-te")), 5);
    assert_int_equal(mask_open_tail(mask, SLICE("a\0zz \t\"")), 5);
    assert_int_equal(mask_open_tail(mask, buffer_slice(&run)), 256);
}

TEST(the_end_of_a_message_is_known_wherever_the_bytes_are_split)
{
    static const struct {
        int kind;
        struct slice prefix;
        size_t payload;
    } rows[] = {
        {MESSAGES_GRPC, {"\0\0\0\1\1", 5}, 257},
        {MESSAGES_GRPC, {"\0\0\0\0\0", 5}, 0},
        {MESSAGES_WEBSOCKET, {"\x81\x05", 2}, 5},
        {MESSAGES_WEBSOCKET, {"\x81\x7e\1\0", 4}, 256},
        {MESSAGES_WEBSOCKET, {"\x82\x7f\0\0\0\0\0\0\1\2", 10}, 258},
    };
    for (EACH(row, rows)) {
        SCOPED_BUFFER(bytes);
        buffer_add(&bytes, row->prefix);
        add_repeated(&bytes, "x", row->payload);
        struct messages messages = {.kind = row->kind};
        for (size_t at = 1; at < buffer_length(&bytes); at++) {
            assert_false(messages_end_with(&messages, slice_first(buffer_slice(&bytes), at)));
            assert_true(messages_end_with(&messages, slice_after(buffer_slice(&bytes), at)));
        }
    }
}

int run_mask_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_drawn_secret_is_overwritten_in_every_form_and_nothing_else_is),
        cmocka_unit_test(a_secret_with_one_character_wrong_is_left_alone),
        cmocka_unit_test(a_very_short_secret_is_not_looked_for),
        cmocka_unit_test(the_open_tail_ends_at_a_control_character_or_at_its_reach),
        cmocka_unit_test(the_end_of_a_message_is_known_wherever_the_bytes_are_split),
    };
    return cmocka_run_group_tests_name("mask", tests, NULL, NULL);
}
