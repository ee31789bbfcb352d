#include "policy/review/spellings.h"

#include "common/text.h"
#include "policy/path.h"
#include "policy/review/alphabet.h"

/* Where the search stands after some path. Those that are equal have the same future. */
struct position {
    uint32_t states[READING_COUNT];

    /* Inside a wild segment: the text that has to end it, and how to spell a slash in it. */
    uint32_t closing; /* 0 between segments */
    uint32_t crowded;
    uint32_t cut; /* it has had a ";" */

    uint32_t hides; /* a ";" of our own choosing has kept a segment from the refolded reading */
};

struct lead {
    struct position position;
    uint32_t path;
    bool odd;
};

struct search {
    struct spellings *spellings;
    struct trie *trie;
    struct numbering positions, gists, endings, texts, tried;
    struct buffer leads;
    struct buffer path; /* of the lead that is being followed, and what is tried after it */
    path_visitor *visit;
    void *context;
};

static void search_free(struct search *search)
{
    numbering_free(&search->positions);
    numbering_free(&search->gists);
    numbering_free(&search->endings);
    numbering_free(&search->texts);
    numbering_free(&search->tried);
    buffer_free(&search->leads);
    buffer_free(&search->path);
}

void spellings_init(struct spellings *spellings, struct effort *effort)
{
    *spellings = (struct spellings){0};
    trie_init(&spellings->trie, effort);
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        spellings->roots[reading] = trie_new_root(&spellings->trie);
}

void spellings_free(struct spellings *spellings)
{
    trie_free(&spellings->trie);
}

/* "%2*" would match escapes whose meaning depends on the wild part, which the search cannot try. */
static bool splits_escape(struct slice segment)
{
    struct slice prefix, suffix;
    if (!slice_cut(segment, '*', &prefix, &suffix) || !slice_has(prefix, '%'))
        return false;
    SCOPED_BUFFER(once);
    text_decode_percent(&once, prefix);
    struct slice decoded = buffer_slice(&once);
    return slice_has(slice_after(decoded, decoded.length - SMALLER(decoded.length, 2)), '%');
}

void spellings_add(struct spellings *spellings, const struct path_pattern *pattern)
{
    unsigned marks = (pattern->wanted ? MARK_WANTED : 0) | (pattern->bars ? MARK_CERTAIN : 0);
    enum reading last = pattern->restricts ? READING_REFOLDED : READING_FOLDED;
    spellings->any_restricts |= pattern->restricts;
    for (enum reading reading = 0; reading <= last; reading++) {
        struct slice rest = reading == READING_AS_SENT ? pattern->as_sent : pattern->folded,
                     segment;
        uint32_t node = spellings->roots[reading];
        slice_next(&rest, '/', &segment); /* the nothing before the first slash */
        while (slice_next(&rest, '/', &segment)) {
            if (reading == READING_AS_SENT && splits_escape(segment))
                effort_give_up(spellings->trie.effort);
            node = trie_extend(&spellings->trie, node, segment, marks);
        }
        trie_finish(&spellings->trie, node, pattern->owner, marks);
    }
}

static uint32_t step_through(struct search *search, uint32_t state, struct slice folded)
{
    struct slice segment;
    slice_next(&folded, '/', &segment);
    while (slice_next(&folded, '/', &segment))
        state = trie_step(search->trie, state, segment);
    return state;
}

/* Moves the two folded readings over more of the path. False if that has a ".." in it. */
static bool fold_in(struct search *search, struct position *position, struct slice text)
{
    CLEANUP(path_free) struct path path;
    uint32_t *states = position->states;
    path_read(&path, text);
    states[READING_FOLDED] =
        step_through(search, states[READING_FOLDED], buffer_slice(&path.folded));
    if (!position->cut)
        states[READING_REFOLDED] =
            step_through(search, states[READING_REFOLDED],
                         buffer_slice(path.has_parameters ? &path.refolded : &path.folded));
    return !path.climbs && effort_spend(search->trie->effort, 20);
}

static void offer(struct search *search, const struct lead *lead)
{
    SCOPED_BUFFER(endings);
    SCOPED_BUFFER(owners);
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        trie_add_endings(search->trie, lead->position.states[reading], &endings);
    if (!numbering_is_news(&search->endings, buffer_slice(&endings)))
        return;
    trie_add_owners(search->trie, NUMBERS_OF(&endings), &owners);
    numbers_settle(&owners);
    search->visit(buffer_slice(&search->path), lead->odd, NUMBERS_OF(&owners), search->context);
}

/*
 * Hiding segments from the refolded reading shows something new only if that reading alone is what
 * bars the path. Otherwise the same path without the ";" shows it too.
 */
static bool is_promising(const struct search *search, const struct lead *lead)
{
    const uint32_t *states = lead->position.states;
    unsigned marks = trie_marks(search->trie, states[READING_AS_SENT]) |
                     trie_marks(search->trie, states[READING_FOLDED]);
    if (lead->position.hides && (marks & MARK_CERTAIN || states[READING_REFOLDED] == STATE_DEAD))
        return false;
    marks |= trie_marks(search->trie, states[READING_REFOLDED]);
    return search->spellings->all_wanted || marks & MARK_WANTED;
}

