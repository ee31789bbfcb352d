#include "policy/yaml.h"

#include "common/table.h"
#include "common/text.h"

#include <iconv.h>
#include <stdlib.h>
#include <yaml.h>

/* What a walk of a subtree would cost, counting every use of an alias. */
struct weight {
    size_t nodes, bytes;
};

struct anchor {
    struct table_entry entry;
    char *name;
    struct node *node;
    struct weight weight;
};

struct parser {
    yaml_parser_t yaml;
    const char *file;
    struct slice text;
    struct document *document;
    struct table anchors;
    struct weight weight;
    uint32_t last_end; /* of the last thing that stands in the text */
    struct error *error;
};

/* A file that starts with ASCII shows its encoding in its first two bytes, mark or no mark. */
static const char *utf16_encoding(struct slice bytes)
{
    if (bytes.length < 2)
        return NULL;
    if (slice_starts_with(bytes, SLICE("\xff\xfe")) || (bytes.data[0] && !bytes.data[1]))
        return "UTF-16LE";
    if (slice_starts_with(bytes, SLICE("\xfe\xff")) || (!bytes.data[0] && bytes.data[1]))
        return "UTF-16BE";
    return NULL;
}

static bool convert_to_utf8(const char *encoding, struct slice bytes, struct buffer *out)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return false;
    size_t size = 2 * bytes.length, room = size;
    char *input = (char *)bytes.data, *output = buffer_reserve(out, size);
    bool converted = iconv(converter, &input, &bytes.length, &output, &room) != (size_t)-1;
    buffer_commit(out, size - room);
    iconv_close(converter);
    return converted;
}

static struct node place(const struct parser *parser, yaml_mark_t mark)
{
    return (struct node){
        .file = parser->file,
        .line = (unsigned)mark.line + 1,
        .column = (unsigned)mark.column + 1,
        .start = (uint32_t)mark.index,
    };
}

static yaml_mark_t mark_at_offset(struct slice text, size_t offset)
{
    struct slice before = slice_first(text, offset), line;
    yaml_mark_t mark = {0};
    for (size_t number = 0; slice_next(&before, '\n', &line); number++)
        mark = (yaml_mark_t){.line = number, .column = line.length};
    return mark;
}

static struct slice line_at(struct slice text, yaml_mark_t mark)
{
    struct slice line = {0};
    for (size_t number = 0; number <= mark.line; number++)
        if (!slice_next(&text, '\n', &line))
            return SLICE("");
    return line;
}

/* What pasting from a web page leaves behind. libyaml may stumble on it a few lines later. */
static bool check_not_pasted(const struct parser *parser, size_t last_line)
{
    struct slice rest = parser->text, line;
    for (size_t number = 0; number <= last_line && slice_next(&rest, '\n', &line); number++) {
        struct node at = place(parser, (yaml_mark_t){.line = number});
        line.length = slice_find(line, '#');
        if (slice_starts_with(line, SLICE("```")))
            return fail_at(&at, parser->error, "this line is Markdown's code fence; remove it");
        if (number + 1 >= last_line && slice_contains(line, SLICE("\xc2\xa0")))
            return fail_at(&at, parser->error, "this line has a no-break space; type it again");
    }
    return true;
}

static bool refuse_wildcard(const struct parser *parser, yaml_mark_t mark)
{
    struct node at = place(parser, mark);
    struct slice line = line_at(parser->text, mark);
    struct slice word =
        slice_first(slice_after(line, text_offset_of_character(line, mark.column)), 80);
    for (const char *end = " ,]}\r"; *end; end++)
        word.length = slice_find(word, *end);
    return fail_at(&at, parser->error, "YAML reads a leading * as an alias; quote it: \"%.*s\"",
                   SLICE_ARGS(word));
}

/* libyaml says what its scanner expected. People need to hear what to change. */
static bool explain_syntax_error(const struct parser *parser)
{
    const yaml_parser_t *yaml = &parser->yaml;
    const char *problem = yaml->problem ? yaml->problem : "out of memory";
    if (yaml->error == YAML_READER_ERROR) {
        struct node at = place(parser, mark_at_offset(parser->text, yaml->problem_offset));
        return fail_at(&at, parser->error, "%s; save the file as UTF-8 text", problem);
    }
    if (yaml->context && strstr(yaml->context, "alias"))
        return refuse_wildcard(parser, yaml->context_mark);

    if (!check_not_pasted(parser, yaml->problem_mark.line))
        return false;

    struct node at = place(parser, yaml->problem_mark);
    struct slice line = line_at(parser->text, yaml->problem_mark);
    if (slice_has(slice_first(line, text_offset_of_character(line, yaml->problem_mark.column + 1)),
                  '\t'))
        return fail_at(&at, parser->error, "YAML allows no tab here; indent with spaces");
    if (slice_contains(line, SLICE("::")))
        return fail_at(&at, parser->error, "%s; an IPv6 address needs quotes: \"[::1]:443\"",
                       problem);
    if (!yaml->context)
        return fail_at(&at, parser->error, "%s; check the indentation, and quote text with \": \"",
                       problem);
    return fail_at(&at, parser->error,
                   "%s %s that starts on line %zu; check the indentation, quotes and brackets",
                   problem, yaml->context, yaml->context_mark.line + 1);
}

