/*
 * A policy: an immutable, counted snapshot of rules, with includes and presets expanded.
 *
 * Loading compiles the files into one image that holds no pointers. The keeper has that done in
 * another process, and workers map the result, so putting a new policy in force costs them the
 * same whatever its size.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/limits.h"

#define POLICY_FILES_MAX 1000
#define POLICY_INCLUDE_DEPTH_MAX 16
#define POLICY_RULES_MAX 1000000
#define POLICY_TESTS_MAX 100000

#define DEFAULT_PROFILE_NAME "default"

struct policy;

/*
 * `source` is the name of a preset, or else the path of a file. `supplement` is the text of more
 * policy, which the command line has given, or NULL.
 */
MUST_USE bool policy_compile(const char *source, const char *supplement, struct buffer *image,
                             struct error *error);

/* The same, and appends all of its text to `kept`, in the form that policy/kept.h describes. */
MUST_USE bool policy_compile_and_keep(const char *source, const char *supplement,
                                      struct buffer *image, struct buffer *kept,
                                      struct error *error);

/* Each returns a first reference. `policy_adopt` empties `image`; `policy_map` leaves `fd` open. */
struct policy *policy_adopt(struct buffer *image);
MUST_USE struct policy *policy_map(int fd, struct error *error);
MUST_USE struct policy *policy_load(const char *source, struct error *error);

/* For a policy in memory. `name` stands for its file. */
MUST_USE struct policy *policy_load_text(const char *name, struct slice text, struct error *error);

/* Files that are not on the disk, such as those of a git revision. */
struct file_source {
    char *(*identify)(const struct file_source *, const char *path); /* the same for one file */
    bool (*read)(const struct file_source *, const char *path, struct buffer *out, struct error *);
};

MUST_USE struct policy *policy_load_from(const struct file_source *source, const char *path,
                                         struct error *error);

/* Whether an item of `include` is a file's path, rather than a preset's name. */
bool include_is_file(struct slice item);

struct policy *policy_retain(struct policy *policy);
void policy_release(struct policy *policy);
DEFINE_CLEANUP(struct policy, policy_release)

/* Identifies the text of all its files: SHA-256, in hexadecimal. */
const char *policy_digest(const struct policy *policy);
size_t policy_rule_count(const struct policy *policy);

/* The names of the secrets that its rules grant, each once. */
size_t policy_secret_count(const struct policy *policy);
struct slice policy_secret(const struct policy *policy, size_t index);

MUST_USE bool policy_find_profile(const struct policy *policy, struct slice name,
                                  uint32_t *profile);

/* Of those given for one measure the lowest hold, and a profile's own replace the common ones. */
void policy_limits(const struct policy *policy, uint32_t profile, struct limits *limits);

/* The first time after `now` at which a rule expires, or NEVER. */
int64_t policy_next_expiry(const struct policy *policy, int64_t now);