/* Each pattern is shown by a plain path. Among odd ones it is enough to tell the owners apart. */
static struct position gist_of(const struct search *search, struct position position)
{
    struct slice closing = numbering_key(&search->texts, position.closing);
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        position.states[reading] = trie_gist(search->trie, position.states[reading], true);
    if (closing.length && !slice_has(closing, '%') && !slice_has(closing, '\\'))
        position.closing = UNNUMBERED; /* folding drops all of it */
    return position;
}

/*
 * Whether adding a folded segment from here has yet to be tried. Which patterns end here makes no
 * difference to that, since the path goes on.
 */
static bool is_untried(struct search *search, const struct position *position, struct slice start)
{
    struct position key = gist_of(search, *position);
    enum reading last = position->cut || slice_has(start, ';') ? READING_FOLDED : READING_REFOLDED;
    for (enum reading reading = READING_FOLDED; reading <= last; reading++)
        key.states[reading] = trie_gist(search->trie, position->states[reading], false);
    SCOPED_BUFFER(bytes);
    BUFFER_PUSH(&bytes, key);
    buffer_add(&bytes, start);
    return numbering_is_news(&search->tried, buffer_slice(&bytes));
}

/* `search->path` is the lead's. */
static void arrive(struct search *search, struct lead lead)
{
    uint32_t *states = lead.position.states;
    if (states[READING_AS_SENT] == STATE_DEAD && !search->spellings->any_restricts)
        states[READING_FOLDED] = STATE_DEAD; /* an allow needs both */
    struct position gist = gist_of(search, lead.position);
    if (!is_promising(search, &lead))
        return;
    bool is_new = numbering_is_news(&search->gists, SLICE_OF_BYTES(gist));
    if (!(lead.odd ? is_new : numbering_is_news(&search->positions, SLICE_OF_BYTES(lead.position))))
        return;
    effort_spend(search->trie->effort, 2 * EFFORT_OF_KEEPING + buffer_length(&search->path));
    lead.path = numbering_add(&search->texts, buffer_slice(&search->path));
    BUFFER_PUSH(&search->leads, lead);
    if (!lead.position.closing)
        offer(search, &lead);
}

static void go_back_to(struct search *search, const struct lead *lead)
{
    buffer_truncate(&search->path, 0);
    buffer_add(&search->path, numbering_key(&search->texts, lead->path));
}

static void try_segment(struct search *search, struct lead lead, struct slice segment)
{
    uint32_t *as_sent = &lead.position.states[READING_AS_SENT];
    go_back_to(search, &lead);
    buffer_add_char(&search->path, '/');
    buffer_add(&search->path, segment);
    *as_sent = trie_step(search->trie, *as_sent, segment);
    if (fold_in(search, &lead.position, segment))
        arrive(search, lead);
}

/* Spells folded bytes. With `disguised`, the first is one that no prefix as sent could match. */
static void add_spelling(struct buffer *out, struct slice folded, bool disguised)
{
    for (size_t i = 0; i < folded.length; i++) {
        char c = folded.data[i];
        if (c == '%' || (disguised && i == 0))
            buffer_printf(out, "%%25%02X", (uint8_t)c);
        else if (ascii_is_alnum(c) || (c && strchr("-._~@:+=,", c)))
            buffer_add_char(out, c);
        else
            buffer_printf(out, "%%%02X", (uint8_t)c);
    }
}

static void folded_alphabet(struct alphabet *alphabet, const struct search *search,
                            const struct position *position, struct slice start)
{
    struct numbers states = {&position->states[READING_FOLDED], position->cut ? 1 : 2};
    alphabet_make(alphabet, search->trie, states, start);
}

/* Enters a wild segment that starts with `start` as sent. */
static void enter(struct search *search, struct lead lead, struct slice start)
{
    go_back_to(search, &lead);
    buffer_add_char(&search->path, '/');
    buffer_add(&search->path, start);
    if (!fold_in(search, &lead.position, start))
        return;
    lead.position.cut = slice_has(start, ';');
    arrive(search, lead);
}

