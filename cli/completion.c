#include "cli/completion.h"

#include "policy/preset.h"

#include <stdio.h>

/* The command line, up to the word under the cursor. */
struct progress {
    const struct command *command;
    struct option *const *shared;
    const struct option *waiting; /* for its value */
    size_t operand_count;
    bool options_ended;
};

static void offer(struct slice typed, struct slice word, const char *description)
{
    if (slice_starts_with(word, typed))
        printf("%.*s\t%s\n", SLICE_ARGS(word), description);
}

static void list_table(const struct option *table, struct buffer *options)
{
    for (; table && table->name; table++)
        BUFFER_PUSH(options, *table);
}

static void list_options(const struct progress *progress, struct buffer *options)
{
    buffer_truncate(options, 0);
    list_table(progress->command->options, options);
    list_table(progress->command->more_options, options);
    for (struct option *const *table = progress->shared; *table; table++)
        list_table(*table, options);
}

/* `word` is "--name" or "-n". */
static const struct option *find_option(const struct buffer *options, struct slice word)
{
    bool is_long = slice_skip(&word, SLICE("--"));
    BUFFER_FOREACH(const struct option, option, options)
        if (is_long ? slice_is(word, option->name)
                    : word.length == 2 && option->letter == word.data[1])
            return option;
    return NULL;
}

/* `shape` is what the help calls the value: "FILE", "PRESET|FILE", "sh|docker|json". */
static void offer_by_shape(struct slice typed, const char *shape, bool is_policy)
{
    is_policy |= strstr(shape, "POLICY") || strstr(shape, "OLD");
    for (size_t i = 0; (is_policy || strstr(shape, "PRESET")) && i < preset_count; i++)
        offer(typed, slice_of(presets[i].name), "a preset");
    if (is_policy || strstr(shape, "FILE") || (strstr(shape, "PATH") && !strstr(shape, "PORT")))
        puts(":files");
    else if (strstr(shape, "DIR") == shape)
        puts(":directories");

    for (struct slice rest = slice_of(shape), word; slice_next(&rest, '|', &word);)
        if (word.data[0] >= 'a' && word.data[0] <= 'z' && slice_is_made_of(word, "-"))
            offer(typed, word, "");
}

static void offer_values(struct slice typed, const struct option *option)
{
    if (option->take != take_choice) {
        offer_by_shape(typed, option->value, strcmp(option->name, "policy") == 0);
        return;
    }
    for (const char *const *word = ((const struct choice *)option->target)->words; *word; word++)
        offer(typed, slice_of(*word), "");
}

static void offer_options(struct slice typed, const struct buffer *options)
{
    struct slice name, value;
    if (slice_cut(typed, '=', &name, &value)) {
        const struct option *option = find_option(options, name);
        if (option && option->value)
            offer_values(value, option);
        return;
    }
    BUFFER_FOREACH(const struct option, option, options) {
        CLEANUP(string_free) char *word = string_format("--%s", option->name);
        if (option->help)
            offer(typed, slice_of(word), option->help);
    }
}

static bool is_option(const struct progress *progress, const char *word)
{
    return word[0] == '-' && !progress->options_ended;
}

/* False for a command that does not exist. */
static bool pass(struct progress *progress, const char *word, const struct buffer *options)
{
    if (progress->waiting) {
        progress->waiting = NULL;
    } else if (is_option(progress, word) && word[1]) {
        const struct option *option = find_option(options, slice_of(word));
        progress->waiting = option && option_needs_value(option) ? option : NULL;
        progress->options_ended = strcmp(word, "--") == 0;
    } else if (!progress->command->subcommands) {
        progress->operand_count++;
    } else if (strcmp(word, "help") != 0) {
        const struct command *const *each = progress->command->subcommands;
        while (*each && strcmp(word, (*each)->name) != 0)
            each++;
        progress->command = *each;
    }
    return progress->command;
}

enum status completion_print(const struct command *root, struct option *const *shared,
                             char *const *words)
{
    struct progress progress = {root, shared};
    SCOPED_BUFFER(options);
    size_t i = 0;
    for (; words[i]; i++) {
        if (!progress.waiting)
            list_options(&progress, &options);
        if (progress.command->runs_another && !progress.waiting &&
            !is_option(&progress, words[i])) {
            printf(":command %zu\n", i + 1);
            return STATUS_YES;
        }
        if (!words[i + 1])
            break;
        if (!pass(&progress, words[i], &options))
            return STATUS_NO;
    }
    if (!words[i])
        return STATUS_NO;

    const struct command *command = progress.command;
    struct slice typed = slice_of(words[i]);
    if (progress.waiting)
        offer_values(typed, progress.waiting);
    else if (is_option(&progress, words[i]))
        offer_options(typed, &options);
    else if (command->subcommands)
        for (const struct command *const *each = command->subcommands; *each; each++)
            offer(typed, slice_of((*each)->name), (*each)->summary);
    else if (command->operands && progress.operand_count < command->operands_max)
        offer_by_shape(typed, command->operands, false);
    return STATUS_YES;
}
