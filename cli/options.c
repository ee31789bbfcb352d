#include "cli/options.h"

#include "common/file.h"
#include "common/guess.h"
#include "policy/yaml.h"

#include <stdio.h>

#define HELP_COLUMN 28

bool take_flag(const char *value, void *target, struct error *error)
{
    (void)value, (void)error;
    *(bool *)target = true;
    return true;
}

bool take_string(const char *value, void *target, struct error *error)
{
    *(const char **)target = value;
    return *value || fail(error, "a value is empty");
}

bool take_strings(const char *value, void *target, struct error *error)
{
    struct strings *strings = target;
    strings->items = reallocate(strings->items, (strings->count + 1) * sizeof *strings->items);
    return take_string(value, &strings->items[strings->count++], error);
}

bool take_time(const char *value, void *target, struct error *error)
{
    bool whole_day;
    return clock_parse(slice_of(value), target, &whole_day, error);
}

bool take_choice(const char *value, void *target, struct error *error)
{
    struct choice *choice = target;
    SCOPED_BUFFER(words);
    for (choice->chosen = 0; choice->words[choice->chosen]; choice->chosen++) {
        const char *const *word = &choice->words[choice->chosen];
        if (slice_is_nocase(slice_of(value), *word))
            return true;
        buffer_printf(&words, "%s%s", !choice->chosen ? "" : word[1] ? ", " : " or ", *word);
    }
    return fail(error, "it is %s", buffer_string(&words));
}

bool take_duration(const char *value, void *target, struct error *error)
{
    return duration_parse(slice_of(value), target, error);
}

static bool value_is_optional(const struct option *option)
{
    return option->value && option->value[0] == '[' && option->value[1] == '=';
}

/* `name` is a long option's, or else `letter` is a short one's. */
static struct option *find(struct option *const *tables, struct slice name, char letter,
                           const char *dashes, struct error *error)
{
    struct guess guess = {.word = name};
    for (; *tables; tables++) {
        for (struct option *option = *tables; option->name; option++) {
            if (letter ? option->letter == letter : slice_is(name, option->name))
                return option;
            guess_consider(&guess, option->name);
        }
    }
    if (letter)
        error_set(error, "unknown option -%c", letter);
    else if (guess.best)
        error_set(error, "unknown option %s%.*s; did you mean %s%s?", dashes, SLICE_ARGS(name),
                  dashes, guess.best);
    else
        error_set(error, "unknown option %s%.*s", dashes, SLICE_ARGS(slice_first(name, 32)));
    return NULL;
}

static bool apply(struct option *option, const char *value, struct error *error)
{
    if (option->given && option->value && !option->repeats)
        return fail(error, "--%s takes one value, and was given more", option->name);
    option->given = true;
    return option->take(value, option->target, error) || fail_within(error, "--%s", option->name);
}

bool options_take(struct option *const *tables, char ***arguments, struct error *error)
{
    const char *word = *(*arguments)++, *value = NULL;
    struct slice name = slice_of(word), rest;
    char letter = 0;
    if (!slice_skip(&name, SLICE("--"))) {
        letter = word[1];
        value = word[2] ? word + 2 : NULL;
    } else if (slice_cut(name, '=', &name, &rest)) {
        value = rest.data;
    }

    struct option *option = find(tables, name, letter, "--", error);
    if (!option)
        return false;
    if (option->take_node)
        return fail(error, "\"%s\" can be given only in the --config file", option->name);
    if (value && !option->value)
        return fail(error, "--%s takes no value", option->name);
    if (!value && option_needs_value(option)) {
        if (!**arguments)
            return fail(error, "--%s needs a value: %s", option->name, option->value);
        value = *(*arguments)++;
    }
    return apply(option, value, error);
}

const char *path_is_whole(const char *value)
{
    return value;
}

/* Returns a copy that is never freed, as a command line's words are not. */
static const char *keep_value(const struct option *option, const struct node *node)
{
    static struct strings kept;
    const char *text = node->text.data, *path = option->find_path ? option->find_path(text) : NULL;
    CLEANUP(string_free) char *moved = path ? path_beside(node->file, path) : NULL;
    char *value = path ? string_format("%.*s%s", (int)(path - text), text, moved)
                       : slice_to_string(node->text);
    take_strings(value, &kept, &(struct error){{0}});
    return value;
}

static bool apply_node(struct option *option, const struct node *node, struct error *error)
{
    bool flag;
    if (!node_expect_text(node, "a value", error))
        return false;
    if (!option_needs_value(option) && node_to_bool(node, &flag, error))
        return !flag || apply(option, NULL, error);
    return option->value &&
           (apply(option, keep_value(option, node), error) || fail_here(node, error));
}

bool options_read_file(struct option *const *tables, const char *path, struct error *error)
{
    SCOPED_BUFFER(contents);
    CLEANUP(document_free) struct document document = {0};
    if (!file_read(path, CONFIG_FILE_MAX, &contents, error) ||
        !document_parse(&document, path, buffer_slice(&contents), error))
        return false;
    const struct node *root = document.root;
    if (root->kind != NODE_MAPPING && root->kind != NODE_NULL)
        return fail_at(root, error, "expected options with values, such as \"workers: 2\"");

    for (size_t i = 0; i < root->count; i++) {
        const struct node *key = node_key(root, i), *values = node_value(root, i);
        struct option *option = find(tables, key->text, 0, "", error);
        if (!option)
            return fail_here(key, error);
        if (option->command_line_only)
            return fail_at(key, error, "--%s can be given only on the command line", option->name);
        if (values->kind == NODE_NULL)
            return fail_at(key, error, "\"%s\" has no value", option->name);
        if (option->take_node && !option->take_node(values, error))
            return false;
        size_t count = option->given || option->take_node ? 0 : node_length(values);
        for (size_t k = 0; k < count; k++)
            if (!apply_node(option, node_item(values, k), error))
                return false;
    }
    return true;
}

void options_take_fallbacks(struct option *table)
{
    struct error error;
    for (; table->name; table++)
        if (table->fallback && !table->given &&
            !table->take(table->fallback, table->target, &error))
            abort();
}

bool option_needs_value(const struct option *option)
{
    return option->value && !value_is_optional(option);
}

void option_describe(const struct option *option, struct buffer *usage, struct buffer *help)
{
    if (option->letter)
        buffer_printf(usage, "-%c, ", option->letter);
    buffer_printf(usage, "--%s", option->name);
    if (option->value)
        buffer_printf(usage, "%s%s", value_is_optional(option) ? "" : " ", option->value);
    buffer_printf(help, "%s%s", option->help, option->repeats ? " (repeatable)" : "");
    if (option->fallback)
        buffer_printf(help, " (default %s)", option->fallback);
}

void options_print(const struct option *table)
{
    for (; table->name; table++) {
        if (!table->help)
            continue;
        SCOPED_BUFFER(usage);
        SCOPED_BUFFER(help);
        option_describe(table, &usage, &help);
        printf("  %-*s %s\n", HELP_COLUMN, buffer_string(&usage), buffer_string(&help));
    }
}
