#include "proxy/http/format.h"
#include "proxy/http/parse.h"
#include "tests/unit/unit.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

/* `written` is what goes to the next hop; NULL if that is the text itself. */
struct sound_head {
    const char *text;
    enum body body;
    const char *written;
};

static const struct sound_head sound_requests[] = {
    {GET "\r\n", BODY_NONE},
    {"QUERY /a%2Fb//c?d=%20 HTTP/1.1\r\nhOsT: a\r\nX-B: 1\r\nx-a: é\r\nX-B: 2\r\n\r\n", BODY_NONE},
    {"OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n", BODY_NONE},
    {POST "Content-Length: 0\r\n\r\n", BODY_NONE},
    {POST "Content-Length: 9223372036854775807\r\n\r\n", BODY_SIZED},
    {POST "Content-Length: 007\r\n\r\n", BODY_SIZED, POST "Content-Length: 7\r\n\r\n"},
    {POST "transfer-encoding: Chunked\r\n\r\n", BODY_STREAMED, POST CHUNKED "\r\n"},
    {GET "A:\t b c \t\r\nB:\r\n\r\n", BODY_NONE, GET "A: b c\r\nB: \r\n\r\n"},
    {"GET http://a?q HTTP/1.0\r\nHost: a\r\n\r\n", BODY_NONE,
     "GET /?q HTTP/1.1\r\nHost: a\r\n\r\n"},
    {GET "Proxy-Authorization: Basic eA==\r\nProxy-Connection: x\r\nKeep-Alive: 1\r\nTE: gzip\r\n"
         "Upgrade: h2c\r\nX-Hop: 1\r\nConnection: x-hop\r\n\r\n",
     BODY_NONE, GET "\r\n"},
    {GET "TE: trailers\r\n\r\n", BODY_NONE},
    {POST "Connection: Host, Content-Length\r\nContent-Length: 1\r\n\r\n", BODY_SIZED,
     POST "Content-Length: 1\r\n\r\n"},
};

static const struct sound_head sound_replies[] = {
    {OK "Content-Length: 1234\r\n\r\n", BODY_SIZED},
    {OK CHUNKED "\r\n", BODY_STREAMED},
    {OK "Set-Cookie: a\r\nSet-Cookie: b\r\n\r\n", BODY_UNTIL_CLOSE},
    {"HTTP/1.0 200\r\n\r\n", BODY_UNTIL_CLOSE, "HTTP/1.1 200 \r\n\r\n"},
    {"HTTP/1.1 100 Continue\r\n\r\n", BODY_NONE},
    {"HTTP/1.1 204 No Content\r\n\r\n", BODY_NONE},
    {"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", BODY_NONE},
    {OK "Content-Length: 5\r\nContent-Length: 5\r\n\r\n", BODY_SIZED,
     OK "Content-Length: 5\r\n\r\n"},
};

/* Gives the parser `first` bytes, and then `step` more each time. */
static struct part parse_in_pieces(enum block block, struct slice text, size_t first, size_t step,
                                   size_t *size)
{
    struct head_parser parser = {0};
    for (size_t given = first;; given += step) {
        struct part part = head_parse(&parser, block, slice_first(text, given), size);
        if (part.kind != PART_NONE || given >= text.length)
            return part;
    }
}

/* Appends what would be sent on, or the status of the refusal. */
static void describe(struct part part, struct buffer *out)
{
    if (part.kind != PART_HEAD) {
        buffer_add_number(out, part.kind == PART_MALFORMED ? part.status : 0);
        return;
    }
    format_head(out, part.head, (struct framing){.chunked = part.head->body == BODY_STREAMED});
    head_free(part.head);
}

static void expect_in_pieces(enum block block, struct slice text, size_t first, size_t step,
                             const char *wanted)
{
    size_t size;
    SCOPED_BUFFER(got);
    describe(parse_in_pieces(block, text, first, step, &size), &got);
    expect_text(text.data, buffer_slice(&got), wanted);
}

static void expect_at_every_split(enum block block, struct slice text, const char *wanted)
{
    expect_in_pieces(block, text, 0, 1, wanted);
    for (size_t first = 0; first <= text.length; first++)
        expect_in_pieces(block, text, first, text.length, wanted);
}

