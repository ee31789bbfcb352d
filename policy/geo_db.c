#include "policy/geo_db.h"

#include <errno.h>
#include <fcntl.h>
#include <maxminddb.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

/* How many nodes, spread over a database's tree, are read to learn which facts it holds. */
#define SURVEYED_NODES_MAX 4096

/*
 * Where a record may have a fact. A database's own name for its type is no guide. GeoLite2's
 * "registered_country" is left out: it is where a network's owner is, not the network.
 */
static const struct layout {
    enum fact fact;
    const char *path[3];
} layouts[] = {
    {FACT_COUNTRY, {"country", "iso_code"}},  /* GeoLite2, DB-IP */
    {FACT_COUNTRY, {"country_code"}},         /* IPinfo Lite */
    {FACT_COUNTRY, {"country"}},              /* IPinfo's older files */
    {FACT_ASN, {"autonomous_system_number"}}, /* GeoLite2, DB-IP */
    {FACT_ASN, {"asn"}},                      /* IPinfo, as "AS64500" */
};

/* False for what is no such fact, as the code "ZZ" that some give an address of no country. */
static bool read_fact(const MMDB_entry_data_s *value, enum fact fact, struct place *place)
{
    if (fact == FACT_ASN && value->type == MMDB_DATA_TYPE_UINT32) {
        place->asn = value->uint32;
        return place->asn != 0;
    }
    if (value->type != MMDB_DATA_TYPE_UTF8_STRING)
        return false;
    struct slice text = {value->utf8_string, value->data_size};
    struct error unused;
    return fact == FACT_ASN ? asn_parse(text, place, &unused) : country_parse(text, place, &unused);
}

static void read_record(MMDB_entry_s *record, struct place *place)
{
    fact_set known = place_facts(*place);
    for (const struct layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        MMDB_entry_data_s value;
        if (!(known & layout->fact) &&
            MMDB_aget_value(record, &value, layout->path) == MMDB_SUCCESS && value.has_data &&
            read_fact(&value, layout->fact, place))
            known |= layout->fact;
    }
}

void geo_dbs_look_up(const struct geo_dbs *dbs, struct address address, struct place *place)
{
    struct sockaddr_storage key;
    endpoint_to_socket((struct endpoint){.address = address}, &key);
    for (size_t i = 0; i < dbs->count && place_facts(*place) != EVERY_FACT; i++) {
        int status; /* an IPv6 address is an error to a database of IPv4, and a miss to us */
        MMDB_lookup_result_s result =
            MMDB_lookup_sockaddr(dbs->items[i], (const struct sockaddr *)&key, &status);
        if (status == MMDB_SUCCESS && result.found_entry)
            read_record(&result.entry, place);
    }
}

static bool survey(const MMDB_s *db, fact_set *facts, struct error *error)
{
    struct place seen = {0};
    uint64_t count = db->metadata.node_count, step = count / SURVEYED_NODES_MAX + 1;
    for (uint64_t number = 0; number < count; number += step) {
        MMDB_search_node_s node;
        if (MMDB_read_node(db, (uint32_t)number, &node) != MMDB_SUCCESS ||
            node.left_record_type == MMDB_RECORD_TYPE_INVALID ||
            node.right_record_type == MMDB_RECORD_TYPE_INVALID)
            return fail(error, "it is damaged; download it again");
        if (node.left_record_type == MMDB_RECORD_TYPE_DATA)
            read_record(&node.left_record_entry, &seen);
        if (node.right_record_type == MMDB_RECORD_TYPE_DATA)
            read_record(&node.right_record_entry, &seen);
    }
    *facts |= place_facts(seen);
    return place_facts(seen) ||
           fail(error, "it has no countries or networks, as GeoLite2, DB-IP or IPinfo give them");
}

int geo_db_new_copy(struct error *error)
{
    int fd = memfd_create("eclusa-geo-db", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        error_set_errno(error, "cannot make room for a geo database");
    return fd;
}

static bool fill_and_seal(const char *path, int fd, struct error *error)
{
    struct stat status;
    CLEANUP(descriptor_close) int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) != 0)
        return fail_errno(error, "cannot read it");
    if (!S_ISREG(status.st_mode))
        return fail(error, "it is not a regular file");
    if (status.st_size > (off_t)GEO_DB_SIZE_MAX)
        return fail(error, "it is too large: the limit is %zu MiB", GEO_DB_SIZE_MAX / MIB);

    for (off_t done = 0; done < status.st_size;) {
        ssize_t count = sendfile(fd, file, &done, (size_t)(status.st_size - done));
        if (count == 0)
            return fail(error, "it shrank while it was read");
        if (count < 0 && errno != EINTR)
            return fail_errno(error, "cannot copy it into memory");
    }
    return fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 ||
           fail_errno(error, "cannot seal its copy");
}

bool geo_db_copy(const char *path, int fd, fact_set *facts, struct error *error)
{
    CLEANUP(geo_dbs_close) struct geo_dbs trial = {0};
    return (fill_and_seal(path, fd, error) && geo_dbs_add(&trial, fd, error) &&
            survey(trial.items[0], facts, error)) ||
           fail_within(error, "--geo-db %s", path);
}

bool geo_dbs_add(struct geo_dbs *dbs, int fd, struct error *error)
{
    if (dbs->count == GEO_DBS_MAX)
        return fail(error, "--geo-db can be given at most %d times", GEO_DBS_MAX);

    /* The library opens only by name. */
    CLEANUP(string_free) char *name = string_format("/proc/self/fd/%d", fd);
    MMDB_s *db = allocate(sizeof *db);
    int status = MMDB_open(name, MMDB_MODE_MMAP, db);
    if (status == MMDB_SUCCESS) {
        dbs->items[dbs->count++] = db;
        return true;
    }
    if (status == MMDB_FILE_OPEN_ERROR)
        error_set_errno(error, "cannot open its copy, %s", name);
    else
        error_set(error, "it is not a whole .mmdb file; unpack it, or download it again");
    free(db);
    return false;
}

bool geo_dbs_open(struct geo_dbs *dbs, const char *const *paths, size_t count, fact_set *facts,
                  struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        CLEANUP(descriptor_close) int fd = geo_db_new_copy(error);
        if (fd < 0 || !geo_db_copy(paths[i], fd, facts, error) || !geo_dbs_add(dbs, fd, error))
            return false;
    }
    return true;
}

void geo_dbs_close(struct geo_dbs *dbs)
{
    while (dbs->count) {
        MMDB_s *db = dbs->items[--dbs->count];
        MMDB_close(db);
        free(db);
    }
}
