/*
 * Plain HTTP that is handed to the parent as a request, for those that take no CONNECT for it. This
 * stream stands in front of the one to the parent, and makes it look like the origin's.
 *
 * The parent's own error pages come the same way as the origin's, and may quote our password. Those
 * that say whose they are end the exchange. If there was a password, the others lose their text.
 */
#pragma once

#include "common/host.h"
#include "proxy/http/stream.h"

struct forward {
    struct stream stream, *parent;
    const struct authority *to;
    bool sent_password;
    bool withholding; /* the reply's head has been given, and its body will not be */
    unsigned refusal; /* the parent's status, if that is why the stream broke */
};

/* Returns the stream to use in place of `parent`. It needs no freeing. */
struct stream *forward_start(struct forward *forward, struct stream *parent,
                             const struct authority *to);
