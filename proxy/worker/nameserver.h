/* The stub DNS server. It forwards nothing, so a query cannot carry data out. */
#pragma once

#include "proxy/worker/identity.h"

/* Appends the answer to a query. False if the message is not one. */
MUST_USE bool nameserver_answer(const struct peer *peer, struct slice query, struct buffer *answer);

/* Answers one datagram on the socket. False if none was waiting. */
bool nameserver_serve(int fd, struct tenant *owner);

/* If the host is one of the sandbox's stand-in addresses, makes it the name that it stands for. */
void nameserver_recall(const struct tenant *tenant, struct host *host);
