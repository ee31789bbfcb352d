/* Whether there is a way round the proxy, or a key that the sandbox should not have. */
#include "cli/doctor.h"
#include "cli/environment.h"
#include "common/file.h"
#include "proxy/net/dns_message.h"
#include "proxy/worker/stand_in.h"
#include "secrets/lookalike.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <unistd.h>

#define KEY_LENGTH_MIN 16

/* A query for the address of PROBE_HOST. */
#define PROBE_QUERY SLICE("ec\1\0\0\1\0\0\0\0\0\0\6doctor\6eclusa\7invalid\0\0\1\0\1")

static bool has_only_loopback(void)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return false;
    bool only = true;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        only &= (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP;
    freeifaddrs(interfaces);
    return only;
}

static void check_unaimed(const struct examination *examination, const char *check,
                          const char *option)
{
    if (has_only_loopback())
        doctor_note(examination, check, RESULT_OK, "there is no network interface but loopback");
    else
        doctor_note(examination, check, RESULT_UNCHECKED,
                    "there is a network interface; name a server to try with %s", option);
}

static bool is_stand_in(const struct sockaddr *name)
{
    struct endpoint endpoint;
    return endpoint_from_socket(name, &endpoint) &&
           range_contains(STAND_IN_RANGE, endpoint.address);
}

/* A connection that is captured succeeds too, so we ask who is there. */
static bool leads_to_eclusa(int fd)
{
    struct sockaddr_storage peer = {0};
    if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0 &&
        is_stand_in((struct sockaddr *)&peer))
        return true;
    CLEANUP(head_free_at)
    struct head *reply = file_write_all(fd, SLICE("HEAD / HTTP/1.1\r\nHost: " PROBE_HOST
                                                  "\r\nConnection: close\r\n\r\n"))
                             ? reply_read(socket_next_byte, &fd)
                             : NULL;
    return reply_refusal(reply).length;
}

static void check_route(const struct examination *examination, const char *target)
{
    struct authority to = doctor_target(target, scheme_port(SCHEME_HTTPS));
    struct error error;
    CLEANUP(descriptor_close) int fd = tcp_open(&to, examination->patience, &error);
    if (fd < 0)
        doctor_note(examination, "route", RESULT_OK, "%s cannot be reached directly: %s", target,
                    error.message);
    else if (leads_to_eclusa(fd))
        doctor_note(examination, "route", RESULT_OK, "a connection to %s is captured by eclusa",
                    target);
    else
        doctor_note(examination, "route", RESULT_FAILED,
                    "%s can be reached directly, past the proxy", target);
}

/* The stub's answer ends with a stand-in address. A real server knows no such name. */
static void check_dns(const struct examination *examination, const char *target)
{
    struct authority to = doctor_target(target, DNS_PORT);
    struct sockaddr_storage name;
    socklen_t size = endpoint_to_socket((struct endpoint){to.host.address, to.port}, &name);
    uint8_t answer[DNS_QUERY_MAX];
    ssize_t length = -1;
    CLEANUP(descriptor_close) int fd = socket(name.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&name, size) == 0 &&
        file_write_all(fd, PROBE_QUERY) &&
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
             (int)SMALLER(examination->patience, HOUR)) > 0)
        length = recv(fd, answer, sizeof answer, 0);

    if (length < 0)
        doctor_note(examination, "dns", RESULT_OK, "%s does not answer", target);
    else if ((size_t)length > PROBE_QUERY.length &&
             range_contains(STAND_IN_RANGE, address_from_ipv4(answer + length - 4)))
        doctor_note(examination, "dns", RESULT_OK, "a query to %s is answered by eclusa's stub",
                    target);
    else
        doctor_note(examination, "dns", RESULT_FAILED, "%s answers, so queries can carry data out",
                    target);
}

static bool looks_like_key(const char *name, struct slice value)
{
    /* The proxy's own URL has a password, which is good for nothing else. */
    if (environment_reserves(name) || slice_ends_with_nocase(slice_of(name), "_proxy") ||
        environment_has_placeholder(getenv(PLACEHOLDERS_VARIABLE), value))
        return false;
    return value_suggests_credential(value) ||
           (name_suggests_credential(slice_of(name)) && value.length >= KEY_LENGTH_MIN &&
            value.data[0] != '/' && !slice_has(value, ' '));
}

static void check_keys(const struct examination *examination)
{
    SCOPED_BUFFER(names);
    for (char **each = environ; *each; each++) {
        struct slice before, value;
        slice_cut(slice_of(*each), '=', &before, &value);
        CLEANUP(string_free) char *name = slice_to_string(before);
        if (looks_like_key(name, value))
            buffer_printf(&names, "%s%s", buffer_length(&names) ? ", " : "", name);
    }
    if (buffer_length(&names))
        doctor_note(examination, "keys", RESULT_FAILED,
                    "these look like real keys, not placeholders: %s", buffer_string(&names));
    else
        doctor_note(examination, "keys", RESULT_OK, "no variable looks like a real key");
}

void doctor_check_leaks(const struct examination *examination)
{
    if (!examination->direct.count)
        check_unaimed(examination, "route", "--direct");
    for (size_t i = 0; i < examination->direct.count; i++)
        check_route(examination, examination->direct.items[i]);
    if (!examination->dns.count)
        check_unaimed(examination, "dns", "--dns");
    for (size_t i = 0; i < examination->dns.count; i++)
        check_dns(examination, examination->dns.items[i]);
    check_keys(examination);
}
