/* Walks an audit log's chain, in constant memory, and says where it does not hold. */
#pragma once

#include "proxy/keeper/audit_chain.h"

#include <jansson.h>

#define CHECK_REMARKS_MAX 100 /* of problems, and again of notes; the rest are counted */

struct check_wishes {
    struct chain_head head; /* that the log must contain, if `linked` is set */
    bool is_excerpt;        /* so its beginning may be missing */
};

/*
 * Returns what `log verify --json` prints, which docs/audit.md describes; or NULL if the log cannot
 * be read.
 */
MUST_USE json_t *log_check(struct log_reader *reader, struct chain *chain,
                           struct check_wishes wishes, struct error *error);

/* A head is written "SEQ:LINK". */
MUST_USE bool chain_head_parse(struct slice text, struct chain_head *head);
