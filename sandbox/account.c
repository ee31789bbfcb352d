#include "sandbox/account.h"

#include "common/clock.h"

#define CACHE_LINE 64

size_t account_size(size_t workers)
{
    size_t size = sizeof(struct account) + workers * sizeof(_Atomic int32_t);
    return (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

/* A clock that has been set back must not make a period last until it has caught up. */
static struct window *window_at(struct account *account, struct limit limit, int64_t now)
{
    struct window *window = &account->windows[limit.measure][limit.period];
    int64_t opened = window->opened;
    if (opened - now > SECOND)
        atomic_compare_exchange_strong(&window->opened, &opened, now);
    return window;
}

/* Whoever wins the race to begin a period takes off what the last one used, and no more. */
static struct window *current_window(struct account *account, struct limit limit, int64_t now)
{
    struct window *window = window_at(account, limit, now);
    int64_t opened = window->opened, used = window->used;
    if (period_is_over(limit.period, opened, now) &&
        atomic_compare_exchange_strong(&window->opened, &opened, now))
        window->used -= used;
    return window;
}

static void blame(const struct window *window, struct limit limit, struct shortfall *shortfall)
{
    shortfall->limit = limit;
    shortfall->until =
        limit.period == PERIOD_LIFE ? NEVER : window->opened + period_length(limit.period);
}

static int64_t take_from(struct window *window, int64_t most, int64_t amount)
{
    int64_t used = window->used, granted;
    do
        granted = used >= most ? 0 : SMALLER(amount, most - used);
    while (granted && !atomic_compare_exchange_weak(&window->used, &used, used + granted));
    return granted;
}

int64_t account_take(struct account *account, const struct limits *limits, enum measure measure,
                     int64_t amount, int64_t now, struct shortfall *shortfall)
{
    const int64_t *most = limits->most[measure];
    for (enum period period = 0; period < PERIOD_COUNT && amount; period++) {
        struct limit limit = {measure, period, most[period]};
        if (limit.most == UNLIMITED)
            continue;
        struct window *window = current_window(account, limit, now);
        int64_t granted = take_from(window, limit.most, amount);
        if (granted == amount)
            continue;
        for (enum period earlier = 0; earlier < period; earlier++)
            if (most[earlier] != UNLIMITED)
                account->windows[measure][earlier].used -= amount - granted;
        blame(window, limit, shortfall);
        amount = granted;
    }
    return amount;
}

bool account_is_spent(struct account *account, const struct limits *limits, enum measure measure,
                      int64_t now, struct shortfall *shortfall)
{
    for (enum period period = 0; period < PERIOD_COUNT; period++) {
        struct limit limit = {measure, period, limits->most[measure][period]};
        const struct window *window = window_at(account, limit, now);
        if (limit.most && window->used >= limit.most &&
            !period_is_over(period, window->opened, now)) {
            blame(window, limit, shortfall);
            return true;
        }
    }
    return false;
}

/* Each counts itself in before it adds up, so two at once cannot both take the last place. */
bool account_connect(struct account *account, const struct limits *limits, size_t worker,
                     size_t workers, struct shortfall *shortfall)
{
    struct limit limit = {MEASURE_CONNECTIONS, PERIOD_LIFE,
                          limits->most[MEASURE_CONNECTIONS][PERIOD_LIFE]};
    int64_t total = 0;
    account->connections[worker]++;
    for (size_t i = 0; i < workers; i++)
        total += account->connections[i];
    if (total <= limit.most)
        return true;
    account_disconnect(account, worker);
    *shortfall = (struct shortfall){limit, NEVER};
    return false;
}

void account_disconnect(struct account *account, size_t worker)
{
    account->connections[worker]--;
}
