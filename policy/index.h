/*
 * The index of a policy's hosts, which keeps a decision's cost apart from the number of rules. A
 * pattern is under its literal suffix, and a range under itself.
 */
#pragma once

#include "common/host.h"
#include "policy/image.h"

/* The labels after a host pattern's last wildcard. */
struct slice pattern_literal_suffix(struct slice pattern);

/* For a draft that has all its hosts. */
void index_build(struct draft *draft, struct image_header *header);

/* `entry` is a row of the table of hosts. */
typedef void index_visitor(void *context, uint32_t entry);

/* Visits every pattern that could match a name. It may visit others, and some twice. */
void index_visit_name(const struct policy *policy, struct slice name, index_visitor *visit,
                      void *context);

/* The same for the ranges that hold an address, or an IPv4 address that it carries. */
void index_visit_address(const struct policy *policy, struct address address, index_visitor *visit,
                         void *context);
