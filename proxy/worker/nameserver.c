#include "proxy/worker/nameserver.h"

#include "proxy/net/dns_message.h"
#include "proxy/worker/stand_in.h"
#include "proxy/worker/worker.h"

#include <netinet/in.h>

#define ANSWER_SECONDS 10

static struct stand_ins *book_of(const struct tenant *tenant)
{
    return slots_at(&worker.stand_ins, tenant->tenancy.slot);
}

bool nameserver_answer(const struct peer *peer, struct slice query, struct buffer *answer)
{
    struct dns_question question;
    if (!dns_read_query(query, &question))
        return false;

    /* A query has no password, and a stand-in gives nothing away, so an address is sign enough. */
    const struct tenant *tenant = peer->claimant ? peer->claimant : identify(peer, NULL);
    enum dns_code code = tenant && !tenant->gone ? question.code : DNS_REFUSED;
    if (code == DNS_REFUSED && question.wants_ipv4 &&
        slice_is(host_name(&question.name), PROBE_HOST)) {
        /* Whoever asks may learn that this is the stub. */
        dns_write_answer(answer, &question, DNS_NO_ERROR, &STAND_IN_RANGE.first, 0);
        return true;
    }
    if (code != DNS_NO_ERROR || !question.wants_ipv4) {
        dns_write_answer(answer, &question, code, NULL, 0);
        return true;
    }
    struct address address = host_is_localhost(&question.name)
                                 ? address_loopback(true)
                                 : stand_in_for(book_of(tenant), &question.name);
    dns_write_answer(answer, &question, code, &address, ANSWER_SECONDS);
    return true;
}

bool nameserver_serve(int fd, struct tenant *owner)
{
    char query[DNS_QUERY_MAX];
    struct sockaddr_storage sender = {0};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    } destination;
    struct iovec data = {query, sizeof query};
    struct msghdr message = {
        .msg_name = &sender,
        .msg_namelen = sizeof sender,
        .msg_iov = &data,
        .msg_iovlen = 1,
        .msg_control = &destination,
        .msg_controllen = sizeof destination,
    };
    ssize_t length = recvmsg(fd, &message, 0);
    if (length < 0)
        return false;

    CLEANUP(peer_forget) struct peer peer;
    SCOPED_BUFFER(answer);
    peer_describe(&peer, (struct sockaddr *)&sender, owner);
    if (nameserver_answer(&peer, (struct slice){query, (size_t)length}, &answer)) {
        /* Handing the destination back makes it the answer's source, as the client expects. */
        data = (struct iovec){answer.data, buffer_length(&answer)};
        sendmsg(fd, &message, 0);
    }
    return true;
}

void nameserver_recall(const struct tenant *tenant, struct host *host)
{
    struct host name;
    if (worker.settings.answers_dns && host->literal &&
        stand_in_name(book_of(tenant), host->address, &name))
        *host = name;
}
