/*
 * A YAML document as a tree of text, lists and mappings, built from libyaml's events within limits.
 * Every scalar is text: what it means is up to its key. Duplicate keys, tags and a second document
 * are errors. The file may be UTF-8 or UTF-16, with or without a byte order mark.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#define YAML_SIZE_MAX (32 * MIB) /* of a file, and again of its text with aliases expanded */
#define YAML_NODES_MAX 3000000   /* with aliases expanded */
#define YAML_DEPTH_MAX 32

enum node_kind {
    NODE_NULL,
    NODE_TEXT,
    NODE_LIST,
    NODE_MAPPING,
};

struct node {
    enum node_kind kind;
    unsigned line, column;
    const char *file;
    uint32_t start, end; /* in characters; see `node_offset` */
    uint32_t inner_end;  /* of a collection's last item, or of its opening bracket */
    bool flow;           /* a collection in brackets */
    struct slice text;   /* also terminated; empty unless NODE_TEXT */
    size_t count;        /* of a list's items or a mapping's pairs */
    struct node **items; /* in a mapping, each key is text and is followed by its value */
};

struct document {
    struct node *root; /* NODE_NULL for an empty file */
    struct buffer nodes;
};

/* `file` is only for messages, and must outlive the document. Free the document in any case. */
MUST_USE bool document_parse(struct document *document, const char *file, struct slice bytes,
                             struct error *error);
void document_free(struct document *document);

/* Makes a file's `bytes` its text in UTF-8 with no mark, which may lie in `converted`. */
MUST_USE bool document_decode(const char *file, struct slice *bytes, struct buffer *converted,
                              struct error *error);

static inline const struct node *node_key(const struct node *mapping, size_t index)
{
    return mapping->items[2 * index];
}

static inline const struct node *node_value(const struct node *mapping, size_t index)
{
    return mapping->items[2 * index + 1];
}

/* The value under `key`. NULL if there is none, or this is no mapping. */
const struct node *node_find(const struct node *mapping, const char *key);

/* Where a node's `start` or `end` lies in the bytes of the UTF-8 file that it was parsed from. */
size_t node_offset(struct slice file, size_t position);

/* Any node as a list: a single value stands for a list of one, and null for an empty one. */
size_t node_length(const struct node *node);
const struct node *node_item(const struct node *node, size_t index);

MUST_USE bool node_expect_text(const struct node *node, const char *what, struct error *error);
MUST_USE bool node_to_bool(const struct node *node, bool *value, struct error *error);

/* Puts "FILE:LINE:COLUMN: " before the message. */
void node_locate(const struct node *node, struct error *error);

/* For `return fail_at(node, error, "...")`, and for a message that is already there. */
#define fail_here(node, error) (node_locate(node, error), false)
#define fail_at(node, error, ...) (error_set(error, __VA_ARGS__), fail_here(node, error))

struct key {
    const char *name, *also; /* a second spelling, or NULL */
};

/*
 * Sorts a mapping's values by key: `values[i]` becomes the value of `keys[i]`, or NULL. Any other
 * key is an error, which suggests the nearest.
 */
MUST_USE bool node_unpack(const struct node *mapping, const struct key *keys, size_t count,
                          const struct node **values, struct error *error);
