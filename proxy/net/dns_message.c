#include "proxy/net/dns_message.h"

#include "common/wire.h"

#define HEADER_SIZE 12
#define FLAG_ANSWER 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_AUTHORITATIVE 0x0400
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define POINTER 0xc000
#define TYPE_A 1
#define CLASS_INTERNET 1

/* A question's name comes first in its message, so there is nothing for a pointer to point at. */
static bool read_name(struct cursor *cursor, struct host *name)
{
    SCOPED_BUFFER(text);
    struct error unused;
    bool plain = true;
    for (struct slice label; (label = cursor_counted(cursor, 1)).length;) {
        cursor->broken |=
            label.length > HOST_LABEL_MAX || buffer_length(&text) + label.length > HOST_LENGTH_MAX;
        plain &= slice_is_made_of(label, "-_");
        buffer_add(&text, label);
        buffer_add_char(&text, '.');
    }
    return plain && host_parse(buffer_slice(&text), name, &unused) && !name->literal;
}

bool dns_read_query(struct slice message, struct dns_question *question)
{
    struct cursor cursor = {message, false};
    *question = (struct dns_question){.id = (uint16_t)cursor_number(&cursor, 2)};
    question->flags = (uint16_t)cursor_number(&cursor, 2);
    uint64_t count = cursor_number(&cursor, 2);
    cursor_bytes(&cursor, 6); /* the counts of the other sections, which are ignored */
    if (cursor.broken || question->flags & FLAG_ANSWER)
        return false;

    struct slice section = cursor.rest;
    bool is_host = read_name(&cursor, &question->name);
    uint64_t type = cursor_number(&cursor, 2), class = cursor_number(&cursor, 2);
    if (count == 1 && !cursor.broken)
        question->section = slice_first(section, section.length - cursor.rest.length);
    question->wants_ipv4 = type == TYPE_A && class == CLASS_INTERNET;
    question->code = question->flags & FLAG_OPCODE ? DNS_NOT_IMPLEMENTED
                     : !question->section.length   ? DNS_FORMAT_ERROR
                     : is_host                     ? DNS_NO_ERROR
                                                   : DNS_NO_SUCH_NAME;
    return true;
}

void dns_write_answer(struct buffer *out, const struct dns_question *question, enum dns_code code,
                      const struct address *address, uint32_t seconds)
{
    unsigned echoed = question->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED);
    wire_put_number(out, question->id, 2);
    wire_put_number(out,
                    FLAG_ANSWER | FLAG_AUTHORITATIVE | FLAG_RECURSION_AVAILABLE | echoed | code, 2);
    wire_put_number(out, question->section.length > 0, 2);
    wire_put_number(out, address != NULL, 2);
    wire_put_number(out, 0, 4);
    buffer_add(out, question->section);
    if (!address)
        return;
    wire_put_number(out, POINTER | HEADER_SIZE, 2);
    wire_put_number(out, TYPE_A, 2);
    wire_put_number(out, CLASS_INTERNET, 2);
    wire_put_number(out, seconds, 4);
    wire_put_number(out, 4, 2);
    buffer_add_bytes(out, address->bytes + sizeof address->bytes - 4, 4);
}
