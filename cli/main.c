/* Finds the command, reads its options, and runs it. */
#include "cell/init.h"
#include "cell/note.h"
#include "certs/wiping.h"
#include "cli/alert.h"
#include "cli/completion.h"
#include "cli/manual.h"
#include "cli/passphrase.h"
#include "cli/system_service.h"
#include "cli/top.h"
#include "cli/user.h"
#include "common/guess.h"
#include "proxy/keeper/clerk_protocol.h"
#include "proxy/worker/monitor.h"
#include "proxy/worker/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static const char *home_directory, *master_key_file;
static bool wants_help, wants_version;

static struct option common_options[] = {
    {"home", "DIR", "where the store, the CA and the log are (ECLUSA_HOME)", take_string,
     &home_directory, .find_path = path_is_whole},
    {"key-file", "FILE", "the master key (ECLUSA_KEY_FILE)", take_string, &master_key_file,
     .find_path = path_is_whole},
    {"passphrase-file", "FILE", "its passphrase, if it has one (" PASSPHRASE_VARIABLE ")",
     take_string, &usual_passphrase.file, .find_path = path_is_whole},
    {"passphrase-fd", "N", "the same, from a descriptor", take_descriptor,
     &usual_passphrase.descriptor, .command_line_only = true},
    {0},
};

static struct option help_options[] = {
    {"help", NULL, "print this help", take_flag, &wants_help, .letter = 'h'},
    {"version", NULL, "print the version", take_flag, &wants_version},
    {0},
};

static struct option no_options[] = {{0}};

static const struct command root = {
    .name = "eclusa",
    .summary = "An egress proxy that enforces an allowlist, and adds keys that sandboxes never see",
    .subcommands =
        (const struct command *const[]){&run_command, &serve_command, &env_command, &secret_command,
                                        &policy_command, &sandbox_command, &approval_command,
                                        &ca_command, &reload_command, &status_command, &top_command,
                                        &log_command, &alert_command, &firewall_command,
                                        &doctor_command, &connect_command, NULL},
    .example = "eclusa secret set anthropic\n"
               "eclusa run -- claude",
};

/* The command line, as far as it has been read. */
struct line {
    const struct command *command;
    struct buffer name; /* "eclusa secret set" */
    struct strings operands;
};

static struct option *or_none(struct option *table)
{
    return table ? table : no_options;
}

static enum status failure_of(const struct command *command)
{
    return command->runs_another ? STATUS_RUN_FAILED : STATUS_FAILED;
}

static void print_help(const struct command *command, const char *name)
{
    printf("%s.\n\nUsage: %s%s [OPTIONS]%s%s\n", command->summary, name,
           !command->subcommands ? ""
           : command->run        ? " [COMMAND]"
                                 : " COMMAND",
           command->operands ? " " : "", command->operands ? command->operands : "");
    if (command->description)
        printf("\n%s\n", command->description);
    if (command->subcommands)
        printf("\nCommands:\n");
    for (const struct command *const *each = command->subcommands; each && *each; each++)
        printf("  %-8s %s\n", (*each)->name, (*each)->summary);
    if (command->print_more_help)
        command->print_more_help();

    printf("\nOptions:\n");
    options_print(or_none(command->options));
    options_print(or_none(command->more_options));
    options_print(common_options);
    options_print(help_options);

    printf("\nExample:\n");
    for (struct slice rest = slice_of(command->example), line; slice_next(&rest, '\n', &line);)
        printf("  %.*s\n", SLICE_ARGS(line));
}

static bool descend(struct line *line, const char *word, struct error *error)
{
    struct guess guess = {.word = slice_of(word)};
    for (const struct command *const *each = line->command->subcommands; *each; each++) {
        guess_consider(&guess, (*each)->name);
        if (strcmp(word, (*each)->name) == 0) {
            line->command = *each;
            buffer_printf(&line->name, " %s", word);
            return true;
        }
    }
    if (strcmp(word, "help") == 0)
        return wants_help = true;
    if (guess.best)
        return fail(error, "unknown command \"%s\"; did you mean \"%s\"?", word, guess.best);
    return fail(error, "unknown command \"%.32s\"", word);
}

/* Another program's argument may be empty. */
static bool take_operand(struct line *line, const char *word, struct error *error)
{
    return take_strings(word, &line->operands, error) || line->command->runs_another;
}

