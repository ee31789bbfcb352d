/* The certificates that this worker shows to clients. The keeper, which has the CA, issues them. */
#pragma once

#include "certs/certificate.h"
#include "proxy/net/loop.h"

/* One party's wait for a leaf. All zeroes is one that is not waiting. */
struct leaf_request {
    bool waiting;
    X509 *leaf;              /* once it has stopped waiting; NULL is failure */
    certificate_list *chain; /* what goes with that leaf, or NULL */

    struct task *task;
    LIST_ENTRY(leaf_request) link;
};

/* Every leaf is for this one key. */
MUST_USE bool leaves_set_key(struct slice der);
EVP_PKEY *leaves_key(void);

/* Takes the body of TELL_CHAIN. */
MUST_USE bool leaves_set_chain(struct slice body);

/* Those that are wanted again are asked for again. */
void leaves_forget(void);

/* The leaf may be there when this returns. Otherwise `task` is posted when it is. */
void leaf_request_start(struct leaf_request *request, const struct host *host, struct task *task);

/* Stops waiting, and lets the leaf go. */
void leaf_request_end(struct leaf_request *request);

void leaves_deliver(struct slice host, struct slice der);
