/*
 * A reply that echoes a secret, in pieces, through the masking stream. The input is a line whose
 * first letter is a `packing`, a line with the secret, and the text. There "$" and a digit stand
 * for the secret in one of its spellings.
 */
#include "common/text.h"
#include "common/wire.h"
#include "proxy/worker/masking.h"
#include "secrets/mask.h"
#include "tests/fuzz/fuzz.h"

#include <zlib.h>

#define FUZZ_RUNS 10000
#define FUZZ_LENGTH_MAX 1024
#define SECRET_LENGTH_MAX 100

enum packing {
    DEFLATED = 'd',
    SAID_TO_BE_DEFLATED = 's',
    GRPC = 'g',
    WEBSOCKET = 'w',
    /* Any other is plain. */
};

struct reply {
    struct stream stream;
    enum packing packing;
    struct slice secret;
    struct buffer text;
    struct buffer echoes; /* of struct echo */
    struct buffer body;   /* the text, packed */

    struct buffer label; /* the head's phrase, and the name and value of a field */
    bool has_begun;
    struct slice unsent;
    struct dice *dice; /* NULL to send it in one piece */
};

struct echo {
    size_t start, length;
};

static void add_escaped(struct buffer *out, struct slice text, struct dice *dice)
{
    for (const char *c = text.data; c < text.data + text.length; c++) {
        size_t way = ascii_is_alnum(*c) ? 0 : dice_roll(dice, 6);
        if (way == 1 || way == 2)
            buffer_printf(out, way == 1 ? "%%%02X" : "%%25%02x", (uint8_t)*c);
        else if (way == 3)
            buffer_printf(out, "\\u%04x", (uint8_t)*c);
        else if (way == 4 && strchr("\"\\/\t", *c))
            buffer_printf(out, "\\%c", *c == '\t' ? 't' : *c);
        else
            buffer_add_char(out, (char)(way == 5 && *c == ' ' ? '+' : *c));
    }
}

/* Only the characters that the secret alone decides, when `before` bytes precede it. */
static void add_base64(struct buffer *out, struct slice secret, size_t before, bool for_urls)
{
    SCOPED_BUFFER(bytes);
    SCOPED_BUFFER(code);
    buffer_add(&bytes, slice_first(SLICE("u:"), before));
    buffer_add(&bytes, secret);
    text_add_base64(&code, buffer_slice(&bytes));
    for (size_t i = 0; i < buffer_length(&code); i++) {
        char c = code.data[i];
        if (i * 6 >= before * 8 && (i + 1) * 6 <= buffer_length(&bytes) * 8)
            buffer_add_char(out, (char)(!for_urls ? c : c == '+' ? '-' : c == '/' ? '_' : c));
    }
}

/* 0 and 1 are the secret itself, and the odd ones are escaped. */
static void add_echo(struct reply *reply, int spelling, struct dice *dice)
{
    struct echo echo = {.start = buffer_length(&reply->text)};
    SCOPED_BUFFER(plain);
    if (spelling < 2)
        buffer_add(&plain, reply->secret);
    else
        add_base64(&plain, reply->secret, (size_t)spelling / 2 % 3, spelling == 4 || spelling == 8);
    if (spelling % 2)
        add_escaped(&reply->text, buffer_slice(&plain), dice);
    else
        buffer_add(&reply->text, buffer_slice(&plain));
    echo.length = buffer_length(&reply->text) - echo.start;
    BUFFER_PUSH(&reply->echoes, echo);
}

static void compose(struct reply *reply, struct slice template, struct dice *dice)
{
    while (template.length) {
        char c = (char)fuzz_take_byte(&template);
        if (c == '$' && template.length && ascii_is_digit(template.data[0]))
            add_echo(reply, fuzz_take_byte(&template) - '0', dice);
        else
            buffer_add_char(&reply->text, c);
    }

    struct slice text = buffer_slice(&reply->text);
    if (reply->packing == DEFLATED) {
        uLongf size = compressBound(text.length);
        Bytef *out = (Bytef *)buffer_reserve(&reply->body, size);
        REQUIRE(compress(out, &size, (const Bytef *)text.data, text.length) == Z_OK);
        buffer_commit(&reply->body, size);
        return;
    }
    if (reply->packing == GRPC || reply->packing == WEBSOCKET) {
        buffer_add(&reply->body, reply->packing == GRPC ? SLICE("\0") : SLICE("\x82\x7f\0\0\0\0"));
        wire_put_number(&reply->body, text.length, 4);
    }
    buffer_add(&reply->body, text);
}

static bool is_compressed(const struct reply *reply)
{
    return reply->packing == DEFLATED || reply->packing == SAID_TO_BE_DEFLATED;
}

static struct head *head_of(struct reply *reply)
{
    buffer_free(&reply->label);
    buffer_add(&reply->label, SLICE("X-"));
    buffer_add(&reply->label, reply->secret);
    struct slice label = buffer_slice(&reply->label);
    CLEANUP(head_free_at) struct head *fields = head_new(2, NULL);
    head_add(fields, (struct field){label, label});
    if (is_compressed(reply))
        head_add(fields, (struct field){SLICE("Content-Encoding"), SLICE("deflate")});
    if (reply->packing == GRPC)
        head_add(fields, (struct field){SLICE("Content-Type"), SLICE("application/grpc")});

