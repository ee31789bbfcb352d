/* git's configuration in a run: who the user is, and HTTPS in place of ssh. */
#include "cell/program.h"
#include "cli/run.h"

#include <unistd.h>

/* ssh could use no stored key, so these go over HTTPS instead. */
static const char *const git_hosts[] = {"github.com", "gitlab.com"};

static void add_git_setting(struct buffer *out, struct slice key, struct slice value)
{
    buffer_printf(out, "\t%.*s = \"", SLICE_ARGS(key));
    for (size_t i = 0; i < value.length; i++) {
        if (value.data[i] == '"' || value.data[i] == '\\')
            buffer_add_char(out, '\\');
        buffer_add_char(out, value.data[i] == '\n' ? ' ' : value.data[i]);
    }
    buffer_add_string(out, "\"\n");
}

/* git is asked, since the answer may come from includes that depend on the directory. */
static void add_git_user(struct buffer *out, const struct view *view)
{
    CLEANUP(string_free) char *git = program_find("git", view);
    const char *const arguments[] = {
        git, "config", "--global", "--includes", "--null", "--get-regexp", "^user\\.(name|email)$",
        NULL};
    SCOPED_BUFFER(answer);
    if (!git || !program_run(arguments, environ, STDOUT_FILENO, &answer))
        return;
    buffer_add_string(out, "[user]\n");
    for (struct slice rest = buffer_slice(&answer), entry, key, value;
         slice_cut(rest, '\0', &entry, &rest);)
        if (slice_skip(&entry, SLICE("user.")) && slice_cut(entry, '\n', &key, &value))
            add_git_setting(out, key, value);
}

void run_add_git_config(struct view *view)
{
    SCOPED_BUFFER(text);
    buffer_add_string(&text, "[include]\n\tpath = /etc/gitconfig\n");
    add_git_user(&text, view);
    for (size_t i = 0; i < COUNT_OF(git_hosts); i++) {
        const char *host = git_hosts[i];
        buffer_printf(&text,
                      "[url \"https://%s/\"]\n\tinsteadOf = git@%s:\n\tinsteadOf = "
                      "ssh://git@%s/\n\tinsteadOf = ssh://git@%s:22/\n",
                      host, host, host, host);
    }
    view_add(view, SIGHT_TEXT, CELL_GIT_CONFIG, buffer_string(&text),
             "your name for git, and HTTPS in place of ssh");
}
