#include "cli/screen.h"

#include "cli/output.h"
#include "common/text.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <dlfcn.h>
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <term.h>
#include <unistd.h>
#include <wchar.h>

/* term.h makes a macro of every capability's name. */
#undef columns
#undef lines

#define LIBNCURSES "libncursesw.so.6"
#define ESCAPE_WAIT 50 /* for the rest of a key's sequence */

// clang-format off
#define FUNCTIONS(X) \
    X(setupterm) X(set_curterm) X(del_curterm) \
    X(newterm) X(endwin) X(tigetstr) X(cbreak) X(noecho) X(keypad) X(nodelay) X(curs_set) \
    X(set_escdelay) X(has_colors) X(start_color) X(use_default_colors) X(init_pair) X(getmaxx) \
    X(getmaxy) X(werase) X(clearok) X(wattr_set) X(mvwaddnstr) X(wrefresh) X(wgetch) X(flushinp)
// clang-format on

/* Loaded only here: linked, it would add to the start and the memory of every worker. */
static struct {
#define DECLARE(name) __typeof__(name) *name;
    FUNCTIONS(DECLARE)
} curses;

static const struct look {
    short colour;
    attr_t with_colour, without;
} looks[] = {
    [STYLE_PLAIN] = {-1, A_NORMAL, A_NORMAL},
    [STYLE_FAINT] = {-1, A_DIM, A_DIM},
    [STYLE_STRONG] = {-1, A_BOLD, A_BOLD},
    [STYLE_ACCENT] = {COLOR_CYAN, A_NORMAL, A_NORMAL},
    [STYLE_GOOD] = {COLOR_GREEN, A_NORMAL, A_NORMAL},
    [STYLE_WARN] = {COLOR_YELLOW, A_NORMAL, A_BOLD},
    [STYLE_BAD] = {COLOR_RED, A_BOLD, A_BOLD},
};

static WINDOW *window;
static bool is_unicode, is_coloured;

static WINDOW **load_curses(struct error *error)
{
    void *library = dlopen(LIBNCURSES, RTLD_NOW);
#define LOAD(name) &&(curses.name = (__typeof__(curses.name))dlsym(library, #name))
    WINDOW **standard = library FUNCTIONS(LOAD) ? dlsym(library, "stdscr") : NULL;
    if (!standard)
        error_set(error, "this needs ncurses: %s", dlerror());
    return standard;
}

static void choose_colours(void)
{
    is_coloured = !colour_is_unwanted() && curses.has_colors() && curses.start_color() == OK &&
                  curses.use_default_colors() == OK;
    for (size_t style = 1; is_coloured && style < COUNT_OF(looks); style++)
        curses.init_pair((short)style, looks[style].colour, -1);
}

static bool can_place_cursor(void)
{
    int cause;
    if (curses.setupterm(NULL, STDOUT_FILENO, &cause) != OK)
        return false;
    bool can = curses.tigetstr("cup") != NULL;
    curses.del_curterm(curses.set_curterm(NULL));
    return can;
}

bool screen_open(struct error *error)
{
    WINDOW **standard = load_curses(error);
    if (!standard)
        return false;
    is_unicode = setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    /* ncurses would believe these after the terminal had been resized. */
    unsetenv("LINES");
    unsetenv("COLUMNS");

    if (!can_place_cursor() || !curses.newterm(NULL, stdout, stdin))
        return fail(error, "cannot draw on a terminal of the type \"%s\"; set TERM, as to xterm",
                    getenv("TERM") ? getenv("TERM") : "");
    window = *standard;
    curses.cbreak();
    curses.noecho();
    curses.keypad(window, true);
    curses.nodelay(window, true);
    curses.set_escdelay(ESCAPE_WAIT);
    curses.curs_set(0);
    choose_colours();
    return true;
}

void screen_close(void)
{
    curses.flushinp();
    curses.endwin();
}

int screen_height(void)
{
    return curses.getmaxy(window);
}

int screen_width(void)
{
    return curses.getmaxx(window);
}

void screen_clear(void)
{
    curses.werase(window);
}

void screen_show(void)
{
    curses.wrefresh(window);
}

void screen_repaint(void)
{
    curses.clearok(window, true);
}

int screen_take_key(void)
{
    static const int keys[][2] = {
        {ERR, PRESS_NONE},
        {0, PRESS_OTHER},
        {'\r', PRESS_ENTER},
        {KEY_ENTER, PRESS_ENTER},
        {'\b', PRESS_BACKSPACE},
        {KEY_BACKSPACE, PRESS_BACKSPACE},
        {KEY_UP, PRESS_UP},
        {KEY_PPAGE, PRESS_PAGE_UP},
        {KEY_HOME, PRESS_HOME},
        {KEY_DOWN, PRESS_DOWN},
        {KEY_NPAGE, PRESS_PAGE_DOWN},
        {KEY_END, PRESS_END},
        {KEY_BTAB, PRESS_BACK_TAB},
    };
    int key = curses.wgetch(window);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (key == keys[i][0])
            return keys[i][1];
    return key < KEY_MIN ? key : PRESS_OTHER;
}

