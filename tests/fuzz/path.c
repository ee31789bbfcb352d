/* The readings of a path, against the many ways in which an origin might read it. */
#include "policy/path.h"
#include "tests/fuzz/fuzz.h"

#define FUZZ_RUNS 20000
#define FUZZ_LENGTH_MAX 100

/* What an origin may do to a path, in this order. */
enum habit {
    DROPS_PARAMETERS_FIRST = 1,
    DECODES = 2,
    DECODES_AGAIN = 4,
    TURNS_BACKSLASHES = 8,
    DROPS_PARAMETERS_LAST = 16,
    EVERY_HABIT = 31,
};

/* Changes the text in place. */
static void apply(enum habit habit, char *text, size_t *length)
{
    size_t kept = 0;
    bool in_parameters = false;
    for (size_t i = 0; i < *length; i++) {
        char c = text[i];
        if (habit & (DECODES | DECODES_AGAIN) && c == '%' && i + 2 < *length &&
            ascii_hex_value(text[i + 1]) >= 0 && ascii_hex_value(text[i + 2]) >= 0) {
            c = (char)(ascii_hex_value(text[i + 1]) * 16 + ascii_hex_value(text[i + 2]));
            i += 2;
        }
        if (habit & (DROPS_PARAMETERS_FIRST | DROPS_PARAMETERS_LAST))
            in_parameters = c == ';' || (in_parameters && c != '/');
        if (!in_parameters)
            text[kept++] = (char)(habit == TURNS_BACKSLASHES && c == '\\' ? '/' : c);
    }
    *length = kept;
}

static bool climbs_at_origin(struct slice text, unsigned habits)
{
    CLEANUP(string_free) char *copy = fuzz_copy(text);
    for (unsigned habit = 1; habit <= habits; habit *= 2)
        if (habits & habit)
            apply(habit, copy, &text.length);
    return slice_lists((struct slice){copy, text.length}, '/', SLICE(".."));
}

static void check_folded(struct slice folded)
{
    REQUIRE(!folded.length || slice_skip(&folded, SLICE("/")));
    REQUIRE(!slice_has(folded, '\\') && !slice_has(folded, ';'));
    REQUIRE(!folded.length || !slice_lists(folded, '/', SLICE("")));
    REQUIRE(!slice_lists(folded, '/', SLICE(".")));
    for (size_t i = 0; i < folded.length; i++)
        REQUIRE(folded.data[i] == ascii_lower(folded.data[i]));
}

/* Escaping a letter, a digit or a dot must not get a path past any rule. */
static void check_respelling(struct slice text, const struct path *path)
{
    struct dice dice = dice_of(text);
    SCOPED_BUFFER(respelt);
    for (size_t i = 0; i < text.length; i++) {
        char c = text.data[i];
        bool may_be_in_escape =
            slice_has(slice_after(slice_first(text, i), i < 2 ? 0 : i - 2), '%');
        if ((ascii_is_alnum(c) || c == '.') && !may_be_in_escape && dice_roll(&dice, 2))
            buffer_printf(&respelt, dice_roll(&dice, 2) ? "%%%02x" : "%%%02X", c);
        else
            buffer_add_char(&respelt, c);
    }
    CLEANUP(path_free) struct path other;
    path_read(&other, buffer_slice(&respelt));
    REQUIRE(slice_equal(buffer_slice(&path->as_sent), buffer_slice(&other.as_sent)));
    REQUIRE(slice_equal(buffer_slice(&path->folded), buffer_slice(&other.folded)));
    REQUIRE(slice_equal(buffer_slice(&path->refolded), buffer_slice(&other.refolded)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = fuzz_slice(data, size);
    CLEANUP(path_free) struct path path;
    path_read(&path, text);

    struct slice as_sent = buffer_slice(&path.as_sent);
    for (size_t i = 0; i < as_sent.length; i++)
        REQUIRE(as_sent.data[i] > ' ' && as_sent.data[i] < 0x7f);
    REQUIRE(slice_count(as_sent, '/') == slice_count(text, '/'));
    check_folded(buffer_slice(&path.folded));
    check_folded(buffer_slice(&path.refolded));
    check_respelling(text, &path);

    bool climbs_somewhere = false;
    for (unsigned habits = 0; habits <= EVERY_HABIT; habits++)
        climbs_somewhere |= climbs_at_origin(text, habits);
    REQUIRE(path.climbs == climbs_somewhere);
    return 0;
}
