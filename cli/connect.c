/* eclusa connect */
#include "cli/command.h"
#include "cli/proxy_client.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define PATIENCE MINUTE
#define PIECE (64 * KIB)

static const char *proxy_given;

static void explain_refusal(int fd, const struct head *reply)
{
    SCOPED_BUFFER(body);
    size_t length = (size_t)SMALLER(reply->length, PIECE);
    ssize_t count = length ? recv(fd, buffer_reserve(&body, length), length, MSG_WAITALL) : 0;
    CLEANUP(json_decref_at)
    json_t *refusal = count > 0 ? json_loadb(body.data, (size_t)count, 0, NULL) : NULL;
    if (*json_text(refusal, "message"))
        report("%s: %s", json_text(refusal, "error"), json_text(refusal, "message"));
    else
        report("the proxy answered %u %.*s", reply->status, SLICE_ARGS(reply->phrase));
}

static bool is_passing(ssize_t count)
{
    return count >= 0 || errno == EAGAIN || errno == EINTR;
}

/* Returns false at the end of stdin. */
static bool take_input(struct buffer *unsent)
{
    ssize_t count = read(STDIN_FILENO, buffer_reserve(unsent, PIECE), PIECE);
    buffer_commit(unsent, count > 0 ? (size_t)count : 0);
    return count != 0 && is_passing(count);
}

/* Whoever shares stdout may have made it non-blocking. */
static bool give_output(struct slice bytes)
{
    while (bytes.length) {
        ssize_t count = write(STDOUT_FILENO, bytes.data, bytes.length);
        if (!is_passing(count))
            return false;
        if (count < 0)
            poll(&(struct pollfd){.fd = STDOUT_FILENO, .events = POLLOUT}, 1, -1);
        bytes = slice_after(bytes, count > 0 ? (size_t)count : 0);
    }
    return true;
}

/* ssh would show nothing of the reply that it gets on a connection that is inspected. */
static void mention_inspection(struct slice first)
{
    if (slice_starts_with(first, SLICE("HTTP/1.1 400 ")) &&
        slice_contains(first, SLICE("\nProxy-Status: eclusa;")))
        report("the proxy expected TLS or HTTP; other protocols need a rule with \"tunnel: true\"");
}

/* It never waits to send, since the server may be waiting for us to read. */
static bool relay(int fd, struct error *error)
{
    SCOPED_BUFFER(unsent);
    char piece[PIECE];
    for (bool reading = true, heard = false;;) {
        struct slice waiting = buffer_slice(&unsent);
        struct pollfd events[] = {
            {.fd = fd, .events = (short)(POLLIN | (waiting.length ? POLLOUT : 0))},
            {.fd = reading && !waiting.length ? STDIN_FILENO : -1, .events = POLLIN},
        };
        poll(events, COUNT_OF(events), -1);
        ssize_t count = recv(fd, piece, sizeof piece, MSG_DONTWAIT);
        if (count == 0)
            return true;
        if (count > 0 && !heard)
            mention_inspection((struct slice){piece, (size_t)count});
        heard |= count > 0;
        if (!is_passing(count) || (count > 0 && !give_output((struct slice){piece, (size_t)count})))
            return fail_errno(error, "the connection was cut");

        count = waiting.length ? send(fd, waiting.data, waiting.length, MSG_DONTWAIT) : 0;
        if (!is_passing(count))
            return fail_errno(error, "the connection was cut");
        buffer_consume(&unsent, count > 0 ? (size_t)count : 0);
        if (events[1].revents && !(reading = take_input(&unsent)))
            shutdown(fd, SHUT_WR);
    }
}

static enum status connect_through(struct invocation *invocation)
{
    struct error *error = &invocation->error;
    struct authority to;
    CLEANUP(proxy_free) struct proxy proxy;
    if (!proxy_find(&proxy, proxy_given, error) ||
        !host_parse(slice_of(invocation->operands[0]), &to.host, error) ||
        !port_parse(slice_of(invocation->operands[1]), &to.port, error))
        return STATUS_FAILED;

    CLEANUP(head_free_at) struct head *reply = NULL;
    CLEANUP(descriptor_close) int fd = proxy_connect(&proxy, &to, PATIENCE, &reply, error);
    if (fd < 0)
        return STATUS_FAILED;
    if (reply->status == 200)
        return relay(fd, error) ? STATUS_YES : STATUS_FAILED;
    explain_refusal(fd, reply);
    return reply->status < 500 ? STATUS_NO : STATUS_FAILED;
}

const struct command connect_command = {
    .name = "connect",
    .summary = "Join stdin and stdout to a tunnel through the proxy, as ssh's ProxyCommand",
    .operands = "HOST PORT",
    .operands_min = 2,
    .operands_max = 2,
    .description = "It runs inside a sandbox, and needs no home. The policy needs a rule with\n"
                   "\"tunnel: true\". Exits with 1 if the proxy refuses.",
    .example = "ssh -o ProxyCommand='eclusa connect %h %p' git@git.acme.example",
    .options = (struct option[]){PROXY_OPTION(&proxy_given), {0}},
    .needs_no_home = true,
    .run = connect_through,
};
