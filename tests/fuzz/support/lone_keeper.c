#include "tests/fuzz/support/lone_keeper.h"

#include "common/wire.h"
#include "proxy/keeper/approvals.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/scratch.h"

static bool is_out_of_reach(const struct run_settings *run, const char *path)
{
    (void)run, (void)path;
    return true;
}

struct serve_settings *lone_keeper_open(void)
{
    static struct home home = {.keyring.is_open = true};
    static struct run_settings run = {
        .name = LONE_SANDBOX,
        .supplement = "{pause_on: metadata_attempt, limits: {requests: 9/min, connections: 9}}",
        .is_out_of_reach = is_out_of_reach,
    };
    static struct serve_settings settings = {
        .policy = "locked-down@1",
        .alerts.burst = {MEASURE_REQUESTS, PERIOD_HOUR, 3},
        .worker = {.count = 1, .slots = 1, .for_run = true},
        .run = &run,
    };
    if (keeper.home)
        return &settings;

    struct error error;
    home.directory = string_format("%s", scratch_folder());
    run.sandbox = sandbox_new(LONE_SANDBOX, DEFAULT_PROFILE_NAME);
    keeper.home = &home;
    keeper.settings = &settings;
    if (!loop_open(&error) || !signer_load(&error) || !rules_load(&error) ||
        !auditor_open(&error) || !ledger_open(&error) || !residents_load(&error))
        fuzz_fail(__FILE__, __LINE__, error.message);
    return &settings;
}

void puppet_open(struct puppet *puppet)
{
    int pair[2];
    lone_keeper_open();
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0);
    channel_open(&puppet->hearing.channel, pair[0], false, NULL);
    hearing_begin(&puppet->hearing, LONE_TICKET);
    puppet->fd = pair[1];
}

void puppet_close(struct puppet *puppet)
{
    approvals_forget_worker(&puppet->hearing.channel);
    hearing_end(&puppet->hearing);
    descriptor_close(&puppet->fd);
}

const char *puppet_say(struct puppet *puppet, unsigned type, struct slice body)
{
    wire_put_number(&puppet->hearing.channel.input, type, 1);
    wire_put(&puppet->hearing.channel.input, body);
    return hearing_take(&puppet->hearing, LONE_TICKET + 2);
}
