/* Options as tables, from which the command line, a configuration file and the help all come. */
#pragma once

#include "proxy/keeper/keeper.h"

#define CONFIG_FILE_MAX MIB

struct node;

struct option {
    const char *name;
    const char *value; /* its name in the help: NULL for a flag, "[=X]" if it is optional */
    const char *help;  /* NULL hides it */
    bool (*take)(const char *value, void *target, struct error *error);
    void *target;
    const char *fallback; /* taken if the option is not given */
    char letter;
    bool repeats;
    bool command_line_only;
    bool given;

    /* Where a value's path begins, or NULL. In a configuration file it is relative to the file. */
    const char *(*find_path)(const char *value);
    bool (*take_node)(const struct node *, struct error *); /* for a key that is no option */
};

const char *path_is_whole(const char *value); /* the usual `find_path` */

/* One of some words, in any letter case. */
struct choice {
    const char *const *words; /* ends with NULL */
    unsigned chosen;
};

/* The ways of taking a value, by what `target` points to. Values must live for ever. */
bool take_flag(const char *value, void *target, struct error *error);     /* bool */
bool take_string(const char *value, void *target, struct error *error);   /* const char * */
bool take_strings(const char *value, void *target, struct error *error);  /* struct strings */
bool take_duration(const char *value, void *target, struct error *error); /* int64_t */
bool take_time(const char *value, void *target, struct error *error);     /* int64_t */
bool take_choice(const char *value, void *target, struct error *error);   /* struct choice */

/* Tables end with an entry that has no name. A list of tables ends with NULL. */

/* Takes the option at `**arguments`, and its value, and moves past them. */
MUST_USE bool options_take(struct option *const *tables, char ***arguments, struct error *error);

/* Takes from a YAML file, whose keys are the options' names, those that have not been given. */
MUST_USE bool options_read_file(struct option *const *tables, const char *path,
                                struct error *error);

/* Appends "-t, --token VALUE", and the help with its remarks. */
void option_describe(const struct option *option, struct buffer *usage, struct buffer *help);
bool option_needs_value(const struct option *option);

void options_take_fallbacks(struct option *table);
void options_print(const struct option *table);
