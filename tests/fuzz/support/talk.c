#include "tests/fuzz/support/talk.h"

#include "proxy/http/http1.h"
#include "tests/fuzz/support/second_opinion.h"

#include <sanitizer/asan_interface.h>
#include <sys/socket.h>

#define STRETCHES_MAX 40
#define ADDED_FIELDS_MAX 3 /* by writing a head afresh */

/* The loop never runs, so the connection is only its two queues. */
static struct connection *open_queues(void)
{
    return connection_new(socket(AF_UNIX, SOCK_STREAM, 0), NULL);
}

static void close_queues(struct connection **connection)
{
    connection_close(*connection, CLOSE_AT_ONCE);
}

static struct part receive_guarded(struct http1 *http1)
{
    const struct buffer input = http1->connection->input;
    char *spare = input.data ? input.data + input.end : NULL;
    ASAN_POISON_MEMORY_REGION(spare, input.capacity - input.end);
    struct part part = stream_receive(&http1->stream);
    ASAN_UNPOISON_MEMORY_REGION(spare, input.capacity - input.end);
    return part;
}

/* Starts the codec, and has it send or receive the request that a reply needs before it. */
static void start(struct http1 *http1, struct connection *connection, enum peer_role peer,
                  struct slice request)
{
    http1_start(http1, connection, peer);
    if (!request.length)
        return;
    struct part head;
    if (peer == PEER_ORIGIN) {
        head = head_parse(&(struct head_parser){0}, BLOCK_REQUEST, request, &(size_t){0});
        stream_send(&http1->stream, &head);
        stream_send(&http1->stream, &(struct part){.kind = PART_END});
    } else {
        buffer_add(&connection->input, request);
        head = stream_receive(&http1->stream);
        REQUIRE(stream_receive(&http1->stream).kind == PART_END);
    }
    head_free(head.head);
}

static void feed(struct connection *connection, struct slice *unread, struct dice *dice)
{
    size_t room = CONNECTION_QUEUE_MAX - buffer_length(&connection->input);
    REQUIRE(room && connection->inflow == INFLOW_OPEN); /* or the codec would wait for ever */
    struct slice piece = slice_first(*unread, room), rest = piece;
    if (dice)
        piece = fuzz_take_piece(&rest, dice);
    buffer_add(&connection->input, piece);
    *unread = slice_after(*unread, piece.length);
    if (!piece.length)
        connection->inflow = INFLOW_ENDED;
}

static size_t count_of(const struct talk *talk)
{
    return BUFFER_COUNT(&talk->utterances, struct utterance);
}

static struct utterance *utterance_at(const struct talk *talk, size_t index)
{
    return &BUFFER_ITEMS(&talk->utterances, struct utterance)[index];
}

static bool is_interim(const struct head *head)
{
    return head->status && head->status < 200;
}

void talk_read(struct talk *talk, struct slice request, struct slice bytes, struct dice *dice)
{
    *talk = (struct talk){.request = request};
    enum peer_role peer = request.length ? PEER_ORIGIN : PEER_CLIENT;
    CLEANUP(close_queues) struct connection *connection = open_queues();
    struct http1 http1;
    start(&http1, connection, peer, request);

    for (struct slice unread = bytes; !talk->ending;) {
        struct part part = receive_guarded(&http1);
        if (part.kind == PART_NONE) {
            feed(connection, &unread, dice);
            continue;
        }
        if (part.kind == PART_MALFORMED || part.kind == PART_CUT) {
            talk->ending = part.kind;
            break;
        }
        if (part.kind == PART_HEAD)
            BUFFER_PUSH(&talk->utterances, (struct utterance){.head = part.head});
        struct utterance *latest = utterance_at(talk, count_of(talk) - 1);
        buffer_add(&latest->body, part.data);
        if (part.kind != PART_END && !is_interim(latest->head))
            continue;

        latest->end = bytes.length - unread.length - buffer_length(&connection->input);
        latest->trailers = part.kind == PART_END ? part.head : NULL;
        if (http1.last || latest->head->websocket || http1.request == REQUEST_CONNECT)
            talk->ending = PART_END;
        else if (part.kind == PART_END)
            start(&http1, connection, peer, request);
    }
}

void talk_free(struct talk *talk)
{
    BUFFER_FOREACH(struct utterance, utterance, &talk->utterances) {
        head_free(utterance->head);
        head_free(utterance->trailers);
        buffer_free(&utterance->body);
    }
    buffer_free(&talk->utterances);
}

static void require_same_fields(const struct head *a, const struct head *b)
{
    size_t count = a ? a->count : 0;
    REQUIRE(count == (b ? b->count : 0));
    for (size_t i = 0; i < count; i++) {
        REQUIRE(slice_equal(a->fields[i].name, b->fields[i].name));
        REQUIRE(a->fields[i].kind == FIELD_CONTENT_LENGTH
                    ? a->length == b->length
                    : slice_equal(a->fields[i].value, b->fields[i].value));
    }
}

