/*
 * What the keeper lets a worker put in the audit log: a flat JSON object with only the fields of
 * traffic, each at most once, spelt as common/json_line.h spells them. So a worker can lie about
 * its requests, but cannot record an administrative change, add a field of the chain's, or write a
 * line that readers would skip or disagree on.
 */
#pragma once

#include "common/log_reader.h"

/* The rest of a line is for its number, marks and link. */
#define RECORD_SIZE_MAX (LOG_LINE_MAX - KIB)

/* Takes one such record, and its line ending, off the front. False if none is there. */
MUST_USE bool record_check(struct slice *lines);
