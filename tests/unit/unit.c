#include "tests/unit/unit.h"

#include "proxy/http/parse.h"

void expect_at(const char *label, bool holds, const char *condition, const char *file, int line)
{
    if (!holds)
        print_error("for \"%.300s\":\n", label);
    _assert_true(holds, condition, file, line);
}

void expect_text_at(const char *label, struct slice got, const char *wanted, const char *file,
                    int line)
{
    bool same = slice_is(got, wanted);
    if (!same)
        print_error("got \"%.*s\", not \"%s\"\n", SLICE_ARGS(got), wanted);
    expect_at(label, same, "the texts are equal", file, line);
}

struct address an_address(const char *text)
{
    struct address address = {0};
    expect(text, address_parse(slice_of(text), &address));
    return address;
}

struct range a_range(const char *text)
{
    struct range range = {0};
    struct error error;
    expect(text, range_parse(slice_of(text), &range, &error));
    return range;
}

struct host a_host(const char *text)
{
    struct host host = {0};
    struct error error;
    expect(text, host_parse(slice_of(text), &host, &error));
    return host;
}

struct head *a_request(const char *request)
{
    struct slice line, fields;
    SCOPED_BUFFER(text);
    slice_cut(slice_of(request), '\n', &line, &fields);
    buffer_printf(&text, "%.*s HTTP/1.1\r\nHost: x\r\n%.*s\r\n\r\n", SLICE_ARGS(line),
                  SLICE_ARGS(fields));
    size_t size;
    struct part part =
        head_parse(&(struct head_parser){0}, BLOCK_REQUEST, buffer_slice(&text), &size);
    expect(request, part.kind == PART_HEAD);
    return part.head;
}

void add_repeated(struct buffer *out, const char *text, size_t times)
{
    while (times--)
        buffer_add_string(out, text);
}

size_t draw(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % bound;
}
