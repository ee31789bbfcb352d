/*
 * All that passes between the keeper and a worker. A worker opens no file of the home: it knows
 * what it is told here, and can ask only for a leaf or an approval. Both ends are the same program,
 * so plain structures travel as their bytes; the rest is in the encoding of common/wire.h.
 */
#pragma once

#include "common/address.h"
#include "proxy/net/parent.h"
#include "proxy/worker/totals.h"

#include <stdatomic.h>

#define WORKER_COMMAND "internal-worker"
#define WORKER_CHANNEL_FD 3

/* A CONNECT to this is always inspected, so that `eclusa doctor` can see a leaf under any policy.
 */
#define PROBE_HOST "doctor.eclusa.invalid"

#define WORKERS_MAX 256
#define ANONYMOUS_RANGES_MAX 64

/* Past this many bytes of records that wait anywhere, new requests are refused. */
#define AUDIT_BACKLOG_MAX (4 * MIB)

enum to_worker {
    TELL_SETTINGS,     /* struct worker_settings, its number, --policy; brings the shared memory */
    TELL_LEAF_KEY,     /* DER */
    TELL_CHAIN,        /* the DER of each CA below the root; earlier leaves are to be dropped */
    TELL_ROOTS,        /* host pattern, PEM */
    TELL_MACHINE,      /* own addresses, listeners, resolvers, then each fixed host and address */
    TELL_SANDBOX,      /* struct tenancy, its record; adds it, or changes the one of that name */
    TELL_SANDBOX_GONE, /* its name */
    TELL_SECRET,       /* its record */
    TELL_SECRET_GONE,  /* its name */
    TELL_PARENT_LOGIN, /* the value of Proxy-Authorization for the parent, or nothing */
    TELL_GEO_DB,       /* brings one, which comes into force with the next policy */
    TELL_POLICY,       /* brings the image */
    TELL_LISTENER,     /* enum way, then the name of its sandbox or nothing; brings the socket */
    TELL_LEAF,         /* host, DER or nothing */
    TELL_ANSWER,       /* a petition's ticket, enum answer, the approval's ID, who gave it */
    TELL_WITHDRAWAL,   /* the ID of an approval that stood */
    TELL_AUDIT_STATE,  /* one byte: whether records can be written */
    TELL_SYNC,         /* a number, to be sent back once all before it is in force */
    TELL_DRAIN,        /* stop accepting, and exit when the requests under way have ended */
    TELL_STOP,         /* cut them, and exit */
};

enum to_keeper {
    ASK_LEAF,        /* host */
    ASK_APPROVAL,    /* a petition */
    REPORT_SETTLED,  /* the ticket of one that needs no answer any more */
    REPORT_RECORDS,  /* lines of JSON, as yet without their `seq` */
    REPORT_REFUSAL,  /* the reason, what was refused, and the command that would allow it */
    REPORT_SYNCED,   /* the number from TELL_SYNC */
    REPORT_INCIDENT, /* struct incident, exported */
};

/* What a listener's clients speak. */
enum way {
    WAY_PROXY,       /* HTTP or SOCKS5, to a proxy */
    WAY_TRANSPARENT, /* anything, to an origin whose connections were diverted to us */
    WAY_HOST_PORT,   /* anything, to localhost on the listener's own port */
    WAY_DNS_STREAM,
    WAY_DNS_DATAGRAMS,
};

/* What the keeper adds to a sandbox's record. */
struct tenancy {
    uint32_t slot;         /* of its stand-in addresses */
    uint32_t account_slot; /* the same, unless it has a group */
    bool paused;
};

struct timeouts {
    int64_t head;      /* for a client's handshake or request head, from its first byte */
    int64_t keepalive; /* for a client's next request */
    int64_t dns;
    int64_t connect; /* for the origin's TCP and TLS handshakes */
    int64_t reply;   /* for the origin's head, from the end of the request */
    int64_t idle;    /* for any progress, either way */
    int64_t approval;
    int64_t drain;
};

struct worker_settings {
    struct timeouts timeouts;
    struct parent parent;
    bool omit_paths; /* from audit records */

    /* The shape of the shared memory. */
    size_t count; /* of workers */
    size_t slots;
    bool answers_dns; /* so there are stand-in addresses */

    /* It serves one command, so it starts quickly and reports the refusals for a summary. */
    bool for_run;

    /* Who is the default sandbox without giving a password. */
    bool anonymous_local; /* loopback and Unix sockets */
    struct range anonymous_ranges[ANONYMOUS_RANGES_MAX];
    size_t anonymous_range_count;
};

/* One worker's part of a shared mapping. It writes, and the keeper and other workers read. */
struct counters {
    _Alignas(64) atomic_uint_fast64_t connections; /* open now */
    atomic_uint_fast64_t requests, refusals;
    /* Not bools, which could be given a third value. */
    atomic_uchar short_of_descriptors, short_of_locked_memory;
    struct totals totals;
};
