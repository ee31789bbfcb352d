/* What an import keeps as it goes: its memory, clauses, names and messages. */
#include "policy/import/importer.h"

#include "common/grant.h"

#include <stdio.h>

#define QUOTED_MAX 80

void *import_allocate(struct importer *importer, size_t size)
{
    void *memory = allocate(size);
    BUFFER_PUSH(&importer->result->memory, memory);
    return memory;
}

const char *import_keep(struct importer *importer, struct slice text)
{
    return text.length ? memcpy(import_allocate(importer, text.length + 1), text.data, text.length)
                       : NULL;
}

static size_t length_of(const char *text)
{
    return text ? strlen(text) : 0;
}

void import_add(struct importer *importer, struct buffer *clauses, struct clause clause)
{
    /* Clauses share their strings, but the writer goes through each one's. */
    size_t size = length_of(clause.methods) + length_of(clause.paths) + length_of(clause.reason) +
                  length_of(clause.owner);
    if (CLAUSE_COUNT(clauses) == IMPORT_CLAUSES_MAX)
        import_refuse(importer, NULL, "too many hosts: the limit is %d", IMPORT_CLAUSES_MAX);
    if (import_afford(importer, size))
        BUFFER_PUSH(clauses, clause);
}

bool import_claim(struct importer *importer, const char *kind, const char *name)
{
    CLEANUP(string_free) char *key = string_format("%s %s", kind, name);
    if (table_find(&importer->claims, slice_of(key)))
        return false;
    table_insert(&importer->claims, import_allocate(importer, sizeof(struct table_entry)),
                 slice_of(import_keep(importer, slice_of(key))));
    return true;
}

const char *import_identifier(struct importer *importer, struct slice text)
{
    SCOPED_BUFFER(name);
    for (size_t i = 0; i < text.length && buffer_length(&name) < IDENTIFIER_MAX; i++) {
        char c = text.data[i];
        if (ascii_is_alnum(c) || (buffer_length(&name) && strchr("-_.", c)))
            buffer_add_char(&name, c);
        else if (buffer_length(&name) && !slice_ends_with(buffer_slice(&name), SLICE("-")))
            buffer_add_char(&name, '-');
    }
    return buffer_length(&name) ? import_keep(importer, buffer_slice(&name)) : "unnamed";
}

bool import_afford(struct importer *importer, size_t effort)
{
    importer->effort += effort;
    if (importer->effort > IMPORT_EFFORT_MAX)
        import_refuse(importer, NULL, "too many rules depend on one another; import it in parts");
    return !importer->refused;
}

void import_omit(struct importer *importer, const struct node *at, const char *format, ...)
{
    struct error said;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&said, format, arguments);
    va_end(arguments);

    struct buffer *omissions = &importer->result->omissions;
    if (BUFFER_COUNT(omissions, struct omission) == IMPORT_CLAUSES_MAX)
        import_refuse(importer, at, "too much cannot be converted; is it the right format?");
    CLEANUP(string_free) char *place = string_format("%u:%u", at->line, at->column);
    if (importer->refused || !import_claim(importer, place, said.message))
        return;
    struct omission omission = {at->line, at->column, NULL};
    omission.message = import_keep(importer, slice_of(said.message));
    BUFFER_PUSH(omissions, omission);
}

void import_refuse(struct importer *importer, const struct node *at, const char *format, ...)
{
    if (importer->refused)
        return;
    importer->refused = true;

    va_list arguments;
    va_start(arguments, format);
    error_set_list(importer->error, format, arguments);
    va_end(arguments);
    if (at && at->line)
        error_prefix(importer->error, "%s:%u:%u", importer->request->file, at->line, at->column);
    else
        error_prefix(importer->error, "%s", importer->request->file);
}

struct quotation import_quote(struct slice text)
{
    size_t length = 0;
    while (length < SMALLER(text.length, QUOTED_MAX) &&
           slice_is_made_of((struct slice){text.data + length, 1}, "-_./*?[]!"))
        length++;

    struct quotation quotation = {"this entry"};
    if (length && !slice_has(text, '@'))
        snprintf(quotation.text, sizeof quotation.text, "\"%.*s%s\"", (int)length, text.data,
                 length < text.length ? "..." : "");
    return quotation;
}

bool words_have(const char *words, struct slice word)
{
    return slice_lists(slice_of(words), ' ', word);
}

bool words_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

void words_add(struct buffer *words, struct slice word)
{
    if (buffer_length(words))
        buffer_add_char(words, ' ');
    buffer_add(words, word);
}