static bool next_event(struct parser *parser, yaml_event_t *event)
{
    yaml_event_delete(event);
    return yaml_parser_parse(&parser->yaml, event) || explain_syntax_error(parser);
}

static bool add_weight(struct parser *parser, struct weight weight, yaml_mark_t mark)
{
    parser->weight.nodes += weight.nodes;
    parser->weight.bytes += weight.bytes;
    if (parser->weight.nodes <= YAML_NODES_MAX && parser->weight.bytes <= YAML_SIZE_MAX)
        return true;
    struct node at = place(parser, mark);
    return fail_at(&at, parser->error,
                   "too large with its aliases expanded: the limit is %d values and %zu MiB",
                   YAML_NODES_MAX, YAML_SIZE_MAX / MIB);
}

static struct node *new_node(struct parser *parser, yaml_mark_t mark, struct slice text)
{
    struct node *node = allocate(sizeof *node + text.length + 1);
    *node = place(parser, mark);
    node->text = (struct slice){memcpy(node + 1, text.data, text.length), text.length};
    buffer_add_bytes(&parser->document->nodes, &node, sizeof(struct node *));
    return node;
}

static int compare_keys(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    int order = strcmp(a->text.data, b->text.data);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static bool check_keys(const struct node *mapping, struct error *error)
{
    SCOPED_BUFFER(list);
    for (size_t i = 0; i < mapping->count; i++) {
        if (!node_expect_text(node_key(mapping, i), "a key", error))
            return false;
        buffer_add_bytes(&list, &mapping->items[2 * i], sizeof(struct node *));
    }
    if (mapping->count < 2)
        return true;

    const struct node **keys = BUFFER_ITEMS(&list, const struct node *);
    qsort(keys, mapping->count, sizeof(struct node *), compare_keys);
    for (size_t i = 1; i < mapping->count; i++)
        if (slice_equal(keys[i - 1]->text, keys[i]->text))
            return fail_at(keys[i], error, "duplicate key \"%.80s\"; merge it with line %u's",
                           keys[i]->text.data, keys[i - 1]->line);
    return true;
}

static struct node *read_node(struct parser *parser, const yaml_event_t *event, unsigned depth);

static bool read_collection(struct parser *parser, struct node *node, unsigned depth)
{
    if (depth > YAML_DEPTH_MAX)
        return fail_at(node, parser->error, "nested too deeply: the limit is %d levels",
                       YAML_DEPTH_MAX);

    CLEANUP(yaml_event_delete) yaml_event_t event = {0};
    size_t count = 0;
    for (;; count++) {
        if (!next_event(parser, &event))
            return false;
        if (event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT)
            break;
        if ((count & (count - 1)) == 0) /* full at each power of two */
            node->items = reallocate(node->items, LARGER(2 * count, 1) * sizeof(struct node *));
        node->items[count] = read_node(parser, &event, depth + 1);
        if (!node->items[count])
            return false;
    }
    /* A block's end mark lies at whatever comes next, past any comments. */
    node->inner_end = parser->last_end;
    if (node->flow)
        parser->last_end = (uint32_t)event.end_mark.index;
    node->count = node->kind == NODE_LIST ? count : count / 2;
    return node->kind == NODE_LIST || check_keys(node, parser->error);
}

static bool read_scalar(struct parser *parser, struct node *node, const yaml_event_t *event)
{
    if (slice_has(node->text, '\0'))
        return fail_at(node, parser->error, "text cannot hold a NUL character");
    bool null = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                (!node->text.length || slice_is(node->text, "~") || slice_is(node->text, "null"));
    node->kind = null ? NODE_NULL : NODE_TEXT;
    if (null)
        node->text = SLICE("");
    return true;
}

static struct node *read_alias(struct parser *parser, const yaml_event_t *event)
{
    struct slice name = slice_of((const char *)event->data.alias.anchor);
    struct table_entry *entry = table_find(&parser->anchors, name);
    if (!entry) {
        refuse_wildcard(parser, event->start_mark);
        return NULL;
    }
    struct anchor *anchor = CONTAINER_OF(entry, struct anchor, entry);
    return add_weight(parser, anchor->weight, event->start_mark) ? anchor->node : NULL;
}

/* An anchor exists only once its node is whole, so no node can contain itself. */
static void add_anchor(struct parser *parser, const yaml_char_t *name, struct node *node,
                       struct weight before)
{
    struct anchor *anchor = allocate(sizeof *anchor);
    anchor->name = slice_to_string(slice_of((const char *)name));
    anchor->node = node;
    anchor->weight.nodes = parser->weight.nodes - before.nodes;
    anchor->weight.bytes = parser->weight.bytes - before.bytes;
    table_insert(&parser->anchors, &anchor->entry, slice_of(anchor->name));
}

static void free_anchor(struct table_entry *entry)
{
    struct anchor *anchor = CONTAINER_OF(entry, struct anchor, entry);
    free(anchor->name);
    free(anchor);
}

static struct node *read_node(struct parser *parser, const yaml_event_t *event, unsigned depth)
{
    parser->last_end = (uint32_t)event->end_mark.index;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(parser, event);

    struct slice text = SLICE("");
    const yaml_char_t *anchor, *tag;
    bool flow = false;
    if (event->type == YAML_SCALAR_EVENT) {
        text = (struct slice){(const char *)event->data.scalar.value, event->data.scalar.length};
        anchor = event->data.scalar.anchor;
        tag = event->data.scalar.tag;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        anchor = event->data.sequence_start.anchor;
        tag = event->data.sequence_start.tag;
        flow = event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
    } else {
        anchor = event->data.mapping_start.anchor;
        tag = event->data.mapping_start.tag;
        flow = event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
    }

    struct weight before = parser->weight;
    struct node *node = new_node(parser, event->start_mark, text);
    node->kind = event->type == YAML_SEQUENCE_START_EVENT ? NODE_LIST : NODE_MAPPING;
    node->flow = flow;
    if (tag) {
        error_set(parser->error, "YAML reads a leading ! as a tag, and tags are not used here; "
                                 "to exclude a host, list it under \"deny\"");
        node_locate(node, parser->error);
        return NULL;
    }
    if (!add_weight(parser, (struct weight){1, text.length}, event->start_mark) ||
        !(event->type == YAML_SCALAR_EVENT ? read_scalar(parser, node, event)
                                           : read_collection(parser, node, depth)))
        return NULL;
    node->end = parser->last_end;
    if (anchor)
        add_anchor(parser, anchor, node, before);
    return node;
}

static bool read_stream(struct parser *parser)
{
    struct document *document = parser->document;
    document->root = new_node(parser, (yaml_mark_t){0}, SLICE(""));

    CLEANUP(yaml_event_delete) yaml_event_t event = {0};
    while (next_event(parser, &event)) {
        if (event.type == YAML_STREAM_END_EVENT)
            return true;
        if (event.type != YAML_DOCUMENT_START_EVENT)
            continue;

        struct node *root = next_event(parser, &event) ? read_node(parser, &event, 1) : NULL;
        if (!root)
            return false;
        if (document->root->kind == NODE_NULL)
            document->root = root;
        else if (root->kind != NODE_NULL)
            return fail_at(root, parser->error, "a second document; remove the \"---\" above it");
    }
    return false;
}

bool document_decode(const char *file, struct slice *bytes, struct buffer *converted,
                     struct error *error)
{
    const char *encoding = utf16_encoding(*bytes);
    if (encoding && !convert_to_utf8(encoding, *bytes, converted))
        return fail(error, "%s is not text in UTF-8 or UTF-16; save it as UTF-8", file);
    *bytes = text_skip_marks(encoding ? buffer_slice(converted) : *bytes);
    return true;
}

bool document_parse(struct document *document, const char *file, struct slice bytes,
                    struct error *error)
{
    *document = (struct document){0};
    SCOPED_BUFFER(converted);
    if (!document_decode(file, &bytes, &converted, error))
        return false;

    struct parser parser = {.file = file, .text = bytes, .document = document, .error = error};
    if (!yaml_parser_initialize(&parser.yaml))
        return fail(error, "out of memory");
    yaml_parser_set_input_string(&parser.yaml, (const uint8_t *)parser.text.data,
                                 parser.text.length);
    bool parsed = read_stream(&parser);
    yaml_parser_delete(&parser.yaml);
    table_clear(&parser.anchors, free_anchor);
    return parsed;
}

void document_free(struct document *document)
{
    struct node **nodes = BUFFER_ITEMS(&document->nodes, struct node *);
    for (size_t i = 0; i < BUFFER_COUNT(&document->nodes, struct node *); i++) {
        free(nodes[i]->items);
        free(nodes[i]);
    }
    buffer_free(&document->nodes);
}
