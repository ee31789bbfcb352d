/* The commands, and what they share. Data goes to stdout, and messages to stderr. */
#pragma once

#include "cli/options.h"
#include "cli/output.h"
#include "proxy/keeper/audit_log.h"
#include "proxy/keeper/instance.h"

enum status {
    STATUS_YES = 0,
    STATUS_NO = 1,
    STATUS_FAILED = 2,
    STATUS_RUN_FAILED = 125, /* `run` leaves the others to its command */
};

struct invocation {
    struct home home; /* located, and not yet unlocked */
    const char *const *operands;
    size_t operand_count;
    uid_t actor;
    bool quiet;         /* it comes from the admin socket, and nobody reads messages */
    struct error error; /* printed, if it is set, when the command fails */
};

/* What a command does when root runs it where the system's service is installed. */
enum as_root {
    BECOMES_SERVICE,
    IS_SERVICE,     /* the same, with the service's configuration file */
    BEGINS_AS_ROOT, /* for files of root's; then it calls `system_service_enter` */
    POLICY_AS_ROOT, /* the same, if its policy is one of those */
    NEEDS_OTHER_HOME,
};

struct command {
    const char *name;
    const char *summary;
    const struct command *const
        *subcommands; /* ends with NULL; a command with these has no operands */

    const char *operands; /* as the help shows them */
    size_t operands_min, operands_max;
    const char *description, *example;
    void (*print_more_help)(void);
    struct option *options, *more_options; /* the second are shared with another command */
    bool needs_no_home;                    /* it runs inside a sandbox, whose user may have none */
    bool runs_another;        /* so its first operand ends its options, and it fails with 125 */
    const char **config_file; /* where one of the options puts the name of a file of more */
    const char **user;        /* and where one puts the user whose home is meant */
    enum as_root as_root;
    enum status (*run)(struct invocation *);
};

extern const struct command serve_command, env_command, secret_command, policy_command, ca_command,
    reload_command, status_command, run_command, sandbox_command, connect_command, doctor_command,
    firewall_command, log_command, approval_command, secret_ls_command, secret_import_command,
    secret_rekey_command;

#define JSON_OPTION(flag)                           \
    {                                               \
        "json", NULL, "print JSON", take_flag, flag \
    }

// clang-format off
#define GEO_DB_OPTION(strings) \
    {"geo-db", "FILE", "an .mmdb file, for countries and asns", take_strings, strings, \
     .repeats = true, .find_path = path_is_whole}
// clang-format on

/* The main function of the keeper's clerk. */
int clerk_main(void);
