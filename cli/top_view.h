/*
 * What `eclusa top` shows, and what the user is doing with it.
 *
 * A pane without the cursor follows the model. The one with the cursor is held: its rows keep their
 * places, new ones can only come after them, and a key acts on nothing but the row under the
 * cursor. Whatever changes anything is a deed, which is fixed when its dialog opens and shown there
 * in full.
 */
#pragma once

#include "cli/command.h"
#include "cli/figure.h"
#include "cli/screen.h"
#include "cli/top_model.h"

#define FILTER_LENGTH_MAX 64

/* From the top of the screen down. */
enum pane_kind {
    PANE_SANDBOXES,
    PANE_WAITING,
    PANE_FEED,
    PANE_PROBLEMS,
    PANE_COUNT
};
#define PANE_NONE PANE_COUNT

struct pane {
    json_t *rows;   /* names of sandboxes, approvals, records, or problems */
    size_t first;   /* the first row on the screen */
    int rows_shown; /* how many there was room for, when it was last drawn */
};

enum deed_kind {
    DEED_NONE,
    DEED_PAUSE,
    DEED_RESUME,
    DEED_ALLOW_HOST,
    DEED_APPROVE,
    DEED_DENY
};

struct deed {
    enum deed_kind kind;
    char *subject;        /* a sandbox's name, a host as the policy will have it, or an ID */
    char *socket;         /* of the instance that is told, unless it is a host */
    bool is_run;          /* that instance */
    char *file, *profile; /* where a host is added; the second may be NULL */
    const char *lifetime; /* of an approval; NULL for once */
};

struct dialog {
    char *title;   /* NULL while none is open */
    json_t *lines; /* each a label, which may be empty, and a text */
    struct deed deed;
    int first, lines_shown;
    int read;  /* how many lines have been on the screen, with none left out */
    int width; /* for which they were wrapped */
    bool is_read;
};

/* A deed that is under way: a call to an instance, or a child that edits the policy. */
struct job {
    struct deed deed;
    struct instance_call call;
    pid_t child;
    int output; /* the child's */
    LIST_ENTRY(job) link;
};

struct view {
    struct invocation *invocation;
    struct model *model;
    struct pane panes[PANE_COUNT];
    enum pane_kind focus;
    size_t cursor;
    uint64_t arrivals, events; /* the model's counts, when their panes last followed it */

    char filter[FILTER_LENGTH_MAX + 1];
    bool is_typing_filter, only_refusals, wants_out;

    struct dialog dialog;
    LIST_HEAD(, job) jobs;
    char *message; /* in place of the keys' hints, for a while */
    enum style message_style;
    int64_t message_ends;
    json_t *mishap; /* what went wrong with the last deed, as a problem; or NULL */
};

/* top_view.c: the panes and the cursor. */

void view_open(struct view *view, struct model *model, struct invocation *invocation);
void view_close(struct view *view);
void view_follow(struct view *view);                     /* before each frame */
void view_focus(struct view *view, enum pane_kind kind); /* one with rows, or PANE_NONE */
json_t *view_row(const struct view *view);               /* under the cursor, or NULL */
void view_say(struct view *view, enum style style, const char *format, ...) PRINTF_LIKE(3, 4);

/* top_dialog.c: each opens one about the row under the cursor, or says why not. */

void dialog_show_row(struct view *view);
void dialog_ask_to_pause(struct view *view); /* or to resume */
void dialog_ask_to_allow_host(struct view *view);
void dialog_ask_to_answer(struct view *view, enum deed_kind answer);

void dialog_open(struct view *view, const char *format, ...) PRINTF_LIKE(2, 3);
void dialog_add(struct view *view, const char *label, const char *format, ...) PRINTF_LIKE(3, 4);
void dialog_close(struct view *view);

/* top_deed.c: doing what has been confirmed, without waiting for it. */

void deed_start(struct view *view, struct deed *deed); /* takes it over */
void deed_free(struct deed *deed);
void deeds_attend(struct view *view);
void deeds_abandon(struct view *view); /* they carry on unwatched */

/* top_keys.c */

void keys_take(struct view *view, int key);

/* What the keys do just now: pairs of a key and its meaning, and then NULL. */
const char *const *keys_hints(const struct view *view);

/* top_draw.c: the frame. */

void draw(struct view *view);

/* top_rows.c: the rows of each pane. */

void rows_draw_sandbox_heading(struct pen *pen);
void rows_draw(struct pen *pen, const struct view *view, enum pane_kind kind, const json_t *row);
void rows_draw_graph(struct pen *pen, const struct traffic *traffic, int width);
