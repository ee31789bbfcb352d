/*
 * Sources: where a secret's value comes from when nobody types it. A source is part of the
 * secret's record in the store, and is left out of the one that workers get.
 */
#pragma once

#include "common/clock.h"

#define SOURCE_CREDENTIAL_MAX (16 * KIB)

/* The numbers are in the store. */
enum source_kind {
    SOURCE_NONE,
    SOURCE_COMMAND,
    SOURCE_FILE,
    SOURCE_OAUTH,
    SOURCE_OAUTH_REFRESH,
    SOURCE_GITHUB_APP,
    SOURCE_VAULT,
    SOURCE_KIND_COUNT,
};

struct source {
    enum source_kind kind;
    struct slice where;    /* a URL, a path, or a command's words with a NUL after each */
    struct slice who;      /* the OAuth client, the GitHub App, or Vault's namespace */
    struct slice what;     /* more of OAuth's form, the body for GitHub, or Vault's field */
    struct slice key_file; /* where Vault's token is read each time; empty if it is stored */
    bool key_in_form;      /* the OAuth client's secret goes there, rather than in Basic */
    int64_t refresh;       /* the longest between two fetches; 0 for the kind's own */
    int64_t timeout;
    int64_t until; /* no value of it outlasts this; 0 for no limit */
    int64_t since; /* when it was set, which tells it from a successor */
};

/* What a source is asked with. These are as secret as the value. */
struct source_login {
    struct slice key; /* the client's secret, the App's private key, or Vault's token */
    struct slice refresh_token;
};

const char *source_kind_name(enum source_kind kind);

static inline bool source_is_local(const struct source *source)
{
    return source->kind == SOURCE_COMMAND || source->kind == SOURCE_FILE;
}

/* When to replace a value that was fetched at `fetched`. `expires` is 0 if it never does. */
int64_t source_next_fetch(const struct source *source, int64_t fetched, int64_t expires);

/* Appends the files that decide what a local source gives, with a NUL after each. */
void source_list_files(const struct source *source, struct buffer *paths);
