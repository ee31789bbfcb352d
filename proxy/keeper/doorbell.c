/*
 * A run's stderr is its command's too. A line would tear the screen of a program that draws its
 * own, so that gets only what moves no cursor. Neither notice has an ID or any of the request: the
 * command could forge those, and a person should approve only what `approval ls` shows them.
 */
#include "proxy/keeper/approvals.h"

#include <poll.h>
#include <termios.h>
#include <unistd.h>

#define NOTICE "eclusa: a request waits for approval; in another terminal, run: eclusa approval ls"

/* A desktop notification (OSC 9), which a terminal that has none ignores, and the bell. */
#define CHIME "\033]9;" NOTICE "\033\\\a"

void doorbell_ring(void)
{
    struct termios mode;
    bool draws = tcgetattr(STDERR_FILENO, &mode) == 0 && !(mode.c_lflag & ICANON);
    struct slice notice = draws ? SLICE(CHIME) : SLICE(NOTICE "\n");

    /* A terminal that is stopped, or a pipe that is full, must not hold the keeper up. */
    struct pollfd out = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&out, 1, 0) == 1 && out.revents == POLLOUT) {
        ssize_t written = write(STDERR_FILENO, notice.data, notice.length);
        (void)written; /* there is nowhere else to say it */
    }
}