void screen_drop_keys(void)
{
    curses.flushinp();
}

const char *screen_glyph(const char *unicode, const char *ascii)
{
    return is_unicode ? unicode : ascii;
}

/* Takes the first character off, and returns its columns: 0 if it cannot stand for itself. */
static int take_character(struct slice *text)
{
    wchar_t wide = (uint8_t)text->data[0];
    size_t size = 1;
    int columns = 1;
    if (wide >= 0x80) {
        size = is_unicode ? mbrtowc(&wide, text->data, text->length, &(mbstate_t){0}) : SIZE_MAX;
        columns = size <= text->length ? wcwidth(wide) : 0;
    }
    *text = slice_after(*text, columns > 0 ? size : 1);
    return LARGER(columns, 0);
}

/* Appends the text as it is shown, and returns its columns. */
static int spell(struct buffer *out, const char *text)
{
    SCOPED_BUFFER(printable);
    text_add_printable(&printable, slice_of(text));
    int total = 0;
    for (struct slice rest = buffer_slice(&printable); rest.length;) {
        const char *start = rest.data;
        int columns = take_character(&rest);
        if (columns)
            buffer_add_bytes(out, start, (size_t)(rest.data - start));
        else
            buffer_printf(out, "\\x%02x", (uint8_t)*start);
        total += columns ? columns : (int)strlen("\\xNN");
    }
    return total;
}

/* As much of a spelt text as fits in `*columns`, which becomes what that takes. */
static struct slice fitting(struct slice text, int *columns)
{
    struct slice rest = text;
    int room = *columns;
    for (*columns = 0; rest.length;) {
        struct slice next = rest;
        int more = take_character(&next);
        if (*columns + more > room)
            break;
        *columns += more;
        rest = next;
    }
    return slice_first(text, text.length - rest.length);
}

void screen_wrap(struct buffer *lines, const char *text, int width)
{
    SCOPED_BUFFER(spelt);
    spell(&spelt, text);
    struct slice rest = buffer_slice(&spelt);
    do {
        int columns = LARGER(width, 2); /* the widest character */
        struct slice line = fitting(rest, &columns);
        const char *space = line.length < rest.length ? memrchr(line.data, ' ', line.length) : NULL;
        size_t words = space ? (size_t)(space + 1 - line.data) : 0;
        if (words && slice_find(slice_after(rest, words), ' ') <= (size_t)width)
            line.length = words;
        buffer_add(lines, line);
        buffer_add_char(lines, '\0');
        rest = slice_after(rest, line.length);
    } while (rest.length);
}

struct pen pen_at(int y)
{
    return (struct pen){.y = y, .end = screen_width()};
}

static void put_spelt(struct pen *pen, enum style style, struct slice text, int room)
{
    attr_t attributes = is_coloured ? looks[style].with_colour : looks[style].without;
    curses.wattr_set(window, pen->selected ? A_REVERSE : attributes,
                     (short)(is_coloured && !pen->selected ? style : 0), NULL);
    text = fitting(text, &room);
    if (text.length)
        curses.mvwaddnstr(window, pen->y, pen->x, text.data, (int)text.length);
    pen->x += room;
}

static void put(struct pen *pen, enum style style, const char *text)
{
    SCOPED_BUFFER(spelt);
    bool is_cut = spell(&spelt, text) > pen->end - pen->x;
    put_spelt(pen, style, buffer_slice(&spelt), pen->end - pen->x - is_cut);
    if (is_cut)
        put_spelt(pen, style, slice_of(screen_glyph("…", "~")), pen->end - pen->x);
}

void pen_print(struct pen *pen, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(string_free) char *text = string_format_list(format, arguments);
    va_end(arguments);
    put(pen, style, text);
}

void pen_fill(struct pen *pen, enum style style, const char *glyph)
{
    for (int left = pen->end - pen->x; left > 0; left--)
        put_spelt(pen, style, slice_of(glyph), 1);
}

static void pad_to(struct pen *pen, int x)
{
    struct pen gap = *pen;
    gap.end = SMALLER(x, pen->end);
    pen_fill(&gap, STYLE_PLAIN, " ");
    pen->x = gap.x;
}

void pen_cell(struct pen *pen, int width, enum style style, const char *text)
{
    SCOPED_BUFFER(spelt);
    int end = pen->x + abs(width);
    struct pen cell = *pen;
    cell.end = SMALLER(end, pen->end);
    if (width > 0)
        pad_to(&cell, end - spell(&spelt, text));
    put(&cell, style, text);
    pen->x = cell.x;
    pad_to(pen, end + 1);
}
