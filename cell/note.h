/*
 * What the three processes of a run tell each other: the front, which the user started; the warden,
 * which holds the namespaces; and init, which is the first process inside. Sending and receiving
 * wait.
 */
#pragma once

#include "common/error.h"

#define INIT_COMMAND "internal-init"

/* What init starts with, besides its standard three. */
#define INIT_NOTES_FD 3
#define INIT_STDIO_FD 4 /* the first of the command's own three */

enum note_kind {
    NOTE_NONE,   /* the other end has gone */
    NOTE_FAILED, /* with the message */

    /* From the warden to the front. */
    NOTE_LISTENER,  /* the number is its way; brings the socket */
    NOTE_LISTENING, /* those were all */
    NOTE_SEALED,    /* the text says why nothing is captured, if so */

    /* From the front to the warden. */
    NOTE_FILES_READY,

    /* From init to the warden, and from then on to the front. */
    NOTE_PROCESS,   /* brings its pidfd */
    NOTE_NAMESPACE, /* brings its mount namespace */
    NOTE_STOPPED,   /* the number is the signal */
    NOTE_EXITED,    /* the number is wait(2)'s status */
    NOTE_OVERDUE,

    /* From the front to init. */
    NOTE_LAUNCH,     /* brings a file: struct launch, the directory, arguments and variables */
    NOTE_SIGNAL,     /* the number is the signal */
    NOTE_FOREGROUND, /* give the command the terminal */
    NOTE_END,
};

struct note {
    enum note_kind kind;
    int number;
    int fd; /* or -1; the receiver closes it */
    struct error text;
};

MUST_USE bool note_pair(int ends[2], struct error *error);

/* A note to someone who has gone is dropped. `text` may be NULL, and `fd` -1. */
void note_send(int socket, enum note_kind kind, int number, const char *text, int fd);
struct note note_receive(int socket);
