#include "proxy/net/turnstile.h"

void turnstile_init(struct turnstile *turnstile, size_t room)
{
    turnstile->room = room;
    TAILQ_INIT(&turnstile->queue);
}

bool turn_take(struct turn *turn, struct turnstile *turnstile, struct task *task)
{
    if (turn->turnstile)
        return !turn->waiting;
    *turn = (struct turn){.turnstile = turnstile, .waiting = !turnstile->room, .task = task};
    if (turn->waiting)
        TAILQ_INSERT_TAIL(&turnstile->queue, turn, link);
    else
        turnstile->room--;
    return !turn->waiting;
}

void turn_end(struct turn *turn)
{
    struct turnstile *turnstile = TAKE(turn->turnstile);
    if (!turnstile)
        return;
    struct turn *next = turn->waiting ? turn : TAILQ_FIRST(&turnstile->queue);
    if (!next) {
        turnstile->room++;
        return;
    }
    TAILQ_REMOVE(&turnstile->queue, next, link);
    next->waiting = false;
    if (next != turn)
        task_post(next->task);
}
