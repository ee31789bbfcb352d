/* Recognises a file's format, has it read and written, and checks the result. */
#include "policy/import/importer.h"

#include "common/text.h"
#include "policy/policy.h"

#include <stdlib.h>

struct format {
    const char *name, *title;
    bool (*recognise)(const struct node *root);
    void (*read)(struct importer *importer, const struct node *root);
};

static const struct format formats[] = {
    {"srt", "srt's settings", srt_recognise, srt_read},
    {"kit", "a Docker Sandboxes kit", kit_recognise, kit_read},
    {"sbx", "Docker Sandboxes' rules", sbx_recognise, sbx_read},
    {"iron-proxy", "iron-proxy's configuration", iron_recognise, iron_read},
    {"smokescreen", "smokescreen's access list", smokescreen_recognise, smokescreen_read},
    {"list", "a list of domains", NULL, NULL}, /* the one that is not YAML or JSON */
};

static const struct format *const list_format = &formats[COUNT_OF(formats) - 1];

static bool find_format(const char *name, const struct format **format, struct error *error)
{
    SCOPED_BUFFER(names);
    for (*format = formats; *format < formats + COUNT_OF(formats); ++*format) {
        if (strcmp((*format)->name, name) == 0)
            return true;
        buffer_printf(&names, "%s%s", *format == formats ? "" : ", ", (*format)->name);
    }
    return fail(error, "there is no format \"%s\"; the formats are %s", name,
                buffer_string(&names));
}

static const struct format *recognise(const struct node *root, struct slice text)
{
    for (const struct format *format = formats; root && format < list_format; format++)
        if (format->recognise(root))
            return format;
    return list_recognise(text) ? list_format : NULL;
}

/* Some of the parser's messages end by quoting the file, which here may hold secrets. */
static bool censor(struct error *error)
{
    static const char *const leads[] = {"quote it", "duplicate key"};
    for (size_t i = 0; i < COUNT_OF(leads); i++) {
        char *found = strstr(error->message, leads[i]);
        if (found)
            found[strlen(leads[i])] = '\0';
    }
    return false;
}

/* The parser does not merge, and what "<<" brings in could be a deny. */
static void refuse_merges(struct importer *importer, const struct node *node)
{
    bool mapping = node->kind == NODE_MAPPING;
    for (size_t i = 0; i < node->count; i++) {
        if (mapping && slice_is(node_key(node, i)->text, "<<"))
            import_refuse(importer, node_key(node, i), "write out the keys that \"<<\" merges in");
        refuse_merges(importer, mapping ? node_value(node, i) : node_item(node, i));
    }
}

/* The value of the "\uNNNN" that `text` starts with, or 0. */
static unsigned unicode_escape(struct slice text)
{
    SCOPED_BUFFER(bytes);
    if (!slice_skip(&text, SLICE("\\u")) || text.length < 4 ||
        !text_decode_hex(&bytes, slice_first(text, 4)))
        return 0;
    return (unsigned)(uint8_t)bytes.data[0] << 8 | (uint8_t)bytes.data[1];
}

/* JSON is YAML, except that it escapes an emoji as two surrogates where YAML has one "\U". */
static struct slice respell_json(struct slice text, struct buffer *out)
{
    if (!slice_starts_with(text, SLICE("{")) && !slice_starts_with(text, SLICE("[")))
        return text;
    while (text.length) {
        unsigned high = unicode_escape(text) - 0xd800;
        unsigned low = unicode_escape(slice_after(text, 6)) - 0xdc00;
        size_t length = text.data[0] == '\\' ? 2 : slice_find(text, '\\');
        if (high < 0x400 && low < 0x400) {
            buffer_printf(out, "\\U%08x", 0x10000 + (high << 10 | low));
            length = 12;
        } else {
            buffer_add(out, slice_first(text, length));
        }
        text = slice_after(text, length);
    }
    return buffer_slice(out);
}

/* `*format` is NULL if it is yet to be recognised. */
static bool read_file(struct importer *importer, const struct format **format)
{
    const char *file = importer->request->file;
    struct error *error = importer->error;
    struct slice text = importer->request->bytes;
    SCOPED_BUFFER(converted);
    if (!document_decode(file, &text, &converted, error))
        return false;

    SCOPED_BUFFER(respelt);
    CLEANUP(document_free) struct document document;
    bool parsed = document_parse(&document, file, respell_json(text, &respelt), error);
    if (!*format)
        *format = recognise(parsed ? document.root : NULL, text);
    if (*format == list_format) {
        *error = (struct error){0};
        (squid_recognise(text) ? squid_read : list_read)(importer, text);
        return !importer->refused;
    }
    if (!parsed)
        return censor(error);
    if (!*format)
        return fail(error, "%s is in no format that eclusa recognises; name one with --from", file);

    refuse_merges(importer, document.root);
    (*format)->read(importer, document.root);
    return !importer->refused;
}

static int compare_omissions(const void *left, const void *right)
{
    const struct omission *a = left, *b = right;
    if (a->line != b->line)
        return a->line < b->line ? -1 : 1;
    if (a->column != b->column)
        return a->column < b->column ? -1 : 1;
    return strcmp(a->message, b->message);
}

static const char *find_warning(const struct importer *importer, const struct format *format)
{
    BUFFER_FOREACH(const struct clause, clause, &importer->clauses)
        if (clause->verdict == VERDICT_ALLOW)
            return NULL;
    return format == list_format
               ? "the policy allows nothing; import just the domains to allow, or their acl lines"
               : "the policy allows nothing";
}

static void importer_free(struct importer *importer)
{
    buffer_free(&importer->clauses);
    buffer_free(&importer->profiles);
    table_clear(&importer->claims, NULL);
}

bool import_convert(const struct import_request *request, struct import *result,
                    struct error *error)
{
    CLEANUP(importer_free)
    struct importer importer = {.request = request, .result = result, .error = error};
    const struct format *format = NULL;
    if ((request->format && !find_format(request->format, &format, error)) ||
        !read_file(&importer, &format))
        return false;

    import_settle_tunnels(&importer);
    if (importer.refused)
        return false;

    result->format = format->name;
    result->warning = find_warning(&importer, format);
    if (buffer_length(&result->omissions))
        qsort(result->omissions.data, BUFFER_COUNT(&result->omissions, struct omission),
              sizeof(struct omission), compare_omissions);
    import_write(&importer, format->title);

    CLEANUP(policy_release_at)
    struct policy *policy = policy_load_text("the result", buffer_slice(&result->policy), error);
    return policy || fail_within(error, "cannot convert %s", request->file);
}

void import_free(struct import *result)
{
    BUFFER_FOREACH(void *, memory, &result->memory)
        free(*memory);
    buffer_free(&result->memory);
    buffer_free(&result->commands);
    buffer_free(&result->omissions);
    buffer_free(&result->policy);
}