static void require_same(const struct utterance *a, const struct utterance *b)
{
    struct slice a_target = a->head->url.target, b_target = b->head->url.target;
    REQUIRE(slice_equal(a->head->method, b->head->method));
    REQUIRE(slice_equal(target_path(a_target), target_path(b_target)));
    REQUIRE(slice_equal(target_query(a_target), target_query(b_target)));
    REQUIRE(a->head->status == b->head->status && slice_equal(a->head->phrase, b->head->phrase));
    REQUIRE(a->head->websocket == b->head->websocket);
    require_same_fields(a->head, b->head);
    REQUIRE(slice_equal(buffer_slice(&a->body), buffer_slice(&b->body)));
    require_same_fields(a->trailers, b->trailers);
    REQUIRE(!a->end == !b->end);
}

static void check_split(const struct talk *talk, struct slice bytes)
{
    struct dice dice = dice_of(bytes);
    CLEANUP(talk_free) struct talk split;
    talk_read(&split, talk->request, bytes, &dice);
    REQUIRE(split.ending == talk->ending && count_of(&split) == count_of(talk));
    for (size_t i = 0; i < count_of(talk); i++) {
        require_same(utterance_at(talk, i), utterance_at(&split, i));
        REQUIRE(utterance_at(talk, i)->end == utterance_at(&split, i)->end);
    }
}

static void write_afresh(const struct talk *talk, const struct utterance *utterance,
                         struct buffer *out)
{
    CLEANUP(close_queues) struct connection *connection = open_queues();
    struct http1 http1;
    start(&http1, connection, talk->request.length ? PEER_CLIENT : PEER_ORIGIN, talk->request);
    stream_send(&http1.stream, &(struct part){.kind = PART_HEAD, .head = utterance->head});
    struct dice dice = dice_of(buffer_slice(&utterance->body));
    for (struct slice body = buffer_slice(&utterance->body); body.length;)
        stream_send(&http1.stream,
                    &(struct part){.kind = PART_DATA, .data = fuzz_take_piece(&body, &dice)});
    if (utterance->end && !is_interim(utterance->head))
        stream_send(&http1.stream, &(struct part){.kind = PART_END, .head = utterance->trailers});
    buffer_add(out, buffer_slice(connection_output(connection, false)));
}

static void check_rewritten(const struct talk *talk, const struct utterance *utterance)
{
    struct head *head = utterance->head;
    if (!head->status && head->url.scheme == SCHEME_TCP)
        return; /* a CONNECT is not passed on */
    if (!head->status && !head_find(head, FIELD_HOST))
        head_add(head, (struct field){SLICE("Host"), SLICE("web.test"), FIELD_HOST});

    SCOPED_BUFFER(written);
    write_afresh(talk, utterance, &written);
    struct slice bytes = buffer_slice(&written);
    CLEANUP(talk_free) struct talk again;
    talk_read(&again, talk->request, bytes, NULL);

    /* A space after each colon, or a field of ours, may take it past a limit that is only ours. */
    if (again.ending == PART_MALFORMED &&
        (bytes.length - buffer_length(&utterance->body) > HEAD_TARGET_MAX ||
         head->count + ADDED_FIELDS_MAX > HEAD_FIELDS_MAX))
        return;
    REQUIRE(again.ending != PART_MALFORMED && count_of(&again) == 1);
    require_same(utterance, utterance_at(&again, 0));
    REQUIRE(!utterance->end || utterance_at(&again, 0)->end == bytes.length);
    second_opinion_check(talk->request, bytes, utterance, AUTHOR_US);
}

void talk_check(struct slice request, struct slice bytes)
{
    CLEANUP(talk_free) struct talk talk;
    talk_read(&talk, request, bytes, NULL);
    check_split(&talk, bytes);
    size_t start = 0;
    BUFFER_FOREACH(struct utterance, utterance, &talk.utterances) {
        if (utterance->end)
            second_opinion_check(request, slice_after(slice_first(bytes, utterance->end), start),
                                 utterance, AUTHOR_PEER);
        start = utterance->end;
        check_rewritten(&talk, utterance);
    }
}

void talk_stretch(struct buffer *out, struct slice bytes)
{
    const struct slice mark = SLICE("<8K>");
    for (int i = 0; i < STRETCHES_MAX && slice_contains(bytes, mark); i++) {
        buffer_add(out, fuzz_take_until(&bytes, mark));
        memset(buffer_reserve(out, 8 * KIB), 'x', 8 * KIB);
        buffer_commit(out, 8 * KIB);
    }
    buffer_add(out, bytes);
}
