#include "policy/inquiry.h"

#include "common/clock.h"
#include "policy/explain.h"

/* Reads a URL as a client would: no fragment, HTTPS if there is no scheme. */
static bool read_url(struct slice text, struct url *url, struct error *error)
{
    text.length = slice_find(text, '#');
    size_t end = SMALLER(slice_find(text, '/'), slice_find(text, '?'));
    if (url_split(text, url)) {
        struct slice host, port;
        authority_split(url->authority, &host, &port);
        return url->scheme != SCHEME_TCP || port.data ||
               fail(error, "a tunnel needs a port: tcp://HOST:PORT");
    }
    *url = (struct url){SCHEME_HTTPS, slice_first(text, end), slice_after(text, end)};
    return (slice_has(url->authority, '.') && !slice_contains(text, SLICE("://"))) ||
           fail(error, "\"%.*s\" is not a URL that starts with https://, http:// or tcp://",
                SLICE_ARGS(text));
}

static bool read_authority(const struct url *url, struct authority *to, struct error *error)
{
    struct slice host, port;
    SCOPED_BUFFER(ascii);
    authority_split(url->authority, &host, &port);
    if (!host_to_ascii(host, &ascii, error))
        return false;
    buffer_add(&ascii, slice_after(url->authority, host.length));
    return authority_parse_or(buffer_slice(&ascii), scheme_port(url->scheme), to, error);
}

static bool read_facts(struct inquiry *inquiry, const struct inquiry_words *words,
                       struct error *error)
{
    struct place *place = &inquiry->atlas.supposed;
    struct host host = {0};
    bool whole_day;
    inquiry->has_address = words->address.length > 0;
    if (inquiry->has_address && (!host_parse(words->address, &host, error) || !host.literal))
        return fail(error, "%saddress: \"%.*s\" is not an IP address", words->dashes,
                    SLICE_ARGS(words->address));
    inquiry->address = host.address;
    if (words->at.length && !clock_parse(words->at, &inquiry->question.now, &whole_day, error))
        return fail_within(error, "%sat", words->dashes);
    if (words->country.length && !country_parse(words->country, place, error))
        return fail_within(error, "%scountry", words->dashes);
    return !words->asn.length || asn_parse(words->asn, place, error) ||
           fail_within(error, "%sasn", words->dashes);
}

bool inquiry_read(struct inquiry *inquiry, const struct inquiry_words *words, struct error *error)
{
    struct question *question = &inquiry->question;
    struct head request = {.method = words->method.data ? words->method : SLICE("GET")};
    question->machine = &inquiry->machine;
    question->atlas = &inquiry->atlas;
    if (!http_is_token(request.method))
        return fail(error, "\"%.*s\" is not a method; it goes before the URL",
                    SLICE_ARGS(request.method));
    if (slice_is_nocase(request.method, "WEBSOCKET")) {
        request.method = SLICE("GET");
        request.websocket = true;
    }
    if (!read_url(words->url, &request.url, error) || !read_facts(inquiry, words, error))
        return false;

    struct error flaw;
    question->scheme = request.url.scheme;
    if (!read_authority(&request.url, &question->to, &flaw) ||
        (question->scheme != SCHEME_TCP && !question_set_request(question, &request, &flaw)))
        inquiry->malformed = flaw;
    return true;
}

void inquiry_free(struct inquiry *inquiry)
{
    question_free(&inquiry->question);
}

void inquiry_decide(const struct inquiry *inquiry, const struct policy *policy,
                    struct decision *decision, struct buffer *message)
{
    const struct address *address = inquiry->has_address ? &inquiry->address : NULL;
    if (inquiry->malformed.message[0]) {
        *decision = (struct decision){.verdict = VERDICT_DENY, .reason = REASON_BAD_REQUEST};
        if (message)
            buffer_printf(message, "%s.", inquiry->malformed.message);
        return;
    }
    policy_rehearse(policy, &inquiry->question, address, decision);
    if (message)
        decision_explain(policy, &inquiry->question, address, decision, message);
}
