#include "common/text.h"
#include "common/guess.h"
#include "common/scan.h"
#include "tests/unit/unit.h"

#include <jansson.h>

struct spelling {
    const char *text, *spelt;
};

static void expect_spelling(void (*spell)(struct buffer *, struct slice),
                            const struct spelling *row)
{
    SCOPED_BUFFER(out);
    spell(&out, slice_of(row->text));
    expect_text(row->spelt, buffer_slice(&out), row->spelt);
}

TEST(text_for_a_terminal_cannot_move_or_colour_anything)
{
    static const struct spelling rows[] = {
        {"plain é € 😀", "plain é € 😀"},
        {"\x1b[2J", "\\x1b[2J"},
        {"a\r\n\t\x7f", "a\\x0d\\x0a\\x09\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"}, /* a one-character escape */
        {"\xe2\x80\xae.\xe2\x80\xac", "\\xe2\\x80\\xae.\\xe2\\x80\\xac"}, /* right to left */
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"},                              /* line separator */
        {"\xc0\xaf", "\\xc0\\xaf"},                                       /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},                              /* surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past the last character */
        {"\xe2\x82", "\\xe2\\x82"},                   /* cut short */
    };
    for (EACH(row, rows))
        expect_spelling(text_add_printable, row);
}

TEST(json_strings_escape_quotes_controls_and_stray_bytes)
{
    static const struct spelling rows[] = {
        {"", "\"\""},
        {"é/", "\"é/\""},
        {"\",\"x\":\"\\", "\"\\\",\\\"x\\\":\\\"\\\\\""},
        {"\n\x7f\xff", "\"\\u000a\\u007f\\u00ff\""},
        {"\xe2\x80\xa8", "\"\\u2028\""},
    };
    for (EACH(row, rows))
        expect_spelling(text_add_json, row);
}

TEST(any_bytes_make_one_valid_json_string)
{
    uint64_t seed = 2;
    for (int round = 0; round < 5000; round++) {
        char bytes[6];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)draw(&seed, 256);
        SCOPED_BUFFER(out);
        text_add_json(&out, (struct slice){bytes, sizeof bytes});
        json_t *value = json_loads(buffer_string(&out), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        expect(buffer_string(&out), json_is_string(value));
        json_decref(value);
    }
}

TEST(a_shell_word_is_quoted_when_it_needs_to_be)
{
    static const struct spelling rows[] = {
        {"https://a.test/x", "https://a.test/x"},
        {"", "''"},
        {"a b", "'a b'"},
        {"$HOME", "'$HOME'"},
        {"*", "'*'"},
        {"~", "'~'"},
        {"a;b", "'a;b'"},
        {"it's", "'it'\\''s'"},
    };
    for (EACH(row, rows))
        expect_spelling(text_add_shell_word, row);
}

TEST(base64_is_written_and_read_as_in_rfc_4648)
{
    static const struct spelling rows[] = {
        {"", ""}, {"f", "Zg=="}, {"fo", "Zm8="}, {"foo", "Zm9v"}, {"\xfb\xff\xbf", "+/+/"},
    };
    for (EACH(row, rows)) {
        SCOPED_BUFFER(back);
        expect_spelling(text_add_base64, row);
        expect(row->spelt, text_decode_base64(&back, slice_of(row->spelt)));
        expect_text(row->spelt, buffer_slice(&back), row->text);
    }
}

TEST(loose_base64_is_refused)
{
    static const char *const rows[] = {"Zg", "Zg=", "Z===", "====", "Zg==Zg==", "Zm 9", "-_-_"};
    SCOPED_BUFFER(out);
    for (EACH(row, rows))
        expect(*row, !text_decode_base64(&out, slice_of(*row)));
}

TEST(hexadecimal_is_whole_pairs_of_digits)
{
    SCOPED_BUFFER(out);
    expect_spelling(text_add_hex, &(struct spelling){"\x01\xab\xff", "01abff"});
    assert_true(text_decode_hex(&out, SLICE("01aBFf")));
    assert_string_equal(buffer_string(&out), "\x01\xab\xff");
    assert_false(text_decode_hex(&out, SLICE("abc")));
    assert_false(text_decode_hex(&out, SLICE("0g")));
}

TEST(percent_escapes_are_decoded_once)
{
    static const struct spelling rows[] = {
        {"%41%2f%2F", "A//"}, {"%2541", "%41"}, {"%", "%"}, {"%4", "%4"}, {"%zz+", "%zz+"},
    };
    for (EACH(row, rows))
        expect_spelling(text_decode_percent, row);
}

TEST(a_guess_is_the_nearest_word_if_any_is_near)
{
    static const struct spelling rows[] = {
        {"hots", "hosts"},
        {"METHODS", "methods"},
        {"pahts", "paths"},
        {"countries", ""},
        {"a-word-that-is-longer-than-any-that-is-compared", ""},
    };
    static const char *const words[] = {"paths", "hosts", "methods"};
    for (EACH(row, rows)) {
        struct guess guess = {.word = slice_of(row->text)};
        for (EACH(word, words))
            guess_consider(&guess, *word);
        expect_text(row->text, slice_of(guess.best ? guess.best : ""), row->spelt);
    }
}

TEST(a_scan_finds_every_byte_of_its_class_at_every_place)
{
    for (size_t length = 1; length <= 50; length++) {
        CLEANUP(string_free) char *text = allocate(length);
        for (size_t at = 0; at < length; at++) {
            for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
                memset(text, 'a', length);
                text[at] = (char)byte;
                bool control = byte < ' ' || byte == 0x7f;
                bool escaped = control || byte > 0x7f || byte == '"' || byte == '\\';
                struct slice slice = {text, length};
                assert_int_equal(scan_for_control(slice), control ? at : length);
                assert_int_equal(scan_for_json_escape(slice), escaped ? at : length);
            }
        }
    }
}

int run_text_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_for_a_terminal_cannot_move_or_colour_anything),
        cmocka_unit_test(json_strings_escape_quotes_controls_and_stray_bytes),
        cmocka_unit_test(any_bytes_make_one_valid_json_string),
        cmocka_unit_test(a_shell_word_is_quoted_when_it_needs_to_be),
        cmocka_unit_test(base64_is_written_and_read_as_in_rfc_4648),
        cmocka_unit_test(loose_base64_is_refused),
        cmocka_unit_test(hexadecimal_is_whole_pairs_of_digits),
        cmocka_unit_test(percent_escapes_are_decoded_once),
        cmocka_unit_test(a_scan_finds_every_byte_of_its_class_at_every_place),
        cmocka_unit_test(a_guess_is_the_nearest_word_if_any_is_near),
    };
    return cmocka_run_group_tests_name("text", tests, NULL, NULL);
}
