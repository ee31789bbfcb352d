/* A diff of two policies, for people. It takes what `diff_policies` gives, and prints on stdout. */
#pragma once

#include "cli/command.h"

struct diff_counts {
    size_t widened, risky, narrowed;
};

struct diff_counts diff_count(const json_t *diff);

/* The caller adds the policies' names as "old" and "new", and any `replay_traffic` as "replay". */
void diff_print_text(const json_t *diff);
void diff_print_markdown(const json_t *diff);

/* A line for each change, for a command that has just made them. */
void diff_print_brief(const json_t *diff);

/* diff_words.c: what both forms say. Each appends plain text, which may be from a policy. */
void diff_add_verdict(struct buffer *out, const json_t *diff);
void diff_add_risk(struct buffer *out, const json_t *change, const char *code);
void diff_add_example(struct buffer *out, const json_t *example);
void diff_add_outcomes(struct buffer *out, const json_t *change);
void diff_add_replay_count(struct buffer *out, const json_t *replay);

/* Nothing, if the change holds in every profile. */
void diff_add_profiles(struct buffer *out, const json_t *diff, const json_t *change);

/* Gives `print` the profile, rule, reason, owner and example in turn. It empties each text. */
void diff_print_details(const json_t *diff, const json_t *change,
                        void (*print)(const char *label, struct buffer *text));

/* The names of a change's lists, and one of them if its summary shows only some of it. */
extern const char *const diff_lists[];
const json_t *diff_cut_list(const json_t *change, const char *name);

enum diff_section {
    SECTION_RISKY,
    SECTION_WIDENED,
    SECTION_NARROWED,
};

enum diff_section diff_section_of(const json_t *change);
const char *diff_section_title(enum diff_section section);
