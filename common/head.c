#include "common/head.h"

#include "common/scan.h"
#include "common/text.h"

#include <assert.h>
#include <stdlib.h>

struct head *head_new(size_t capacity, struct slice *text)
{
    size_t size = sizeof(struct head) + capacity * sizeof(struct field);
    struct head *head = reallocate(NULL, size + (text ? text->length : 0));
    *head = (struct head){.capacity = capacity};
    if (text)
        text->data = memcpy((char *)head + size, text->data, text->length);
    return head;
}

void head_free(struct head *head)
{
    free(head);
}

struct head *head_derive(const struct head *original, size_t capacity)
{
    struct head *head = head_new(capacity, NULL);
    *head = *original;
    head->count = 0;
    head->capacity = capacity;
    return head;
}

struct head *head_copy_fields(const struct head *original)
{
    SCOPED_BUFFER(all);
    for (size_t i = 0; i < original->count; i++) {
        buffer_add(&all, original->fields[i].name);
        buffer_add(&all, original->fields[i].value);
    }
    struct slice text = buffer_slice(&all);
    struct head *head = head_new(original->count, &text);
    for (size_t i = 0; i < original->count; i++) {
        struct field field = original->fields[i];
        field.name.data = text.data;
        field.value.data = text.data + field.name.length;
        text = slice_after(text, field.name.length + field.value.length);
        head_add(head, field);
    }
    return head;
}

bool head_is_grpc(const struct head *head)
{
    for (const struct field *field = head->fields; field < head->fields + head->count; field++) {
        struct slice type = field->value;
        if (slice_is_nocase(field->name, "content-type"))
            return slice_skip(&type, SLICE("application/grpc")) &&
                   (!type.length || strchr("+;", type.data[0]));
    }
    return false;
}

void head_add(struct head *head, struct field field)
{
    assert(head->count < head->capacity);
    head->fields[head->count++] = field;
}

void head_remove(struct head *head, size_t index)
{
    head->count--;
    memmove(&head->fields[index], &head->fields[index + 1],
            (head->count - index) * sizeof(struct field));
}

const struct field *head_find(const struct head *head, enum field_kind kind)
{
    for (size_t i = 0; i < head->count; i++)
        if (head->fields[i].kind == kind)
            return &head->fields[i];
    return NULL;
}

enum field_kind field_kind_of(struct slice name)
{
#define KNOWN(literal, kind)                 \
    {                                        \
        {literal, sizeof(literal) - 1}, kind \
    }
    static const struct {
        struct slice name;
        enum field_kind kind;
    } known[] = {
        KNOWN("host", FIELD_HOST),
        KNOWN("content-length", FIELD_CONTENT_LENGTH),
        KNOWN("transfer-encoding", FIELD_TRANSFER_ENCODING),
        KNOWN("te", FIELD_TE),
        KNOWN("connection", FIELD_CONNECTION),
        KNOWN("upgrade", FIELD_UPGRADE),
        KNOWN("proxy-authorization", FIELD_PROXY_AUTHORIZATION),
        KNOWN("proxy-authenticate", FIELD_HOP_BY_HOP),
        KNOWN("proxy-connection", FIELD_HOP_BY_HOP),
        KNOWN("keep-alive", FIELD_HOP_BY_HOP),
        KNOWN("x-http-method-override", FIELD_METHOD_OVERRIDE),
        KNOWN("x-http-method", FIELD_METHOD_OVERRIDE),
        KNOWN("x-method-override", FIELD_METHOD_OVERRIDE),
    };
#undef KNOWN

#pragma GCC unroll 16
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (known[i].name.length != name.length ||
            known[i].name.data[0] != ascii_lower(name.data[0]))
            continue;
        /* An override is read by the application, the others by whatever frames the message. */
        if (known[i].kind == FIELD_METHOD_OVERRIDE ? field_name_equal(name, known[i].name)
                                                   : slice_equal_nocase(name, known[i].name))
            return known[i].kind;
    }
    return FIELD_OTHER;
}

static char fold_name_character(char c)
{
    return (char)(c == '_' ? '-' : ascii_lower(c));
}

bool field_name_equal(struct slice a, struct slice b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (fold_name_character(a.data[i]) != fold_name_character(b.data[i]))
            return false;
    return true;
}

bool http_is_token(struct slice text)
{
    static bool in_token[UINT8_MAX + 1];
    if (!in_token['a'])
        for (size_t c = 0; c < COUNT_OF(in_token); c++)
            in_token[c] = slice_is_made_of((struct slice){&(char){(char)c}, 1}, "-!#$%&'*+.^_`|~");

    bool valid = text.length > 0;
    for (size_t i = 0; i < text.length; i++)
        valid &= in_token[(uint8_t)text.data[i]];
    return valid;
}

bool http_is_field_value(struct slice text)
{
    for (size_t at; (at = scan_for_control(text)) < text.length; text = slice_after(text, at + 1))
        if (text.data[at] != '\t')
            return false;
    return true;
}

bool http_list_next(struct slice *list, struct slice *element)
{
    while (slice_next(list, ',', element)) {
        *element = slice_trim(*element);
        if (element->length)
            return true;
    }
    return false;
}

bool http_list_has(struct slice list, struct slice element)
{
    struct slice candidate;
    while (http_list_next(&list, &candidate))
        if (slice_equal_nocase(candidate, element))
            return true;
    return false;
}

bool http_decode_basic(struct slice value, struct buffer *pair)
{
    struct slice scheme, encoded;
    return slice_cut(value, ' ', &scheme, &encoded) && slice_is_nocase(scheme, "Basic") &&
           text_decode_base64(pair, slice_trim(encoded));
}
