#include "cli/git_source.h"

#include "common/file.h"
#include "policy/yaml.h"

#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct git_source {
    struct file_source source;
    char *revision;     /* as it was typed */
    char *tree;         /* what that named at the start, in case a branch moves meanwhile */
    char *top, *prefix; /* of the working directory */
};

static void git_source_free(struct git_source *git)
{
    string_free(&git->revision);
    string_free(&git->tree);
    string_free(&git->top);
    string_free(&git->prefix);
}

static struct slice first_line(struct slice text)
{
    return slice_first(text, slice_find(text, '\n'));
}

static bool read_back(int fd, struct buffer *out, struct error *error)
{
    return lseek(fd, 0, SEEK_SET) == 0 &&
           file_read_descriptor(fd, "git's output", YAML_SIZE_MAX + KIB, out, error);
}

/* All three of its streams are files in memory, so neither of us can be left waiting. */
static bool run_git(const char *const *arguments, const char *input, struct buffer *output,
                    struct error *error)
{
    CLEANUP(descriptor_close)
    int in = memfd_create("in", MFD_CLOEXEC), out = memfd_create("out", MFD_CLOEXEC),
        err = memfd_create("err", MFD_CLOEXEC);
    if (in < 0 || out < 0 || err < 0 || !file_write_all(in, slice_of(input)) ||
        lseek(in, 0, SEEK_SET) != 0)
        return fail_errno(error, "cannot run git");

    pid_t pid;
    int status;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
    int failure = posix_spawnp(&pid, "git", &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return fail(error, "cannot run git: %s", strerror(failure));
    if (waitpid(pid, &status, 0) == pid && status == 0)
        return read_back(out, output, error);

    SCOPED_BUFFER(complaint);
    return read_back(err, &complaint, error) &&
           fail(error, "git says: %.*s", SLICE_ARGS(first_line(buffer_slice(&complaint))));
}

/* Links are followed within the revision. `*header` is git's first line. */
static bool ask_for(const char *name, const char *option, struct buffer *answer,
                    struct slice *header, struct error *error)
{
    CLEANUP(string_free) char *input = string_format("%s\n", name);
    if (strchr(name, '\n'))
        return fail(error, "git cannot be asked for a name with a line break in it");
    if (!run_git((const char *const[]){"git", "cat-file", option, "--follow-symlinks", NULL}, input,
                 answer, error))
        return false;
    *header = first_line(buffer_slice(answer));
    return true;
}

/* From the repository's top, with "." and ".." worked out. NULL if it lies outside. */
static char *path_in_repository(const struct git_source *git, const char *path)
{
    struct slice rest = slice_of(path), name;
    if (path[0] == '/' &&
        !(git->top && slice_skip(&rest, slice_of(git->top)) && slice_skip(&rest, SLICE("/"))))
        return NULL;
    SCOPED_BUFFER(out);
    while (slice_next(&rest, '/', &name)) {
        struct slice kept = buffer_slice(&out), last;
        if (slice_is(name, "..") && !kept.length)
            return NULL;
        if (slice_is(name, "..") && slice_next_back(&kept, '/', &last))
            buffer_truncate(&out, kept.data ? kept.length : 0);
        else if (name.length && !slice_is(name, "."))
            buffer_printf(&out, "%s%.*s", kept.length ? "/" : "", SLICE_ARGS(name));
    }
    return slice_to_string(buffer_slice(&out));
}

static char *identify(const struct file_source *source, const char *path)
{
    char *inside = path_in_repository(CONTAINER_OF(source, struct git_source, source), path);
    return inside ? inside : realpath(path, NULL);
}

static bool read_file(const struct file_source *source, const char *path, struct buffer *out,
                      struct error *error)
{
    const struct git_source *git = CONTAINER_OF(source, struct git_source, source);
    CLEANUP(string_free) char *inside = path_in_repository(git, path);
    if (!inside) {
        /* Taking today's for it would hide whatever has changed in it. */
        return fail(error, "%s is outside the repository, so %s does not have it", path,
                    git->revision);
    }

    SCOPED_BUFFER(answer);
    struct slice header;
    CLEANUP(string_free) char *name = string_format("%s:%s", git->tree, inside);
    if (!ask_for(name, "--batch=%(objecttype)", &answer, &header, error))
        return false;
    if (!slice_is(header, "blob"))
        return fail(error, "there is no file %s in %s; /dev/null stands for an empty policy",
                    inside, git->revision);
    struct slice contents = slice_after(buffer_slice(&answer), header.length + 1);
    slice_chop(&contents, SLICE("\n"));
    buffer_add(out, contents);
    return true;
}

static bool find_tree(struct git_source *git, struct error *error)
{
    SCOPED_BUFFER(answer);
    struct slice header, top, prefix;
    CLEANUP(string_free) char *name = string_format("%s^{tree}", git->revision);
    if (*git->revision && !ask_for(name, "--batch-check=%(objectname)", &answer, &header, error))
        return false;
    if (*git->revision && !slice_is_made_of(header, ""))
        return fail(error, "git has no revision %s here", git->revision);
    git->tree = slice_to_string(*git->revision ? header : SLICE(":0")); /* the index */

    /* This fails in a repository that has no working tree, where paths start from the top. */
    buffer_truncate(&answer, 0);
    if (run_git((const char *const[]){"git", "rev-parse", "--show-toplevel", "--show-prefix", NULL},
                "", &answer, &(struct error){{0}}) &&
        slice_cut(buffer_slice(&answer), '\n', &top, &prefix)) {
        git->top = slice_to_string(top);
        git->prefix = slice_to_string(first_line(prefix));
    }
    return true;
}

bool names_git_revision(const char *word)
{
    /* Whether such a file exists must not matter, or a change could supply its own past. */
    return strchr(word, ':') && word[0] != '/' && word[0] != '.';
}

struct policy *load_git_revision(const char *word, struct error *error)
{
    CLEANUP(git_source_free) struct git_source git = {.source = {identify, read_file}};
    struct slice revision, typed;
    slice_cut(slice_of(word), ':', &revision, &typed);
    git.revision = slice_to_string(revision);
    if (!find_tree(&git, error)) {
        error_prefix(error, "%s", word);
        return NULL;
    }
    /* As in git, a path is from the top unless it starts with a dot. */
    bool from_here =
        slice_starts_with(typed, SLICE("./")) || slice_starts_with(typed, SLICE("../"));
    CLEANUP(string_free)
    char *joined = string_format("%s%s", from_here && git.prefix ? git.prefix : "", typed.data),
         *path = path_in_repository(&git, joined);
    struct policy *policy = policy_load_from(&git.source, path ? path : joined, error);
    if (!policy)
        error_prefix(error, "%s", word);
    return policy;
}
