/*
 * The whole terminal, through ncurses, which is loaded only when it is opened.
 *
 * Text is UTF-8, and is never trusted: whatever is not a visible character of the locale is shown
 * as "\xNN", and nothing is drawn outside its line.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

MUST_USE bool screen_open(struct error *error);
void screen_close(void); /* leaves the terminal as it was found */

int screen_height(void);
int screen_width(void);

/* A frame is drawn between these. */
void screen_clear(void);
void screen_show(void);

void screen_repaint(void); /* the next frame, whatever the terminal is thought to show */

/* A key is a byte, or one of these. */
enum key {
    PRESS_NONE = 0,
    PRESS_TAB = '\t',
    PRESS_REPAINT = '\f',
    PRESS_ENTER = '\n',
    PRESS_ESCAPE = 0x1b,
    PRESS_BACKSPACE = 0x7f,
    PRESS_UP = 0x100,
    PRESS_DOWN,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_BACK_TAB,
    PRESS_OTHER,
};

int screen_take_key(void); /* never waits */
void screen_drop_keys(void);

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_ACCENT,
    STYLE_GOOD,
    STYLE_WARN,
    STYLE_BAD
};

/* The first if the locale is UTF-8, else the second. */
const char *screen_glyph(const char *unicode, const char *ascii);

/* Writes along one line, from `x` up to `end`. */
struct pen {
    int y, x, end;
    bool selected;
};

struct pen pen_at(int y);

/* What does not fit ends in an ellipsis. */
void pen_print(struct pen *pen, enum style style, const char *format, ...) PRINTF_LIKE(3, 4);

/* Takes exactly `width` columns, and a space. As in printf, a negative one aligns to the left. */
void pen_cell(struct pen *pen, int width, enum style style, const char *text);

void pen_fill(struct pen *pen, enum style style, const char *glyph); /* the rest of the line */

/* Appends the text as it would be shown, divided into lines that each end with a NUL. */
void screen_wrap(struct buffer *lines, const char *text, int width);