static void expect_sound(enum block block, const struct sound_head *row)
{
    const char *written = row->written ? row->written : row->text;
    CLEANUP(string_free) char *followed = string_format("%sand\nmore", row->text);
    size_t size = 0;
    struct part part = parse_in_pieces(block, slice_of(followed), SIZE_MAX, 0, &size);
    expect(row->text, part.kind == PART_HEAD && part.head->body == row->body);
    expect(row->text, size == strlen(row->text));
    head_free(part.head);

    expect_at_every_split(block, slice_of(followed), written);
    expect_at_every_split(block, slice_of(written), written);
}

TEST(sound_requests_are_written_afresh_however_they_are_split)
{
    for (EACH(row, sound_requests))
        expect_sound(BLOCK_REQUEST, row);
}

TEST(sound_replies_are_written_afresh_however_they_are_split)
{
    for (EACH(row, sound_replies))
        expect_sound(BLOCK_REPLY, row);
}

TEST(a_request_that_could_be_read_in_two_ways_is_refused)
{
    static const char *const rows[] = {
        "GET / HTTP/1.1\nHost: a\n\n",
        GET "\n",
        GET "A: b\nC: d\r\n\r\n",
        GET "A: b\rC: d\r\n\r\n",
        GET "A : b\r\n\r\n",
        GET "A: b\r\n c\r\n\r\n",
        GET "A: b\r\n\tc: d\r\n\r\n",
        GET ": b\r\n\r\n",
        GET "A\r\n\r\n",
        GET "é: b\r\n\r\n",
        GET "A: \x7f\r\n\r\n",
        GET "Host: a\r\n\r\n",
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/9.9\r\nHost: a\r\n\r\n",
        "GET / http/1.1\r\nHost: a\r\n\r\n",
        "GET /\r\n",
        "GET  / HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET / HTTP/1.1 \r\nHost: a\r\n\r\n",
        " GET / HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET\t/ HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET /a#b HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET /a\tb HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET a HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET * HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET tcp://a:1/ HTTP/1.1\r\nHost: a\r\n\r\n",
        "POST / HTTP/1.0\r\n" CHUNKED "\r\n",
        POST "Content-Length: 1\r\n" CHUNKED "\r\n",
        POST CHUNKED "Content-Length: 0\r\n\r\n",
        POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
        POST "Content-Length: 1, 1\r\n\r\n",
        POST "Content-Length: +1\r\n\r\n",
        POST "Content-Length: -1\r\n\r\n",
        POST "Content-Length: 0x1\r\n\r\n",
        POST "Content-Length:\r\n\r\n",
        POST "Content-Length: 9223372036854775808\r\n\r\n",
        POST "Content-Length: 18446744073709551617\r\n\r\n",
        POST CHUNKED CHUNKED "\r\n",
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n",
        POST "Transfer-Encoding: identity\r\n\r\n",
        POST "Transfer-Encoding:\r\n\r\n",
        GET "Proxy-Authorization: a\r\nProxy-Authorization: b\r\n\r\n",
        "CONNECT a:443 HTTP/1.1\r\nContent-Length: 1\r\n\r\n",
        POST "Upgrade: websocket\r\n\r\n",
    };
    for (EACH(row, rows))
        expect_at_every_split(BLOCK_REQUEST, slice_of(*row), "400");
    expect_at_every_split(BLOCK_REQUEST, SLICE(GET "A: b\0c\r\n\r\n"), "400");
    expect_at_every_split(BLOCK_REQUEST, SLICE("GET /\0 HTTP/1.1\r\nHost: a\r\n\r\n"), "400");
}

TEST(a_reply_that_could_be_read_in_two_ways_is_refused)
{
    static const char *const rows[] = {
        "HTTP/1.1 200 OK\n\n",
        "HTTP/2 200 OK\r\n\r\n",
        "HTTP/1.1 20 OK\r\n\r\n",
        "HTTP/1.1 2000 OK\r\n\r\n",
        "HTTP/1.1 099 OK\r\n\r\n",
        "HTTP/1.1 200 O\rK\r\n\r\n",
        OK "A: b\r\n c\r\n\r\n",
        OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        OK "Content-Length: 1\r\n" CHUNKED "\r\n",
        "HTTP/1.1 101 Switching Protocols\r\n\r\n",
    };
    for (EACH(row, rows))
        expect_at_every_split(BLOCK_REPLY, slice_of(*row), "400");
}

