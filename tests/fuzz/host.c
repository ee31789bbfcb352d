/* Hosts, ports, ranges and URLs: each has one spelling, and no resolver reads a name otherwise. */
#include "common/host.h"
#include "common/url.h"
#include "tests/fuzz/fuzz.h"

#include <arpa/inet.h>

#define FUZZ_RUNS 100000
#define FUZZ_LENGTH_MAX 400

static struct error error;

static void check_canonical(const struct host *host)
{
    struct host again;
    REQUIRE(host->length && host->length == strlen(host->name));
    REQUIRE(host_parse(host_name(host), &again, &error));
    REQUIRE(host_equal(host, &again) && host->literal == again.literal);

    if (host->literal) {
        char text[INET6_ADDRSTRLEN];
        bool ipv4 = address_is_ipv4(host->address);
        inet_ntop(ipv4 ? AF_INET : AF_INET6, host->address.bytes + (ipv4 ? 12 : 0), text,
                  sizeof text);
        REQUIRE(slice_is(host_name(host), text) && address_equal(host->address, again.address));
    } else {
        REQUIRE(strspn(host->name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == host->length);
        REQUIRE(!inet_aton(host->name, &(struct in_addr){0}));
    }
}

static void check_host(struct slice text)
{
    SCOPED_BUFFER(upper);
    for (size_t i = 0; i < text.length; i++)
        buffer_add_char(&upper, ascii_upper(text.data[i]));

    struct host host, shouted, wild;
    bool valid = host_parse(text, &host, &error);
    REQUIRE(host_parse(buffer_slice(&upper), &shouted, &error) == valid);
    REQUIRE(host_parse_wild(text, &wild, &error) == valid || slice_has(text, '*'));
    if (valid) {
        check_canonical(&host);
        REQUIRE(host_equal(&host, &shouted) && host_equal(&host, &wild));
    }
}

static void check_authority(struct slice text)
{
    struct authority read, again;
    if (!authority_parse(text, &read, &error))
        return;
    check_canonical(&read.host);
    SCOPED_BUFFER(written);
    authority_format(&written, &read, 0);
    REQUIRE(authority_parse(buffer_slice(&written), &again, &error));
    REQUIRE(host_equal(&read.host, &again.host) && read.port == again.port);
}

static void check_range(struct slice text)
{
    struct range read, again;
    if (!range_parse(text, &read, &error))
        return;
    REQUIRE(range_contains(read, read.first));
    REQUIRE(range_parse(slice_of(range_text(read).text), &again, &error));
    REQUIRE(address_equal(read.first, again.first) && read.bits == again.bits);
}

/* No accented label turns into a wildcard or a port. */
static void check_punycode(struct slice text)
{
    SCOPED_BUFFER(out);
    if (!host_to_ascii(text, &out, &error))
        return;
    struct slice ascii = buffer_slice(&out);
    for (size_t i = 0; i < ascii.length; i++)
        REQUIRE(!(ascii.data[i] & 0x80));
    REQUIRE(slice_count(ascii, '*') == slice_count(text, '*'));
    REQUIRE(slice_count(ascii, ':') <= slice_count(text, ':'));
}

static void check_url(struct slice text)
{
    struct url url;
    if (!url_split(text, &url))
        return;
    size_t start = strlen(scheme_name(url.scheme)) + strlen("://");
    REQUIRE(start + url.authority.length + url.target.length == text.length);
    REQUIRE(!slice_has(url.authority, '/') && !slice_has(url.authority, '?'));
    REQUIRE(slice_starts_with(target_path(url.target), SLICE("/")));
    check_authority(url.authority);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = fuzz_slice(data, size);
    check_host(text);
    check_authority(text);
    check_range(text);
    check_punycode(text);
    check_url(text);
    return 0;
}
