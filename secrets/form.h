/* The form in which a request carries a credential: a header, a query's key, or a signature. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define FORM_LENGTH_MAX KIB

/* The store holds these numbers. */
enum form_kind {
    FORM_HEADER = 1, /* `text` is a template: "X-Api-Key: {}" */
    FORM_BASIC = 2,  /* `text` is the user, and the credential is the password */
    FORM_QUERY = 3,  /* `text` is the key */
    FORM_AWS = 4,    /* Signature Version 4; `text` is empty, and the value is as in aws_keys.h */
};

struct form {
    enum form_kind kind;
    struct slice text;
};

#define DEFAULT_HEADER "Authorization: Bearer {}"

/* The rest of this file takes only forms that have passed this. */
MUST_USE bool form_check(struct form form, struct error *error);

/* "header", "basic", "query" or "aws". */
const char *form_kind_name(struct form form);

/* Authorization, unless the form names another. */
struct slice form_header_name(struct form form);

/* Appends the header's value, or the query's parameter. Not for FORM_AWS. */
void form_render(struct form form, struct slice credential, struct buffer *out);

/* Appends "Basic " and the encoded pair. */
void form_render_basic(struct slice user, struct slice password, struct buffer *out);
