/* eclusa log policy */
#include "cli/log.h"
#include "proxy/keeper/archive.h"

#include <stdio.h>
#include <unistd.h>

static bool wants_path;

static json_t *describe(const struct home *home, struct slice digest)
{
    CLEANUP(string_free) char *path = archive_path(home, digest);
    struct stat status = {0};
    stat(path, &status);
    return allocated(json_pack("{so so so}", "digest", json_slice(digest), "kept",
                               json_time(status.st_mtime * SECOND), "path", json_printable(path)));
}

static void list(const struct home *home, struct slice digests)
{
    json_auto_t *all = allocated(json_array());
    for (struct slice digest; slice_cut(digests, '\0', &digest, &digests);) {
        json_t *policy = describe(home, digest);
        size_t i = json_array_size(all);
        while (i &&
               strcmp(json_text(json_array_get(all, i - 1), "kept"), json_text(policy, "kept")) > 0)
            i--;
        json_array_insert_new(all, i, policy);
    }
    if (log_wants_json)
        print_json(all);
    else if (!json_array_size(all))
        report("no policy has been in force in %s yet", home->directory);
    for (size_t i = 0; !log_wants_json && i < json_array_size(all); i++)
        print_line("%s  %s", json_text(json_array_get(all, i), "kept"),
                   json_text(json_array_get(all, i), wants_path ? "path" : "digest"));
}

/* Only a terminal gets other than the very bytes, which a loader needs. */
static void print_text(struct slice text)
{
    if (!isatty(STDOUT_FILENO)) {
        fwrite(text.data, 1, text.length, stdout);
        return;
    }
    for (struct slice line; slice_cut(text, '\n', &line, &text);) {
        slice_chop(&line, SLICE("\r"));
        print_line("%.*s", SLICE_ARGS(line));
    }
}

static bool show(const struct home *home, const char *prefix, struct slice digests,
                 struct error *error)
{
    struct slice digest, others;
    SCOPED_BUFFER(kept);
    if (!slice_cut(digests, '\0', &digest, &others))
        return fail(error, "no kept policy's digest starts with %s; `eclusa log policy` lists them",
                    prefix);
    if (others.length)
        return fail(error, "several kept policies' digests start with %s; give more of it", prefix);
    if (!archive_read(home, digest, &kept, error))
        return false;

    json_auto_t *policy = describe(home, digest);
    struct slice text = buffer_slice(&kept);
    if (log_wants_json) {
        json_t *exact = json_stringn(text.data, text.length);
        json_object_set_new(policy, "text", exact ? exact : json_slice(text));
        print_json(policy);
    } else if (wants_path) {
        print_line("%s", json_text(policy, "path"));
    } else {
        print_text(text);
    }
    return true;
}

static enum status policy(struct invocation *invocation)
{
    const char *prefix = invocation->operand_count ? invocation->operands[0] : "";
    SCOPED_BUFFER(digests);
    if (!archive_list(&invocation->home, prefix, &digests, &invocation->error))
        return STATUS_FAILED;
    if (!*prefix)
        list(&invocation->home, buffer_slice(&digests));
    else if (!show(&invocation->home, prefix, buffer_slice(&digests), &invocation->error))
        return STATUS_FAILED;
    return STATUS_YES;
}

const struct command log_policy_command = {
    .name = "policy",
    .summary = "Print the policy that a record names, or list those that are kept",
    .operands = "[DIGEST]",
    .operands_max = 1,
    .description =
        "The start of a digest is enough. The result holds every included file, and can be\n"
        "given wherever a policy is read.",
    .example = "eclusa log policy 3f9a1c\n"
               "eclusa policy diff \"$(eclusa log policy 3f9a1c --path)\" egress.yaml",
    .options = (struct option[]){{"path", NULL, "print where it is kept", take_flag, &wants_path},
                                 JSON_OPTION(&log_wants_json),
                                 {0}},
    .run = policy,
};