    struct head *head = head_copy_fields(fields);
    head->status = 200;
    head->phrase = label;
    head->body = BODY_STREAMED;
    head->websocket = reply->packing == WEBSOCKET;
    return head;
}

static struct part receive(struct stream *stream)
{
    struct reply *reply = CONTAINER_OF(stream, struct reply, stream);
    if (!reply->has_begun || !reply->unsent.length) {
        enum part_kind kind = reply->has_begun ? PART_END : PART_HEAD;
        reply->has_begun = true;
        return (struct part){.kind = kind, .head = head_of(reply)};
    }
    struct slice data = reply->unsent;
    if (reply->dice)
        data = fuzz_take_piece(&reply->unsent, reply->dice);
    else
        reply->unsent.length = 0;
    return (struct part){.kind = PART_DATA, .data = data};
}

static void check_head(const struct head *head, struct slice secret)
{
    REQUIRE(!slice_contains(head->phrase, secret));
    for (size_t i = 0; i < head->count; i++)
        REQUIRE(!slice_contains(head->fields[i].name, secret) &&
                !slice_contains(head->fields[i].value, secret));
}

/* Returns whether the reply came through to its end. */
static bool run(struct reply *reply, struct dice *dice, struct buffer *out)
{
    static const struct stream_methods methods = {.receive = receive};
    reply->stream.methods = &methods;
    reply->has_begun = false;
    reply->unsent = buffer_slice(&reply->body);
    reply->dice = dice;

    SCOPED_BUFFER(secrets);
    wire_put(&secrets, reply->secret);
    struct masking *masking = masking_new(&reply->stream, buffer_slice(&secrets), NULL);
    struct part part;
    do {
        part = stream_receive(masking_stream(masking));
        REQUIRE(part.kind != PART_NONE);
        if (part.head)
            check_head(part.head, reply->secret);
        head_free(part.head);
        buffer_add(out, part.data);
    } while (part.kind == PART_HEAD || part.kind == PART_DATA);
    masking_free(masking);
    REQUIRE(!slice_contains(buffer_slice(out), reply->secret));
    return part.kind == PART_END;
}

static void check_body(const struct reply *reply, struct slice out)
{
    struct slice in = buffer_slice(reply->packing == DEFLATED ? &reply->text : &reply->body);
    REQUIRE(out.length == in.length);
    for (size_t i = 0; i < out.length; i++)
        REQUIRE(out.data[i] == in.data[i] || out.data[i] == MASK_CHARACTER);

    /* Where two overlap, overwriting one is enough to spoil the other. */
    struct slice text = slice_after(out, out.length - buffer_length(&reply->text));
    BUFFER_FOREACH(const struct echo, echo, &reply->echoes)
        REQUIRE(
            slice_has(slice_first(slice_after(text, echo->start), echo->length), MASK_CHARACTER));
}

/* With no character twice, and none that starts an escape, its echoes have plain edges. */
static bool is_unambiguous(struct slice secret)
{
    for (size_t i = 0; i < secret.length; i++)
        if (slice_count(secret, secret.data[i]) > 1)
            return false;
    return slice_is_made_of(secret, "-_+/=. ");
}

static bool could_be_stored(struct slice secret)
{
    return secret.length >= MASKED_LENGTH_MIN && secret.length <= SECRET_LENGTH_MAX &&
           http_is_field_value(secret) && !slice_has(secret, MASK_CHARACTER);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    REQUIRE(loop_open(&(struct error){{0}}));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = fuzz_slice(data, size);
    struct dice dice = dice_of(input);
    struct slice first_line = fuzz_take_until(&input, SLICE("\n"));
    struct reply reply = {.packing = fuzz_take_byte(&first_line)};
    reply.secret = fuzz_take_until(&input, SLICE("\n"));
    if (!could_be_stored(reply.secret))
        return 0;
    compose(&reply, input, &dice);

    SCOPED_BUFFER(at_once);
    SCOPED_BUFFER(in_pieces);
    bool ended = run(&reply, NULL, &at_once);
    REQUIRE(run(&reply, &dice, &in_pieces) == ended);
    REQUIRE(ended || reply.packing == SAID_TO_BE_DEFLATED);
    if (reply.packing != SAID_TO_BE_DEFLATED) {
        check_body(&reply, buffer_slice(&at_once));
        check_body(&reply, buffer_slice(&in_pieces));
    }
    if (ended && is_unambiguous(reply.secret))
        REQUIRE(slice_equal(buffer_slice(&at_once), buffer_slice(&in_pieces)));

    buffer_free(&reply.text);
    buffer_free(&reply.echoes);
    buffer_free(&reply.body);
    buffer_free(&reply.label);
    mask_forget_latest();
    return 0;
}
