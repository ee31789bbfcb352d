#include "sandbox/account.h"
#include "common/clock.h"
#include "sandbox/usage.h"
#include "tests/fuzz/support/scratch.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORKERS 4
#define START ((int64_t)1800000000000)

static struct account *account;
static struct limits limits;
static struct shortfall shortfall;

static int open_account(__attribute__((unused)) void **state)
{
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
        limits_lift(&limits, measure);
    account = mmap(NULL, account_size(WORKERS), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                   -1, 0);
    return account == MAP_FAILED;
}

static int close_account(__attribute__((unused)) void **state)
{
    return munmap(account, account_size(WORKERS));
}

static void limit_uploads(int64_t most, enum period period)
{
    limits_lower(&limits, (struct limit){MEASURE_UPLOAD, period, most});
}

static int64_t upload(int64_t amount, int64_t now)
{
    return account_take(account, &limits, MEASURE_UPLOAD, amount, now, &shortfall);
}

static bool is_spent(int64_t now)
{
    return account_is_spent(account, &limits, MEASURE_UPLOAD, now, &shortfall);
}

static bool connect_to(size_t worker)
{
    return account_connect(account, &limits, worker, WORKERS, &shortfall);
}

TEST(a_budget_for_life_grants_what_is_left_and_never_more)
{
    limit_uploads(100, PERIOD_LIFE);
    assert_int_equal(upload(60, START), 60);
    assert_false(is_spent(START));
    assert_int_equal(upload(60, START), 40);
    assert_int_equal(shortfall.limit.most, 100);
    assert_int_equal(shortfall.until, NEVER);
    assert_int_equal(upload(1, START + 9999 * DAY), 0);
    assert_true(is_spent(START + 9999 * DAY));
}

TEST(a_period_begins_with_the_first_use_after_the_last_one)
{
    limit_uploads(10, PERIOD_MINUTE);
    assert_int_equal(upload(10, START), 10);
    assert_int_equal(upload(1, START + MINUTE - 1), 0);
    assert_true(is_spent(START + MINUTE - 1));
    assert_int_equal(shortfall.until, START + MINUTE);
    assert_false(is_spent(START + MINUTE));

    int64_t later = START + HOUR + 7;
    assert_int_equal(upload(99, later), 10);
    assert_int_equal(shortfall.until, later + MINUTE);
}

TEST(a_clock_that_is_set_back_frees_nothing_and_holds_for_one_period_at_most)
{
    limit_uploads(10, PERIOD_MINUTE);
    assert_int_equal(upload(10, START), 10);
    assert_int_equal(upload(1, START - HOUR), 0);
    assert_int_equal(shortfall.until, START - HOUR + MINUTE);
    assert_int_equal(upload(10, START - HOUR + MINUTE), 10);

    assert_true(is_spent(START - DAY));
    assert_false(is_spent(START - DAY + MINUTE));
}

TEST(what_one_period_refuses_is_not_charged_to_the_others)
{
    limit_uploads(25, PERIOD_LIFE);
    limit_uploads(10, PERIOD_SECOND);
    limit_uploads(15, PERIOD_HOUR);
    assert_int_equal(upload(99, START), 10);
    assert_int_equal(shortfall.limit.period, PERIOD_SECOND);
    assert_int_equal(upload(99, START + SECOND), 5);
    assert_int_equal(shortfall.limit.period, PERIOD_HOUR);
    assert_int_equal(upload(99, START + HOUR), 10);
    assert_int_equal(upload(99, START + DAY), 0);
    assert_int_equal(shortfall.limit.period, PERIOD_LIFE);
}

TEST(only_what_is_limited_is_counted)
{
    assert_int_equal(upload(1000, START), 1000);
    limit_uploads(10, PERIOD_DAY);
    limits_lower(&limits, (struct limit){MEASURE_DOWNLOAD, PERIOD_DAY, 10});
    assert_int_equal(account_take(account, &limits, MEASURE_DOWNLOAD, 7, START, &shortfall), 7);
    assert_int_equal(upload(99, START), 10);
}

