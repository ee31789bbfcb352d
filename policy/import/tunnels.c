/* A secret, or a restriction on requests, has its host inspected even where a rule has a tunnel. */
#include "policy/import/importer.h"

static bool inspects(const struct clause *clause)
{
    return !clause->superseded && (clause->secret || (clause->verdict != VERDICT_ALLOW &&
                                                      (clause->methods || clause->paths)));
}

static bool meets(const struct clause *clause, const struct clause *tunnel)
{
    return tunnel->tunnel && clause_may_overlap(clause, tunnel) &&
           (!clause->profile || !tunnel->profile || words_equal(clause->profile, tunnel->profile));
}

/* Leaves the clause the ports below the tunnel's, and adds another for those above. */
static void step_around(struct importer *importer, struct clause *clause, uint16_t port)
{
    struct clause above = *clause;
    above.first_port = (uint16_t)(port + 1);
    clause->last_port = (uint16_t)(port - 1);
    clause->superseded = clause->first_port == port;
    if (above.last_port > port)
        import_add(importer, &importer->clauses, above);
}

static void settle(struct importer *importer, size_t index, size_t tunnel_index)
{
    struct clause *clause = &CLAUSES(&importer->clauses)[index];
    struct clause *tunnel = &CLAUSES(&importer->clauses)[tunnel_index];
    struct node at = {.line = tunnel->line, .column = tunnel->column};
    if (clause->superseded || !meets(clause, tunnel))
        return;
    if (clause->secret) {
        import_omit(importer, &at, "this is a tunnel, so the secret %s does not go to port %u",
                    clause->secret->name, tunnel->first_port);
        step_around(importer, clause, tunnel->first_port);
    } else {
        import_omit(importer, &at,
                    "only HTTP passes here, as a rule on methods or paths covers port %u too",
                    tunnel->first_port);
        tunnel->tunnel = false;
    }
}

void import_settle_tunnels(struct importer *importer)
{
    const struct buffer *clauses = &importer->clauses;
    SCOPED_BUFFER(tunnels);
    for (size_t i = 0; i < CLAUSE_COUNT(clauses); i++)
        if (CLAUSES(clauses)[i].tunnel && !CLAUSES(clauses)[i].superseded)
            BUFFER_PUSH(&tunnels, i);

    /* Restrictions go first: no secret need make way for a tunnel that they close. */
    for (int secrets = 0; secrets <= 1; secrets++) {
        for (size_t i = 0; i < CLAUSE_COUNT(clauses); i++) {
            const struct clause *clause = &CLAUSES(clauses)[i];
            if (!inspects(clause) || (clause->secret != NULL) != secrets ||
                !import_afford(importer, BUFFER_COUNT(&tunnels, size_t)))
                continue;
            BUFFER_FOREACH(const size_t, tunnel, &tunnels)
                settle(importer, i, *tunnel);
        }
    }
}
