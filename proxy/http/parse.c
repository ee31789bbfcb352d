#include "proxy/http/parse.h"

static flaw parse_version(struct slice text, struct head_parser *parser)
{
    parser->envelope.old_version = parser->envelope.last_on_connection = slice_is(text, "HTTP/1.0");
    return parser->envelope.old_version || slice_is(text, "HTTP/1.1")
               ? NULL
               : "the version is not HTTP/1.1 or 1.0";
}

static flaw parse_request_line(struct slice line, struct head *head, struct head_parser *parser)
{
    struct slice rest, target, version;
    slice_cut(line, ' ', &head->method, &rest);
    flaw wrong = validate_method(head->method);
    if (!wrong && (!slice_cut(rest, ' ', &target, &version) || slice_has(version, ' ')))
        wrong = "the first line is not a method, a target and a version, with one space between";
    if (!wrong)
        wrong = parse_version(version, parser);
    return wrong ? wrong : validate_target(target, head);
}

static flaw parse_status_line(struct slice line, struct head *head, struct head_parser *parser)
{
    struct slice version, rest, code;
    uint64_t status;
    slice_cut(line, ' ', &version, &rest);
    slice_cut(rest, ' ', &code, &head->phrase);
    if (code.length != 3 || !slice_to_number(code, 999, &status) || status < 100 ||
        !http_is_field_value(head->phrase))
        return "the status line is malformed";
    head->status = (unsigned)status;
    return parse_version(version, parser);
}

static flaw parse_first_line(enum block block, struct slice line, struct head *head,
                             struct head_parser *parser)
{
    return block == BLOCK_REQUEST ? parse_request_line(line, head, parser)
                                  : parse_status_line(line, head, parser);
}

static flaw parse_field(struct slice line, struct head *head)
{

    if (line.data[0] == ' ' || line.data[0] == '\t')
        return "a header line is folded, or starts with a space";
    struct slice name, value;
    return validate_field(head, slice_cut(line, ':', &name, &value) ? name : SLICE(""), value);
}

static struct slice take_line(struct slice *text)
{
    struct slice line;
    slice_cut(*text, '\n', &line, text);
    line.length--; /* the scan has seen the CR */
    return line;
}

static flaw parse_block(struct head_parser *parser, enum block block, struct slice text,
                        struct head *head)
{
    flaw wrong = NULL;
    if (block != BLOCK_TRAILERS)
        wrong = parse_first_line(block, take_line(&text), head, parser);
    for (struct slice line; !wrong && text.length && (line = take_line(&text)).length;)
        wrong = parse_field(line, head);
    return wrong ? wrong : validate_block(head, block, &parser->envelope);
}

/* Looks at a block that has not ended, so that another protocol is refused without a wait. */
static struct part check_beginning(struct head_parser *parser, enum block block, struct slice input,
                                   size_t lines_before)
{
    flaw wrong = NULL;
    struct head scratch = {0};
    struct slice method = slice_first(input, METHOD_LENGTH_MAX + 1), rest = input;
    method.length = slice_find(method, ' ');

    if (block != BLOCK_TRAILERS && parser->lines && !lines_before)
        wrong = parse_first_line(block, take_line(&rest), &scratch, parser);
    else if (block == BLOCK_REQUEST && !parser->lines && input.length && !slice_is(input, "\r"))
        wrong = validate_method(method);
    if (!wrong && block == BLOCK_REQUEST && !parser->lines && input.length >= HEAD_SIZE_MAX)
        wrong = target_too_long;
    if (wrong)
        return part_faulty(wrong);
    if (input.length >= HEAD_SIZE_MAX)
        return part_faulty(head_too_long);
    return (struct part){.kind = PART_NONE};
}

struct part head_parse(struct head_parser *parser, enum block block, struct slice input,
                       size_t *size)
{
    size_t lines_before = parser->lines;
    input = slice_first(input, HEAD_SIZE_MAX);
    for (;;) {
        size_t end = parser->scanned + slice_find(slice_after(input, parser->scanned), '\n');
        if (end == input.length) {
            parser->scanned = end;
            return check_beginning(parser, block, input, lines_before);
        }
        if (end == 0 || input.data[end - 1] != '\r')
            return part_faulty("a line ends with LF alone, not CR LF");
        parser->scanned = end + 1;
        if (end == 1 || input.data[end - 2] == '\n')
            break;
        if (++parser->lines > HEAD_FIELDS_MAX + 1)
            return part_faulty(too_many_fields);
    }

    *size = parser->scanned;
    struct slice text = slice_first(input, *size);
    CLEANUP(head_free_at) struct head *head = head_new(parser->lines + 1, &text);
    parser->scanned = parser->lines = 0;
    flaw wrong = parse_block(parser, block, text, head);
    return wrong ? part_faulty(wrong) : (struct part){.kind = PART_HEAD, .head = TAKE(head)};
}
