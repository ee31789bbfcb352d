#include "common/text.h"

#include "common/scan.h"

#include <limits.h>
#include <openssl/evp.h>

#define BROKEN UINT32_MAX

/* Takes one character off `text`. A byte that starts no valid UTF-8 sequence comes as BROKEN. */
static uint32_t take_character(struct slice *text, struct slice *bytes)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = (uint8_t)text->data[0];
    size_t size = lead < 0x80 ? 1 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    uint32_t code = size == 1 ? lead : lead & (0x7fU >> size);
    bool valid = size == 1 || (lead >= 0xc0 && lead < 0xf8 && size <= text->length);

    for (size_t i = 1; valid && i < size; i++) {
        valid = (text->data[i] & 0xc0) == 0x80;
        code = code << 6 | (text->data[i] & 0x3f);
    }
    if (!valid || code < smallest[size] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
        size = 1;
        code = BROKEN;
    }
    *bytes = slice_first(*text, size);
    *text = slice_after(*text, size);
    return code;
}

static bool is_printable(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool moves_text = code == 0x61c || (code >= 0x200b && code <= 0x200f) ||
                      (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code != BROKEN && !control && !moves_text;
}

void text_add_printable(struct buffer *out, struct slice text)
{
    while (text.length) {
        struct slice bytes;
        if (is_printable(take_character(&text, &bytes)))
            buffer_add(out, bytes);
        else
            for (size_t i = 0; i < bytes.length; i++)
                buffer_printf(out, "\\x%02x", (uint8_t)bytes.data[i]);
    }
}

void text_add_json(struct buffer *out, struct slice text)
{
    buffer_add_char(out, '"');
    for (;;) {
        size_t plain = scan_for_json_escape(text);
        buffer_add(out, slice_first(text, plain));
        text = slice_after(text, plain);
        if (!text.length)
            break;

        struct slice bytes;
        uint32_t code = take_character(&text, &bytes);
        if (code == '"' || code == '\\')
            buffer_printf(out, "\\%c", (char)code);
        else if (is_printable(code))
            buffer_add(out, bytes);
        else
            buffer_printf(out, "\\u%04x", code == BROKEN ? (uint8_t)bytes.data[0] : code);
    }
    buffer_add_char(out, '"');
}

void text_add_shell_word(struct buffer *out, struct slice text)
{
    if (text.length && slice_is_made_of(text, "%+,-./:=@_")) {
        buffer_add(out, text);
        return;
    }
    buffer_add_char(out, '\'');
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] == '\'')
            buffer_add_string(out, "'\\''");
        else
            buffer_add_char(out, text.data[i]);
    }
    buffer_add_char(out, '\'');
}

struct slice text_skip_marks(struct slice text)
{
    while (slice_skip(&text, SLICE("\xef\xbb\xbf")))
        continue;
    return text;
}

size_t text_offset_of_character(struct slice text, size_t count)
{
    size_t offset = 0;
    for (; offset < text.length; offset++)
        if ((text.data[offset] & 0xc0) != 0x80 && count-- == 0)
            break;
    return offset;
}

void text_add_hex(struct buffer *out, struct slice bytes)
{
    static const char digits[] = "0123456789abcdef";
    char *next = buffer_reserve(out, 2 * bytes.length);
    for (size_t i = 0; i < bytes.length; i++) {
        *next++ = digits[(uint8_t)bytes.data[i] >> 4];
        *next++ = digits[bytes.data[i] & 15];
    }
    buffer_commit(out, 2 * bytes.length);
}

static int hex_pair(struct slice text)
{
    if (text.length < 2)
        return -1;
    int high = ascii_hex_value(text.data[0]), low = ascii_hex_value(text.data[1]);
    return high < 0 || low < 0 ? -1 : high << 4 | low;
}

/* What follows a backslash. Half of a surrogate pair is no character, and we write no pairs. */
static bool skip_json_escape(struct slice *text)
{
    if (!slice_skip(text, SLICE("u")))
        return slice_skip(text, SLICE("\"")) || slice_skip(text, SLICE("\\"));
    int high = hex_pair(*text), low = hex_pair(slice_after(*text, 2));
    *text = slice_after(*text, 4);
    return high >= 0 && low >= 0 && (high < 0xd8 || high >= 0xe0);
}

bool text_skip_json(struct slice *text)
{
    if (!text->length || text->data[0] != '"')
        return false;
    for (*text = slice_after(*text, 1);;) {
        struct slice bytes;
        *text = slice_after(*text, scan_for_json_escape(*text));
        uint32_t code = text->length ? take_character(text, &bytes) : BROKEN;
        if (code == '"')
            return true;
        if (code == '\\' ? !skip_json_escape(text) : !is_printable(code))
            return false;
    }
}

bool text_decode_hex(struct buffer *out, struct slice text)
{
    for (; text.length; text = slice_after(text, 2)) {
        int byte = hex_pair(text);
        if (byte < 0)
            return false;
        buffer_add_char(out, (char)byte);
    }
    return true;
}

void text_add_base64(struct buffer *out, struct slice bytes)
{
    uint8_t *room = (uint8_t *)buffer_reserve(out, (bytes.length + 2) / 3 * 4 + 1);
    int length = EVP_EncodeBlock(room, (const uint8_t *)bytes.data, (int)bytes.length);
    buffer_commit(out, (size_t)length);
}

bool text_decode_base64(struct buffer *out, struct slice text)
{
    struct slice digits = text;
    size_t padding = slice_chop(&digits, SLICE("==")) ? 2 : slice_chop(&digits, SLICE("="));
    if (text.length % 4 || text.length > INT_MAX || !slice_is_made_of(digits, "+/"))
        return false;

    uint8_t *room = (uint8_t *)buffer_reserve(out, text.length / 4 * 3);
    if (EVP_DecodeBlock(room, (const uint8_t *)text.data, (int)text.length) < 0)
        return false;
    buffer_commit(out, text.length / 4 * 3 - padding);
    return true;
}

int text_percent_escape(struct slice text)
{
    return text.length && text.data[0] == '%' ? hex_pair(slice_after(text, 1)) : -1;
}

void text_encode_percent(struct buffer *out, struct slice text)
{
    for (size_t i = 0; i < text.length; i++) {
        if (slice_is_made_of((struct slice){text.data + i, 1}, "-._~"))
            buffer_add_char(out, text.data[i]);
        else
            buffer_printf(out, "%%%02X", (uint8_t)text.data[i]);
    }
}

void text_decode_percent(struct buffer *out, struct slice text)
{
    for (;;) {
        struct slice plain = slice_first(text, slice_find(text, '%'));
        buffer_add(out, plain);
        text = slice_after(text, plain.length);
        if (!text.length)
            return;
        int byte = text_percent_escape(text);
        buffer_add_char(out, (char)(byte < 0 ? '%' : byte));
        text = slice_after(text, byte < 0 ? 1 : 3);
    }
}
