/* What a policy's decision hands to injection: which secrets a request may carry, and how. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define GRANTS_MAX 8
#define IDENTIFIER_MAX 64

/* The one secret that is never granted: the upstream proxy's password. */
#define PROXY_PASSWORD "upstream-proxy"
#define PROXY_PASSWORD_COMMAND "eclusa secret set " PROXY_PASSWORD " --host HOST --basic USER"

/* What becomes of a credential that the client sent, from the most lenient to the strictest. */
enum own_credential {
    OWN_CREDENTIAL_KEEP,
    OWN_CREDENTIAL_REPLACE,
    OWN_CREDENTIAL_DENY,
};

struct grant {
    struct slice secret; /* its name */
    bool optional;
};

struct grants {
    struct grant items[GRANTS_MAX]; /* in order of name */
    size_t count;
    enum own_credential own_credential;
    bool masks; /* the reply is searched for them */
};

/* Checks the name of a secret or a profile; `what` says which, for the message. */
MUST_USE bool identifier_check(struct slice name, const char *what, struct error *error);

bool grants_have(const struct grants *grants, struct slice secret);

/* Appends their names, with commas between. */
void grants_format(struct buffer *out, const struct grants *grants);
