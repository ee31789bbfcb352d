/* Puts a decision into words, for the agent that was refused and for the person who checks. */
#pragma once

#include "policy/decide.h"

#define SHOWN_PATH_MAX 300
#define SHOWN_METHOD_MAX 32

/* The last method that the request counts as. */
static inline struct slice question_shown_method(const struct question *question)
{
    return slice_first(question->methods[question->method_count - 1], SHOWN_METHOD_MAX);
}

/* It is printable ASCII, and empty for a CONNECT. */
static inline struct slice question_shown_path(const struct question *question)
{
    return slice_first(buffer_slice(&question->path.as_sent), SHOWN_PATH_MAX);
}

/* Appends its scheme, host and port, and then `path`. */
void question_add_url(const struct question *question, struct slice path, struct buffer *out);

/* Appends a sentence on what was decided and why. `address` is the one decided on, if any. */
void decision_explain(const struct policy *policy, const struct question *question,
                      const struct address *address, const struct decision *decision,
                      struct buffer *out);

/* The rest is in remedy.c. */

/* The narrowest preset whose inclusion would lift this refusal, or NULL. */
const char *decision_suggest_preset(const struct policy *policy, const struct question *question,
                                    const struct decision *decision);

/* What a command needs in order to be about the same rules. Whatever is empty is left out. */
struct whereabouts {
    struct slice policy, profile;
    struct place place; /* in place of the databases */
};

/* Appends the command that would add the preset, or the missing rule. False if there is none. */
bool decision_remedy(const struct question *question, const struct decision *decision,
                     const char *preset, struct whereabouts where, struct buffer *out);

/* The same for a refused connection that speaks neither TLS nor HTTP, and so needs a tunnel. */
bool decision_remedy_by_tunnel(const struct question *question, const struct decision *decision,
                               struct whereabouts where, struct buffer *out);

/* Appends the command that asks the same question. */
void question_command(const struct question *question, const struct address *address,
                      struct whereabouts where, struct buffer *out);
