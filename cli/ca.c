/* eclusa ca cert and bundle */
#include "cli/ca.h"

#include "certs/keystore.h"

#include <stdio.h>
#include <unistd.h>

static bool wants_json, for_java;

static enum status print_pem(struct invocation *invocation, bool with_roots)
{
    CLEANUP(ca_close) struct ca ca = {0};
    SCOPED_BUFFER(bundle);
    if (!home_unlock(&invocation->home, &invocation->error) ||
        !home_open_ca(&invocation->home, &ca, &invocation->error) ||
        (with_roots && !ca_bundle(&ca, &bundle, &invocation->error)))
        return STATUS_FAILED;
    if (!with_roots)
        ca_roots(&ca, &bundle);

    if (for_java) {
        SCOPED_BUFFER(keystore);
        keystore_from_bundle(buffer_slice(&bundle), &keystore);
        fwrite(keystore.data, 1, buffer_length(&keystore), stdout);
        return STATUS_YES;
    }
    const char *pem = buffer_string(&bundle);
    CLEANUP(json_decref_at) json_t *object = wants_json ? json_pack("{ss}", "pem", pem) : NULL;
    if (wants_json && !object) {
        error_set(&invocation->error, "the system's roots are not UTF-8; leave --json out");
        return STATUS_FAILED;
    }
    if (object)
        print_json(object);
    else
        fputs(pem, stdout);
    return STATUS_YES;
}

static enum status cert(struct invocation *invocation)
{
    return print_pem(invocation, false);
}

static enum status bundle(struct invocation *invocation)
{
    if (for_java && (wants_json || isatty(STDOUT_FILENO))) {
        error_set(&invocation->error,
                  "a Java trust store is not text; send it to a file, without --json");
        return STATUS_FAILED;
    }
    return print_pem(invocation, true);
}

static struct option options[] = {JSON_OPTION(&wants_json), {0}};

static const struct command cert_command = {
    .name = "cert",
    .summary = "Print the CA's root certificate, or both during an overlap",
    .example = "eclusa ca cert > /usr/local/share/ca-certificates/eclusa.crt",
    .options = options,
    .run = cert,
};

static const struct command bundle_command = {
    .name = "bundle",
    .summary = "Print the CA's root, and the system's roots that tunnels still need",
    .example = "eclusa ca bundle > sandbox/eclusa.pem",
    .options = (struct option[]){{"java", NULL, "print a Java trust store", take_flag, &for_java},
                                 JSON_OPTION(&wants_json),
                                 {0}},
    .run = bundle,
};

const struct command ca_command = {
    .name = "ca",
    .summary = "Print the certificates that a sandbox has to trust, or replace the CA",
    .subcommands =
        (const struct command *const[]){&cert_command, &bundle_command, &ca_status_command,
                                        &ca_rotate_command, &ca_import_command, NULL},
    .example = "eclusa ca bundle > sandbox/eclusa.pem",
};