static bool read_line(struct line *line, char **arguments, struct error *error)
{
    for (bool options_ended = false; *arguments;) {
        struct option *const tables[] = {or_none(line->command->options),
                                         or_none(line->command->more_options), common_options,
                                         help_options, NULL};
        const char *word = *arguments;
        if (!options_ended && word[0] == '-' && word[1] && strcmp(word, "--") != 0) {
            if (!options_take(tables, &arguments, error))
                return false;
            continue;
        }
        arguments++;
        if (!options_ended && strcmp(word, "--") == 0)
            options_ended = true;
        else if (line->command->subcommands ? !descend(line, word, error)
                                            : !take_operand(line, word, error))
            return false;
        options_ended |= line->command->runs_another && line->operands.count;
    }
    return true;
}

static bool check_operands(const struct line *line, struct error *error)
{
    const struct command *command = line->command;
    if (command->subcommands && !command->run) {
        SCOPED_BUFFER(names);
        for (const struct command *const *each = command->subcommands; *each; each++)
            buffer_printf(&names, " %s%s", (*each)->name, each[1] ? "," : "");
        return fail(error, "a command is missing; there are%s", buffer_string(&names));
    }
    if (line->operands.count < command->operands_min)
        return fail(error, "%s is missing", command->operands);
    /* The extra word is not repeated, since it may be a secret. */
    return line->operands.count <= command->operands_max || fail(error, "too many arguments");
}

static enum status run(const struct line *line)
{
    const struct command *command = line->command;
    struct option *const tables[] = {common_options, or_none(command->options),
                                     or_none(command->more_options), NULL};
    struct invocation invocation = {
        .operands = line->operands.items,
        .operand_count = line->operands.count,
        .actor = getuid(),
    };
    enum status status = failure_of(command);

    if (command->as_root == IS_SERVICE && !*command->config_file)
        *command->config_file = system_service_config(home_directory);
    if ((!command->config_file || !*command->config_file ||
         options_read_file(tables, *command->config_file, &invocation.error)) &&
        (!command->user || !*command->user || user_choose(*command->user, &invocation.error)) &&
        (command->needs_no_home ||
         system_service_locate(&invocation, command, home_directory, master_key_file))) {
        options_take_fallbacks(or_none(command->options));
        options_take_fallbacks(or_none(command->more_options));
        status = command->run(&invocation);
    }
    if (status == failure_of(command) && invocation.error.message[0]) {
        report("%s", invocation.error.message);
        system_service_explain(&invocation.error);
    }
    home_close(&invocation.home);
    return status;
}

static enum status dispatch(struct line *line, char **arguments)
{
    struct error error;
    buffer_add_string(&line->name, root.name);

    struct option *const shared[] = {common_options, help_options, NULL};
    if (arguments[0] && strcmp(arguments[0], COMPLETE_COMMAND) == 0)
        return completion_print(&root, shared, arguments + 1);
    if (arguments[0] && strcmp(arguments[0], MANUAL_COMMAND) == 0)
        return manual_write(&root, shared, arguments[1]);

    bool is_read = read_line(line, arguments, &error);
    if (is_read && line->command == &root && !wants_help && !wants_version &&
        top_is_welcome(home_directory, master_key_file))
        line->command = &top_command;
    if (!is_read || (!wants_help && !wants_version && !check_operands(line, &error))) {
        report("%s", error.message);
        fprintf(stderr, "Try `%s --help`.\n", buffer_string(&line->name));
        return failure_of(line->command);
    }
    if (wants_version)
        puts("eclusa " PACKAGE_VERSION);
    else if (wants_help)
        print_help(line->command, buffer_string(&line->name));
    else
        return run(line);
    return STATUS_YES;
}

/* Any of our processes may hold a secret, so none leaves a core file or can be traced. */
static bool prepare_process(void)
{
    signal(SIGXFSZ, SIG_IGN); /* a write past a limit should fail, as on a full disk */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0;
}

int main(int count, char **arguments)
{
    if (count < 1 || !prepare_process()) {
        report("cannot protect this process's memory");
        return STATUS_FAILED;
    }
    if (count == 2 && strcmp(arguments[1], WORKER_COMMAND) == 0) {
        prctl(PR_SET_NAME, "eclusa-worker");
        return worker_main();
    }
    openssl_wipe_when_freed();
    if (count == 2 && strcmp(arguments[1], CLERK_COMMAND) == 0) {
        prctl(PR_SET_NAME, "eclusa-clerk");
        return clerk_main();
    }
    if (count == 2 && strcmp(arguments[1], MONITOR_COMMAND) == 0) {
        prctl(PR_SET_NAME, "eclusa-monitor");
        return monitor_main();
    }
    if (count == 2 && strcmp(arguments[1], INIT_COMMAND) == 0)
        init_main();

    static struct line line = {.command = &root};
    enum status status = dispatch(&line, arguments + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        report("cannot write the output");
        status = failure_of(line.command);
    }
    return (int)status;
}
