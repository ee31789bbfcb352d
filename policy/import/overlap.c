/* Compares clauses, for sources whose rules bound one another where ours only add up. */
#include "policy/import/importer.h"

#include "common/pattern.h"

/*
 * One pattern covers another if it matches the other's text, stars and all. That would be wrong if
 * a "*" of `outer` could take the "**" of `inner`, which stands for more than one part.
 */
static bool can_match_as_text(struct slice outer, struct slice inner)
{
    return !slice_contains(inner, SLICE("**")) ||
           (slice_contains(outer, SLICE("**")) && slice_count(outer, '*') == 2);
}

static bool path_covers(struct slice outer, struct slice inner)
{
    return slice_equal(outer, inner) ||
           (can_match_as_text(outer, inner) && path_pattern_matches(outer, inner));
}

static bool host_covers(const struct clause *outer, const struct clause *inner)
{
    if (!outer->host || !inner->host)
        return !outer->host && !inner->host && range_within(inner->range, outer->range);
    if (strcmp(outer->host, inner->host) == 0)
        return true;
    if (!strchr(outer->host, '*'))
        return false;
    struct host name = {.length = (uint8_t)strlen(inner->host)};
    memcpy(name.name, inner->host, name.length);
    return can_match_as_text(slice_of(outer->host), host_name(&name)) &&
           host_pattern_matches(slice_of(outer->host), &name);
}

static bool ports_overlap(const struct clause *a, const struct clause *b)
{
    return !a->first_port || !b->first_port ||
           (a->first_port <= b->last_port && b->first_port <= a->last_port);
}

bool clause_surely_covers(const struct clause *outer, const struct clause *inner)
{
    return outer->first_port <= inner->first_port && outer->last_port >= inner->last_port &&
           host_covers(outer, inner);
}

bool clause_may_overlap(const struct clause *a, const struct clause *b)
{
    if (!ports_overlap(a, b))
        return false;
    const char *a_star = a->host ? strrchr(a->host, '*') : NULL;
    const char *b_star = b->host ? strrchr(b->host, '*') : NULL;
    if (!a_star || !b_star)
        return host_covers(a, b) || host_covers(b, a);
    struct slice a_end = slice_of(a_star + 1), b_end = slice_of(b_star + 1);
    return slice_ends_with(a_end, b_end) || slice_ends_with(b_end, a_end);
}

bool clauses_may_overlap(struct importer *importer, const struct buffer *clauses,
                         const struct clause *other)
{
    for (size_t i = 0; i < CLAUSE_COUNT(clauses) && import_afford(importer, 1); i++)
        if (clause_may_overlap(&CLAUSES(clauses)[i], other))
            return true;
    return false;
}

void clause_narrow_ports(struct clause *clause, const struct clause *bound)
{
    clause->first_port = LARGER(clause->first_port, bound->first_port);
    clause->last_port = SMALLER(clause->last_port, bound->last_port);
}

/* Keeps, of each pair of words where one covers the other, the narrower. */
static bool narrow_words(struct importer *importer, const char **words, const char *bounds,
                         bool (*covers)(struct slice outer, struct slice inner))
{
    if (!*words || !bounds) {
        *words = *words ? *words : bounds;
        return true;
    }
    SCOPED_BUFFER(common);
    for (struct slice rest = slice_of(*words), word; slice_next(&rest, ' ', &word);) {
        for (struct slice others = slice_of(bounds), bound; slice_next(&others, ' ', &bound);) {
            if (!import_afford(importer, word.length + bound.length))
                return false;
            if (covers(bound, word)) {
                words_add(&common, word);
                break;
            }
            if (covers(word, bound))
                words_add(&common, bound);
        }
    }
    *words = import_keep(importer, buffer_slice(&common));
    return *words != NULL;
}

bool clause_narrow(struct importer *importer, struct clause *clause, const struct clause *bound)
{
    if (!ports_overlap(clause, bound))
        return false;
    if (host_covers(clause, bound)) {
        clause->host = bound->host;
        clause->range = bound->range;
    } else if (!host_covers(bound, clause)) {
        return false;
    }
    clause_narrow_ports(clause, bound);
    return narrow_words(importer, &clause->methods, bound->methods, slice_equal) &&
           narrow_words(importer, &clause->paths, bound->paths, path_covers);
}

void clauses_narrow(struct importer *importer, struct buffer *clauses, const struct buffer *bounds)
{
    struct buffer narrowed = {0};
    for (size_t i = 0; i < CLAUSE_COUNT(clauses); i++) {
        for (size_t b = 0; b < CLAUSE_COUNT(bounds) && import_afford(importer, 1); b++) {
            struct clause clause = CLAUSES(clauses)[i];
            if (clause_narrow(importer, &clause, &CLAUSES(bounds)[b]))
                import_add(importer, &narrowed, clause);
        }
    }
    buffer_free(clauses);
    *clauses = narrowed;
}
