#include "cli/manual.h"

#include "common/file.h"

#include <stdio.h>

struct page {
    const struct command *command;
    const struct page *parent;
    char *title, *words; /* "eclusa-secret-set", "eclusa secret set" */
    struct buffer text;
};

/* Makes each character stand for itself, so that what is copied from a page can be typed. */
static void add_text(struct buffer *out, const char *text)
{
    static const char *const escapes[] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['^'] = "\\(ha", ['~'] = "\\(ti",
    };
    for (const char *c = text; *c; c++) {
        unsigned char byte = (unsigned char)*c;
        if (byte == '.' && (c == text || c[-1] == '\n'))
            buffer_add_string(out, "\\&");
        if (byte < COUNT_OF(escapes) && escapes[byte])
            buffer_add_string(out, escapes[byte]);
        else
            buffer_add_char(out, *c);
    }
}

static void add(struct page *page, const char *before, const char *text, const char *after)
{
    buffer_add_string(&page->text, before);
    add_text(&page->text, text);
    buffer_add_string(&page->text, after);
}

static void add_options(struct page *page, const struct option *table)
{
    for (; table && table->name; table++) {
        if (!table->help)
            continue;
        SCOPED_BUFFER(usage);
        SCOPED_BUFFER(help);
        option_describe(table, &usage, &help);
        add(page, ".TP\n\\fB", buffer_string(&usage), "\\fR\n");
        add(page, "", buffer_string(&help), "\n");
    }
}

/* That part of the help is code that prints. */
static void add_more_help(struct page *page)
{
    CLEANUP(string_free) char *text = NULL;
    size_t size;
    FILE *usual = stdout;
    stdout = allocated(open_memstream(&text, &size));
    page->command->print_more_help();
    fclose(stdout);
    stdout = usual;
    add(page, ".PP\n.nf\n", text + (text[0] == '\n'), ".fi\n");
}

static void add_commands(struct page *page)
{
    buffer_add_string(&page->text, ".SH COMMANDS\n");
    for (const struct command *const *each = page->command->subcommands; *each; each++) {
        add(page, ".TP\n.BR ", page->title, "\\-");
        add(page, "", (*each)->name, " (1)\n");
        add(page, "", (*each)->summary, ".\n");
    }
}

static const char closing[] =
    ".SH EXIT STATUS\n"
    "0 for yes or done, 1 for a plain no, and 2 for wrong usage or failure.\n"
    ".SH FILES\n"
    ".TP\n.I $XDG_STATE_HOME/eclusa\nA user's home: the store, the CA, sandboxes and the log.\n"
    ".TP\n.I $XDG_CONFIG_HOME/eclusa/master.key\nIts master key.\n"
    ".TP\n.I " SERVICE_HOME "\nThe service's home. If that is installed, root acts on it.\n"
    ".TP\n.I " SERVICE_DIRECTORY "\nThe service's options, policy and master key.\n"
    ".SH SEE ALSO\n"
    "The manual, in\n.IR share/doc/eclusa .\n";

static void compose(struct page *page, struct option *const *shared)
{
    const struct command *command = page->command;
    add(page, ".TH ", page->title, " 1 \"\" \"eclusa " PACKAGE_VERSION "\"\n.nh\n.ad l\n");
    add(page, ".SH NAME\n", page->title, " \\- ");
    add(page, "", command->summary, "\n");
    add(page, ".SH SYNOPSIS\n\\fB", page->words, "\\fR");
    if (command->subcommands)
        buffer_add_string(&page->text, command->run ? " [COMMAND]" : " COMMAND");
    add(page, " [OPTIONS] ", command->operands ? command->operands : "", "\n");
    add(page, ".SH DESCRIPTION\n", command->summary, ".\n");
    if (command->description)
        add(page, ".PP\n", command->description, "\n");
    if (command->print_more_help)
        add_more_help(page);
    if (command->subcommands)
        add_commands(page);

    buffer_add_string(&page->text, ".SH OPTIONS\n");
    add_options(page, command->options);
    add_options(page, command->more_options);
    for (; *shared; shared++)
        add_options(page, *shared);
    add(page, ".SH EXAMPLE\n.EX\n", command->example, "\n.EE\n");
    if (page->parent)
        add(page, ".SH SEE ALSO\n.BR ", page->parent->title, " (1)\n");
    else
        buffer_add_string(&page->text, closing);
}

static void page_free(struct page *page)
{
    free(page->title);
    free(page->words);
    buffer_free(&page->text);
}

static bool write_pages(const struct command *command, const struct page *parent,
                        struct option *const *shared, const char *directory, struct error *error)
{
    const char *name = command->name;
    CLEANUP(page_free)
    struct page page = {
        .command = command,
        .parent = parent,
        .title = parent ? string_format("%s-%s", parent->title, name) : string_format("%s", name),
        .words = parent ? string_format("%s %s", parent->words, name) : string_format("%s", name),
    };
    compose(&page, shared);
    CLEANUP(string_free) char *path = string_format("%s/%s.1", directory, page.title);
    bool written = file_replace(path, buffer_slice(&page.text), 0644, error);
    for (const struct command *const *each = command->subcommands; written && each && *each; each++)
        written = write_pages(*each, &page, shared, directory, error);
    return written;
}

enum status manual_write(const struct command *root, struct option *const *shared,
                         const char *directory)
{
    struct error error = {"name a directory for the pages"};
    if (directory && write_pages(root, NULL, shared, directory, &error))
        return STATUS_YES;
    report("%s", error.message);
    return STATUS_FAILED;
}
