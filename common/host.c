#include "common/host.h"

#include <idn2.h>

#define QUOTED_MAX 80

static bool refuse(struct slice text, const char *why, struct error *error)
{
    return fail(error, "\"%.*s\" is not a valid host: %s",
                SLICE_ARGS(slice_first(text, QUOTED_MAX)), why);
}

/* Some resolvers read "2130706433", "0x7f.1" and "0177.0.0.1" as addresses. */
static bool looks_numeric(struct slice label)
{
    bool hexadecimal = slice_skip(&label, SLICE("0x"));
    for (size_t i = 0; i < label.length; i++)
        if (hexadecimal ? ascii_hex_value(label.data[i]) < 0 : !ascii_is_digit(label.data[i]))
            return false;
    return true;
}

void host_from_address(struct address address, struct host *host)
{
    struct address_text text = address_text(address);
    host->address = address;
    host->literal = true;
    host->length = (uint8_t)strlen(text.text);
    memcpy(host->name, text.text, host->length + 1U);
}

static bool parse_ipv6(struct slice text, struct host *host, struct error *error)
{
    struct slice inside = text;
    if ((slice_skip(&inside, SLICE("[")) && !slice_chop(&inside, SLICE("]"))) ||
        !slice_has(inside, ':') || !address_parse(inside, &host->address))
        return refuse(text, "it is neither a name nor an IPv6 address", error);
    host_from_address(host->address, host);
    return true;
}

static bool parse(struct slice text, bool wild, struct host *host, struct error *error)
{
    if (slice_starts_with(text, SLICE("[")) || slice_has(text, ':'))
        return parse_ipv6(text, host, error);

    struct slice name = text;
    slice_chop(&name, SLICE("."));
    if (!name.length || name.length > HOST_LENGTH_MAX)
        return refuse(text, name.length ? "it is over 253 characters long" : "it is empty", error);
    for (size_t i = 0; i < name.length; i++) {
        char c = host->name[i] = ascii_lower(name.data[i]);
        if (!ascii_is_alnum(c) && c != '.' && c != '-' && c != '_' && !(wild && c == '*'))
            return refuse(text, "a name holds only letters, digits, \"-\", \"_\" and dots", error);
    }
    host->name[name.length] = '\0';
    host->length = (uint8_t)name.length;
    host->literal = false;

    struct slice rest = host_name(host), label = {0};
    while (slice_next(&rest, '.', &label))
        if (!label.length || label.length > HOST_LABEL_MAX)
            return refuse(text, "each part between dots holds 1 to 63 characters", error);

    if (looks_numeric(label)) {
        if (!address_parse(text, &host->address))
            return refuse(text, "a numeric host is four decimal numbers, such as 192.0.2.7", error);
        host_from_address(host->address, host);
    }
    return true;
}

bool host_parse(struct slice text, struct host *host, struct error *error)
{
    return parse(text, false, host, error);
}

bool host_parse_wild(struct slice text, struct host *host, struct error *error)
{
    return parse(text, true, host, error);
}

static bool is_ascii(struct slice text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] & 0x80)
            return false;
    return true;
}

static bool add_punycode(struct slice label, struct buffer *out, struct error *error)
{
    if (slice_has(label, '*') || slice_has(label, '\0'))
        return refuse(label, "an accented label cannot hold a wildcard", error);

    CLEANUP(string_free) char *typed = slice_to_string(label);
    uint8_t *ascii;
    int result = idn2_lookup_u8((uint8_t *)typed, &ascii, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL);
    if (result != IDN2_OK)
        return refuse(label, idn2_strerror(result), error);

    /* Mapping turns look-alikes into "*" or ":", which a reviewer would not have seen as such. */
    bool plain = slice_is_made_of(slice_of((char *)ascii), "-_.");
    buffer_add_string(out, (char *)ascii);
    idn2_free(ascii);
    return plain || refuse(label, "it holds a character that no name can", error);
}

bool host_to_ascii(struct slice text, struct buffer *out, struct error *error)
{
    struct slice label;
    while (slice_next(&text, '.', &label)) {
        if (is_ascii(label))
            buffer_add(out, label);
        else if (!add_punycode(label, out, error))
            return false;
        if (text.data)
            buffer_add_char(out, '.');
    }
    return true;
}

void authority_split(struct slice text, struct slice *host, struct slice *port)
{
    *host = text;
    bool has_colon = slice_next_back(host, ':', port) && host->data;
    if (!has_colon || (slice_has(*host, ':') && !slice_ends_with(*host, SLICE("]")))) {
        *host = text;
        *port = (struct slice){0};
    }
}

bool port_parse(struct slice text, uint16_t *port, struct error *error)
{
    uint64_t number;
    if (!slice_to_number(text, UINT16_MAX, &number) || number == 0)
        return fail(error, "\"%.*s\" is not a port from 1 to 65535",
                    SLICE_ARGS(slice_first(text, QUOTED_MAX)));
    *port = (uint16_t)number;
    return true;
}

bool authority_parse(struct slice text, struct authority *authority, struct error *error)
{
    return authority_parse_or(text, 0, authority, error);
}

bool authority_parse_or(struct slice text, uint16_t usual_port, struct authority *authority,
                        struct error *error)
{
    struct slice host, port;
    authority_split(text, &host, &port);
    if (slice_has(text, '@'))
        return fail(error, "a host cannot have a user name or a password before it");
    if (slice_has(host, ':') && host.data[0] != '[')
        return refuse(text, "an IPv6 address goes in brackets", error);
    authority->port = usual_port;
    return host_parse(host, &authority->host, error) &&
           (!port.data || port_parse(port, &authority->port, error));
}

void authority_format(struct buffer *out, const struct authority *authority, uint16_t usual_port)
{
    const struct host *host = &authority->host;
    buffer_printf(out, slice_has(host_name(host), ':') ? "[%s]" : "%s", host->name);
    if (authority->port != usual_port)
        buffer_printf(out, ":%u", authority->port);
}