TEST(another_protocol_is_refused_without_waiting_for_more)
{
    static const char *const rows[] = {"\x16\x03\x01", "\x05\x01", "SSH-2.0-x\r\n",
                                       "PRI * HTTP/2.0\r\n"};
    for (EACH(row, rows))
        expect_at_every_split(BLOCK_REQUEST, slice_of(*row), "400");
}

TEST(a_head_is_taken_up_to_each_limit_and_no_further)
{
    static const struct {
        const char *before, *repeated, *after;
        size_t most;
        const char *refusal;
    } rows[] = {
        {"GET /", "a", " HTTP/1.1\r\nHost: a\r\n\r\n", HEAD_TARGET_MAX - 1, "414"},
        {GET, "A: b\r\n", "\r\n", HEAD_FIELDS_MAX - 1, "431"},
        {GET "A: ", "b", "\r\n\r\n", HEAD_SIZE_MAX - (sizeof(GET "A: \r\n\r\n") - 1), "431"},
        {"", "A", " / HTTP/1.1\r\nHost: a\r\n\r\n", METHOD_LENGTH_MAX, "400"},
    };
    for (EACH(row, rows)) {
        for (size_t excess = 0; excess < 2; excess++) {
            SCOPED_BUFFER(text);
            buffer_add_string(&text, row->before);
            add_repeated(&text, row->repeated, row->most + excess);
            buffer_add_string(&text, row->after);
            const char *whole = buffer_string(&text), *wanted = excess ? row->refusal : whole;
            expect_in_pieces(BLOCK_REQUEST, slice_of(whole), SIZE_MAX, 0, wanted);
            expect_in_pieces(BLOCK_REQUEST, slice_of(whole), 0, 1, wanted);
        }
    }
}

TEST(a_head_says_whether_its_connection_goes_on)
{
    static const struct {
        const char *text;
        bool last;
    } rows[] = {
        {GET "Connection: a, Close\r\n\r\n", true},
        {GET "\r\n", false},
        {"GET / HTTP/1.0\r\n\r\n", true},
        {GET "Connection: closed\r\n\r\n", false},
    };
    struct head_parser parser = {0};
    for (EACH(row, rows)) {
        size_t size;
        struct part part = head_parse(&parser, BLOCK_REQUEST, slice_of(row->text), &size);
        expect(row->text,
               part.kind == PART_HEAD && parser.envelope.last_on_connection == row->last);
        head_free(part.head);
    }
}

TEST(a_damaged_request_has_one_reading_which_survives_being_written)
{
    static const char damage[] = "\r\n :\t,0a\0\x80";
    uint64_t seed = 4;
    for (int round = 0; round < 20000; round++) {
        SCOPED_BUFFER(text);
        buffer_add_string(&text, sound_requests[draw(&seed, COUNT_OF(sound_requests))].text);
        struct slice bytes = slice_of(buffer_string(&text));
        for (size_t count = 1 + draw(&seed, 2); count; count--) {
            size_t at = draw(&seed, bytes.length);
            text.data[at] = damage[draw(&seed, sizeof damage - 1)];
        }

        size_t size;
        SCOPED_BUFFER(reading);
        struct part part = parse_in_pieces(BLOCK_REQUEST, bytes, SIZE_MAX, 0, &size);
        /* For an HTTP/1.0 request without a Host, the exchange supplies one. */
        bool complete = part.kind == PART_HEAD && head_find(part.head, FIELD_HOST);
        describe(part, &reading);
        const char *wanted = buffer_string(&reading);
        expect_in_pieces(BLOCK_REQUEST, bytes, 0, 1 + draw(&seed, 9), wanted);
        if (complete)
            expect_in_pieces(BLOCK_REQUEST, slice_of(wanted), SIZE_MAX, 0, wanted);
    }
}

int run_head_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sound_requests_are_written_afresh_however_they_are_split),
        cmocka_unit_test(sound_replies_are_written_afresh_however_they_are_split),
        cmocka_unit_test(a_request_that_could_be_read_in_two_ways_is_refused),
        cmocka_unit_test(a_reply_that_could_be_read_in_two_ways_is_refused),
        cmocka_unit_test(another_protocol_is_refused_without_waiting_for_more),
        cmocka_unit_test(a_head_is_taken_up_to_each_limit_and_no_further),
        cmocka_unit_test(a_head_says_whether_its_connection_goes_on),
        cmocka_unit_test(a_damaged_request_has_one_reading_which_survives_being_written),
    };
    return cmocka_run_group_tests_name("head", tests, NULL, NULL);
}
