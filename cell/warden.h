/*
 * The warden: makes the namespaces, starts bubblewrap in them, and keeps the view in place until
 * the command has ended. It is outside the command's reach, and is started before any key is read.
 */
#pragma once

#include "cell/network.h"
#include "cell/view.h"

struct warden {
    pid_t pid;
    int notes;      /* to the warden */
    int init_notes; /* to init, once the warden has said NOTE_SEALED */
};

MUST_USE bool warden_start(struct warden *warden, const struct view *view,
                           const struct host_ports *ports, struct error *error);

/* Appends to `listeners`, of struct listener. */
MUST_USE bool warden_await_listeners(const struct warden *warden, struct buffer *listeners,
                                     struct error *error);

/* Says that the view's sources exist, so that it can go on. */
void warden_proceed(const struct warden *warden);

/* `uncaptured` says why connections are not diverted to the listeners, or is empty. */
MUST_USE bool warden_await_seal(const struct warden *warden, struct error *uncaptured,
                                struct error *error);

/* Ends whatever still runs inside, and waits for that. False if the warden had to end the run. */
bool warden_stop(struct warden *warden, struct error *error);
