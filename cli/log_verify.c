/* eclusa log verify */
#include "cli/log.h"
#include "cli/log_check.h"

static struct check_wishes wishes;

static void print_remarks(const json_t *remarks, enum colour colour)
{
    size_t i;
    const json_t *remark;
    json_array_foreach(remarks, i, remark) {
        print_coloured(colour, colour == RED ? json_text(remark, "kind") : "note");
        if (*json_text(remark, "file"))
            print_line(": %s:%lld: %s", json_text(remark, "file"), json_count(remark, "line"),
                       json_text(remark, "message"));
        else
            print_line(": %s", json_text(remark, "message"));
    }
}

static void print_result(const json_t *result, bool is_sound)
{
    print_remarks(json_object_get(result, "problems"), RED);
    print_remarks(json_object_get(result, "notes"), YELLOW);
    if (json_count(result, "omitted"))
        print_line("and %lld more", json_count(result, "omitted"));
    long long records = json_count(result, "verified"), files = json_count(result, "files");
    print_coloured(is_sound ? GREEN : RED, is_sound ? "ok" : "failed");
    print_line(": %lld record%s verified in %lld file%s%s", records, records == 1 ? "" : "s", files,
               files == 1 ? "" : "s",
               is_sound && wishes.head.linked ? ", and the given head is in the chain" : "");
    if (*json_text(result, "head"))
        print_line("head: %s", json_text(result, "head"));
}

/* Verifying must not make a key, which could verify nothing. */
static bool open_chain(struct home *home, struct chain *chain, struct error *error)
{
    if (!keyring_exists(home->directory))
        return fail(error, "%s has no key; name the home that wrote the log with --home",
                    home->directory);
    return home_unlock(home, error) && chain_open(chain, &home->keyring, error);
}

static enum status verify(struct invocation *invocation)
{
    struct error *error = &invocation->error;
    CLEANUP(chain_close) struct chain chain = {0};
    for (size_t i = 0; i < invocation->operand_count; i++)
        take_strings(invocation->operands[i], &log_paths, error);
    if (!log_check_is_file(&invocation->home, error) ||
        !open_chain(&invocation->home, &chain, error))
        return STATUS_FAILED;

    CLEANUP(log_reader_close) struct log_reader reader = log_open(&invocation->home, false);
    json_auto_t *result = log_check(&reader, &chain, wishes, error);
    if (!result)
        return STATUS_FAILED;
    bool is_sound = json_is_true(json_object_get(result, "ok"));
    if (log_wants_json)
        print_json(result);
    else
        print_result(result, is_sound);
    return is_sound ? STATUS_YES : STATUS_NO;
}

static bool take_head(const char *value, void *target, struct error *error)
{
    return chain_head_parse(slice_of(value), target) ||
           fail(error, "a head is a number, a colon and 32 digits, as `log verify` prints it");
}

const struct command log_verify_command = {
    .name = "verify",
    .summary = "Check that no record was edited, removed, inserted or moved",
    .operands = "[FILE...]",
    .operands_max = SIZE_MAX,
    .description =
        "It prints the chain's head. Keep that elsewhere, and give it back with --head:\n"
        "nothing else can show that the log's end was cut. Exits with 1 on a problem.",
    .example = "eclusa log verify --json | jq -r .head > /mnt/safe/head\n"
               "eclusa log verify --head \"$(cat /mnt/safe/head)\"",
    .options = (struct option[]){{"head", "SEQ:LINK", "an earlier head, which the log must contain",
                                  take_head, &wishes.head},
                                 {"excerpt", NULL, "the log's beginning is known to be missing",
                                  take_flag, &wishes.is_excerpt},
                                 LOG_FILE_OPTION,
                                 JSON_OPTION(&log_wants_json),
                                 {0}},
    .run = verify,
};
