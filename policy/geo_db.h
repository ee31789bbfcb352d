/*
 * Databases in MaxMind's format, with the layouts of GeoLite2, DB-IP and IPinfo. The library maps
 * its file, and a mapped file that shrinks kills the reader, so it is given only sealed copies.
 */
#pragma once

#include "policy/geo.h"

#define GEO_DBS_MAX 8
#define GEO_DB_SIZE_MAX (1024 * MIB)

/* All zeroes is none. */
struct geo_dbs {
    struct MMDB_s *items[GEO_DBS_MAX];
    size_t count;
};

/* Returns the descriptor of an empty copy, or -1. */
MUST_USE int geo_db_new_copy(struct error *error);

/* Fills a copy from a file, seals it, checks it, and adds to `*facts` those that it holds. */
MUST_USE bool geo_db_copy(const char *path, int fd, fact_set *facts, struct error *error);

/* Adds a copy that has been filled, and leaves `fd` open. */
MUST_USE bool geo_dbs_add(struct geo_dbs *dbs, int fd, struct error *error);

/* All three steps, for each of the files. Close the databases in any case. */
MUST_USE bool geo_dbs_open(struct geo_dbs *dbs, const char *const *paths, size_t count,
                           fact_set *facts, struct error *error);
void geo_dbs_close(struct geo_dbs *dbs);

/* Fills in each fact that `place` lacks, from the first database that has it for this address. */
void geo_dbs_look_up(const struct geo_dbs *dbs, struct address address, struct place *place);