/* Tries each first folded segment that a segment with the letter's prefix and suffix can have. */
static void try_wild_segment(struct search *search, struct lead lead, const struct letter *wild)
{
    struct slice prefix = slice_first(wild->text, wild->prefix);
    uint32_t *as_sent = &lead.position.states[READING_AS_SENT];
    *as_sent = trie_step(search->trie, *as_sent, wild->text);
    if (*as_sent == STATE_DEAD && !search->spellings->any_restricts)
        return;
    lead.odd = true;
    lead.position.crowded = wild->crowded;
    lead.position.closing = numbering_add(&search->texts, slice_after(wild->text, wild->prefix));
    enter(search, lead, prefix);
    if (!is_untried(search, &lead.position, prefix))
        return;

    /* What the prefix leaves unfinished is found by folding it with a marker after it. */
    SCOPED_BUFFER(text);
    CLEANUP(path_free) struct path marked;
    buffer_printf(&text, "%.*s*", SLICE_ARGS(prefix));
    path_read(&marked, buffer_slice(&text));
    struct slice whole = buffer_slice(&marked.folded), begun;
    if (!slice_next_back(&whole, '/', &begun) || !slice_chop(&begun, SLICE("*")))
        return;
    struct position before = lead.position;
    for (enum reading reading = READING_FOLDED; reading < READING_COUNT; reading++)
        before.states[reading] = step_through(search, before.states[reading], whole);

    CLEANUP(alphabet_free) struct alphabet alphabet = {0};
    folded_alphabet(&alphabet, search, &before, begun);
    LETTERS_FOREACH(letter, &alphabet) {
        buffer_truncate(&text, prefix.length);
        add_spelling(&text, slice_after(letter->text, begun.length), wild->crowded);
        enter(search, lead, buffer_slice(&text));
    }
}

static uint32_t state_as_sent(struct search *search)
{
    struct trie *trie = search->trie;
    uint32_t start = trie_start(trie, search->spellings->roots[READING_AS_SENT]);
    CLEANUP(path_free) struct path path;
    path_read(&path, buffer_slice(&search->path));
    return step_through(search, start, buffer_slice(&path.as_sent));
}

/* What follows a ";" is dropped in folding, so the suffix costs the other readings nothing. */
static void leave(struct search *search, struct lead lead, const char *separator)
{
    struct slice closing = numbering_key(&search->texts, lead.position.closing);
    go_back_to(search, &lead);
    size_t length = buffer_length(&search->path);
    if (*separator)
        buffer_printf(&search->path, "%s%.*s", separator, SLICE_ARGS(closing));
    else if (state_as_sent(search) != lead.position.states[READING_AS_SENT])
        return;
    if (!fold_in(search, &lead.position, slice_after(buffer_slice(&search->path), length)))
        return;
    lead.position.closing = lead.position.crowded = lead.position.cut = 0;
    arrive(search, lead);
}

static void go_on_inside(struct search *search, struct lead lead, bool cuts)
{
    CLEANUP(alphabet_free) struct alphabet alphabet = {0};
    lead.position.cut |= cuts;
    lead.position.hides |= cuts;
    if (!is_promising(search, &lead) || !is_untried(search, &lead.position, SLICE("/")))
        return;
    folded_alphabet(&alphabet, search, &lead.position, SLICE(""));
    LETTERS_FOREACH(letter, &alphabet) {
        struct lead next = lead;
        go_back_to(search, &lead);
        buffer_printf(&search->path, "%s%s", cuts ? ";" : "",
                      lead.position.crowded ? "%255C" : "%2F");
        size_t length = buffer_length(&search->path);
        add_spelling(&search->path, letter->text, false);
        if (fold_in(search, &next.position, slice_after(buffer_slice(&search->path), length)))
            arrive(search, next);
    }
}

static void follow(struct search *search, struct lead lead, bool oddly)
{
    const uint32_t *states = lead.position.states;
    if (lead.position.closing) {
        leave(search, lead, "");
        leave(search, lead, ";");
        leave(search, lead, "%3B");
        go_on_inside(search, lead, false);
        if (!lead.position.cut && states[READING_REFOLDED] != STATE_DEAD)
            go_on_inside(search, lead, true);
        return;
    }
    CLEANUP(alphabet_free) struct alphabet alphabet = {0};
    alphabet_make(&alphabet, search->trie, (struct numbers){&states[READING_AS_SENT], 1},
                  SLICE(""));
    LETTERS_FOREACH(letter, &alphabet) {
        if (!effort_spend(search->trie->effort, 1))
            return;
        if (!oddly || lead.odd)
            try_segment(search, lead, letter->text);
        if (oddly && letter->open)
            try_wild_segment(search, lead, letter);
    }
}

void spellings_explore(struct spellings *spellings, path_visitor *visit, void *context)
{
    CLEANUP(search_free)
    struct search search = {spellings, &spellings->trie, .visit = visit, .context = context};
    struct lead start = {.path = numbering_add(&search.texts, SLICE(""))};
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        start.position.states[reading] = trie_start(search.trie, spellings->roots[reading]);
    BUFFER_PUSH(&search.leads, start);
    /* The root is the best example, but "//x" is not how the paths below it are spelt. */
    start.position.states[READING_AS_SENT] =
        trie_step(search.trie, start.position.states[READING_AS_SENT], SLICE(""));
    buffer_add_char(&search.path, '/');
    offer(&search, &start);

    for (int oddly = false; oddly <= true; oddly++)
        for (size_t i = 0;
             i < BUFFER_COUNT(&search.leads, struct lead) && effort_spend(search.trie->effort, 1);
             i++)
            follow(&search, BUFFER_ITEMS(&search.leads, struct lead)[i], oddly);
}
