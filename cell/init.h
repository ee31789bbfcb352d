/* The first process inside. It starts the command; when that ends, so does everything inside. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct launch {
    sigset_t blocked; /* as the front found them */
    int64_t deadline; /* by clock_wall */
    bool own_group;   /* otherwise it stays in the front's */
    bool foreground;  /* its own group is to have the terminal */
};

_Noreturn void init_main(void);
