/*
 * Puts the granted secrets into a request. The caller vouches that the request will go only over
 * TLS verified for `host`. Only the places where credentials go are ever read or changed.
 */
#pragma once

#include "common/grant.h"
#include "common/head.h"
#include "common/reason.h"
#include "secrets/secret.h"
#include "secrets/sigv4.h"

struct injection {
    struct head *head;    /* what to send; NULL if that is the request as it is */
    struct buffer values; /* the bytes of the fields marked secret */
    struct buffer target;
    struct buffer sent;  /* the secrets that went in, for `mask_new` */
    struct buffer names; /* of the secrets that went in, separated by commas */
    uint32_t version;    /* of the first of them */
    bool took_shared;    /* one of them was not the sandbox's own */
};

/* Whether `inject` would need the hash of the request's body, to sign it. */
bool inject_needs_body(const struct secrets *secrets, const struct grants *grants,
                       const struct host *host, const struct head *request);

/*
 * Leaves `request` as it was, and it must outlive the injection. Returns why the request must be
 * refused, with the message in `error`, or REASON_NONE. Free the injection in any case. `body` may
 * be NULL unless it is needed.
 */
MUST_USE enum reason inject(const struct secrets *secrets, const struct grants *grants,
                            const struct host *host, const struct head *request,
                            const struct body_hash *body, struct injection *injection,
                            struct error *error);

/* Wipes and drops the head once it has been sent. The names and the version stay. */
void injection_forget_head(struct injection *injection);
void injection_free(struct injection *injection);

/* Some servers merge trailers into the head, so no credential may stand in them either. */
void inject_clean_trailers(const struct secrets *secrets, const struct grants *grants,
                           const struct host *host, struct head *trailers);
