/* Which parts of the real home hold programs, and which files among those hold credentials. */
#include "cell/plan.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Of a tool that keeps credentials beside its programs, as cargo does, only the programs. */
static const char *const tool_paths[] = {
    "bin",
    ".local/bin",
    ".local/lib",
    ".local/pipx",
    ".local/share/pipx",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/claude",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/pnpm",
    ".claude/local",
    ".nvm",
    ".fnm",
    ".volta",
    ".npm-global",
    ".bun/bin",
    ".bun/install/global",
    ".deno/bin",
    ".pyenv",
    ".rbenv",
    ".asdf",
    ".sdkman",
    ".cargo/bin",
    ".cargo/env",
    ".rustup",
    "go/bin",
    "miniconda3",
    "anaconda3",
    "miniforge3",
};

/* Under each of those. */
static const char *const credential_patterns[] = {
    "/.npmrc",
    "/etc/npmrc",
    "/versions/node/*/etc/npmrc",
    "/pip.conf",
    "/versions/*/pip.conf",
    "/.condarc",
    "/.netrc",
    "/.env",
    "/.git-credentials",
};

static bool is_named_for_programs(const char *path)
{
    const char *name = basename(path);
    return strcmp(name, "bin") == 0 || strcmp(name, "sbin") == 0 || strcmp(name, ".bin") == 0 ||
           strcmp(name, "shims") == 0;
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & S_IXUSR;
}

/* `fits` has the last word on the real path, unless it is NULL. */
static void show(struct view *view, const char *path, bool (*fits)(const char *), const char *why)
{
    CLEANUP(trail_free) struct trail trail;
    if (!trail_follow(&trail, path, &(struct error){{0}}) || view_doubtful_link(view, &trail) ||
        path_is_within(view->home, trail.real) || (fits && !fits(trail.real)))
        return;
    view_add_links(view, &trail);
    if (view_shows(view, trail.real))
        return;
    view_add(view, SIGHT_READ_ONLY, trail.real, NULL, why);
    for (size_t i = 0; i < COUNT_OF(credential_patterns); i++)
        plan_hide_matches(view, trail.real, credential_patterns[i], "it may hold credentials");
}

/* Installers leave a link in ~/.local/bin to a program that they keep elsewhere. */
static void show_linked_programs(struct view *view, const char *directory)
{
    DIR *entries = view_can_change(view, directory) ? NULL : opendir(directory);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        CLEANUP(string_free) char *path = string_format("%s/%s", directory, entry->d_name);
        if (entry->d_type == DT_LNK)
            show(view, path, is_program, "a program of yours");
    }
    if (entries)
        closedir(entries);
}

void plan_tools(struct view *view)
{
    for (size_t i = 0; i < COUNT_OF(tool_paths); i++) {
        CLEANUP(string_free) char *path = string_format("%s/%s", view->home, tool_paths[i]);
        show(view, path, NULL, "your tools");
    }
    const char *search = getenv("PATH");
    for (struct slice rest = slice_of(search ? search : ""), item; slice_next(&rest, ':', &item);) {
        CLEANUP(string_free) char *path = slice_to_string(item);
        if (path[0] == '/')
            show(view, path, is_named_for_programs, "programs on your PATH");
    }
    CLEANUP(string_free) char *links = string_format("%s/.local/bin", view->home);
    show_linked_programs(view, links);
}
