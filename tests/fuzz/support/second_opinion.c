#include "tests/fuzz/support/second_opinion.h"

#if __has_include(<llhttp.h>)

#include <llhttp.h>

struct opinion {
    bool bodiless; /* llhttp leaves it to its caller to know which replies are */
    bool whole;
    struct buffer body;
};

static int on_head(llhttp_t *parser)
{
    const struct opinion *opinion = parser->data;
    unsigned status = parser->status_code;
    return parser->type == HTTP_RESPONSE &&
           (opinion->bodiless || status < 200 || status == 204 || status == 304);
}

static int on_body(llhttp_t *parser, const char *data, size_t length)
{
    buffer_add_bytes(&((struct opinion *)parser->data)->body, data, length);
    return 0;
}

static int on_end(llhttp_t *parser)
{
    ((struct opinion *)parser->data)->whole = true;
    return HPE_PAUSED;
}

/* A tab after "chunked" is no part of the value (RFC 9110, section 5.5), but to llhttp 8 it is. */
static bool trips_on_tab(const llhttp_t *parser, struct slice bytes)
{
    return (parser->flags & (F_TRANSFER_ENCODING | F_CHUNKED)) == F_TRANSFER_ENCODING &&
           slice_has(bytes, '\t');
}

void second_opinion_check(struct slice request, struct slice bytes, const struct utterance *ours,
                          enum author author)
{
    static const llhttp_settings_t settings = {
        .on_headers_complete = on_head, .on_body = on_body, .on_message_complete = on_end};
    struct opinion theirs = {.bodiless = slice_starts_with(request, SLICE("HEAD "))};
    llhttp_t parser;
    llhttp_init(&parser, request.length ? HTTP_RESPONSE : HTTP_REQUEST, &settings);
    parser.data = &theirs;

    llhttp_errno_t result = llhttp_execute(&parser, bytes.data, bytes.length);
    if (result == HPE_PAUSED)
        REQUIRE(llhttp_get_error_pos(&parser) == bytes.data + bytes.length);
    if (result == HPE_OK && author == AUTHOR_PEER && trips_on_tab(&parser, bytes))
        result = HPE_INVALID_TRANSFER_ENCODING;
    if (result == HPE_OK && author == AUTHOR_PEER && ours->head->body == BODY_UNTIL_CLOSE)
        result = llhttp_finish(&parser);

    if (result == HPE_OK || result == HPE_PAUSED) {
        REQUIRE(theirs.whole == (ours->end > 0));
        REQUIRE(slice_equal(buffer_slice(&theirs.body), buffer_slice(&ours->body)));
    } else if (author == AUTHOR_US && result != HPE_INVALID_METHOD && result != HPE_INVALID_URL) {
        fuzz_fail(__FILE__, __LINE__, llhttp_get_error_reason(&parser));
    }
    buffer_free(&theirs.body);
}

#else

void second_opinion_check(struct slice request, struct slice bytes, const struct utterance *ours,
                          enum author author)
{
    (void)request, (void)bytes, (void)ours, (void)author;
}

#endif