TEST(a_limit_that_falls_below_the_use_grants_nothing)
{
    limit_uploads(100, PERIOD_DAY);
    assert_int_equal(upload(50, START), 50);
    limit_uploads(20, PERIOD_DAY);
    assert_int_equal(upload(5, START), 0);
    assert_true(is_spent(START));
}

TEST(a_budget_of_nothing_grants_nothing_but_is_not_spent)
{
    limit_uploads(0, PERIOD_LIFE);
    assert_int_equal(upload(1, START), 0);
    assert_false(is_spent(START));
}

TEST(connections_add_up_over_workers)
{
    limits_lower(&limits, (struct limit){MEASURE_CONNECTIONS, PERIOD_LIFE, 2});
    assert_true(connect_to(0) && connect_to(WORKERS - 1));
    assert_false(connect_to(1));
    assert_int_equal(shortfall.limit.measure, MEASURE_CONNECTIONS);

    account_disconnect(account, 0);
    assert_true(connect_to(1));
    assert_false(connect_to(0));
}

TEST(processes_that_race_are_granted_exactly_the_budget)
{
    enum {
        BUDGET = 1000000,
        TRIES = 100000,
        EACH_TIME = 7
    };
    limit_uploads(BUDGET, PERIOD_DAY);
    int64_t *granted = mmap(NULL, WORKERS * sizeof *granted, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(granted, MAP_FAILED);

    pid_t racers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++) {
        racers[i] = fork();
        if (racers[i])
            continue;
        for (int try = 0; try < TRIES; try++)
            granted[i] += upload(EACH_TIME, START);
        _exit(0);
    }
    int64_t total = 0;
    for (size_t i = 0; i < WORKERS; i++) {
        assert_true(racers[i] > 0 && waitpid(racers[i], NULL, 0) == racers[i]);
        total += granted[i];
    }
    assert_int_equal(total, BUDGET);
    munmap(granted, WORKERS * sizeof *granted);
}

TEST(whatever_a_worker_writes_in_an_account_the_keeper_saves_a_file_that_loads)
{
    static const int64_t scribbles[] = {5, INT64_MAX, INT64_MIN, INT64_MAX, 0};
    CLEANUP(string_free) char *path = scratch_write("task.usage", SLICE(""));
    struct window *window = &account->windows[MEASURE_UPLOAD][PERIOD_LIFE];
    struct usage saved = {0}, loaded;
    struct error error;
    for (EACH(scribble, scribbles)) {
        window->opened = START;
        window->used = *scribble;
        account->windows[MEASURE_UPLOAD][PERIOD_DAY].opened = *scribble;
        assert_true(usage_save(path, account, &saved, START, &error));
        assert_true(usage_load(path, &(struct account){0}, &loaded, &error));
        assert_int_equal(loaded.readings[MEASURE_UPLOAD][PERIOD_LIFE].used,
                         LARGER(saved.readings[MEASURE_UPLOAD][PERIOD_LIFE].used, 0));
    }
}

#define WITH_ACCOUNT(test) cmocka_unit_test_setup_teardown(test, open_account, close_account)

int run_account_tests(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ACCOUNT(a_budget_for_life_grants_what_is_left_and_never_more),
        WITH_ACCOUNT(a_period_begins_with_the_first_use_after_the_last_one),
        WITH_ACCOUNT(a_clock_that_is_set_back_frees_nothing_and_holds_for_one_period_at_most),
        WITH_ACCOUNT(what_one_period_refuses_is_not_charged_to_the_others),
        WITH_ACCOUNT(only_what_is_limited_is_counted),
        WITH_ACCOUNT(a_limit_that_falls_below_the_use_grants_nothing),
        WITH_ACCOUNT(a_budget_of_nothing_grants_nothing_but_is_not_spent),
        WITH_ACCOUNT(connections_add_up_over_workers),
        WITH_ACCOUNT(processes_that_race_are_granted_exactly_the_budget),
        WITH_ACCOUNT(whatever_a_worker_writes_in_an_account_the_keeper_saves_a_file_that_loads),
    };
    return cmocka_run_group_tests_name("account", tests, NULL, NULL);
}
