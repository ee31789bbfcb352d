/*
 * The benchmark's load generator: HTTP/1.1 or HTTP/2 over TLS, on connections to a local proxy.
 *
 * It opens its connections and prints "PROTOCOL CIPHER GROUP". Each line of standard input is then
 * a command, answered with the seconds that it took. The connections stay open between commands,
 * so the caller can measure one and nothing else.
 *
 *     get PATH LENGTH REQUESTS RATE STALL
 *
 * is a batch of GET requests. In HTTP/1.1, RATE (bytes a second) and STALL (milliseconds, after
 * every 128 MiB) make it a slow reader; a RATE of 0 is full speed.
 *
 *     hold PATH LENGTH
 *     drop
 *
 * are for HTTP/2. The first starts a download on each connection, and is answered once each has
 * filled its stream's window, which is never opened. The second cancels those downloads.
 *
 * A reply that is not a 200 with exactly LENGTH bytes ends the program: a proxy that refuses
 * quickly must not look fast. So does a held download that ends before it is dropped.
 */
#include "bench/load.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <openssl/err.h>

enum {
    MAX_CONNECTIONS = 1000,
    MAX_STREAMS = 99,  /* with a held one, the 100 that RFC 9113, section 6.5.2, recommends */
    STEP_SECONDS = 90, /* for opening the connections, and for each command */
};

static const char usage[] = "usage: load --proxy-port PORT --host NAME --port PORT --ca FILE\n"
                            "            [--connections N] [--http2-streams N]\n"
                            "            [--connect [--credentials USER:WORD]]";

struct link {
    SSL *tls;
    void *connection; /* the protocol's */
};

typedef void starter(void *connection);

_Noreturn void fail(const char *what, const char *detail)
{
    (void)fprintf(stderr, "load: %s: %s\n", what, detail);
    ERR_print_errors_fp(stderr);
    _exit(EXIT_FAILURE);
}

static void on_deadline(int signal_number)
{
    static const char message[] = "load: timed out waiting for the proxy\n";

    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static uint64_t parse_number(const char *text, uint64_t least, uint64_t most)
{
    char *end = NULL;

    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end != '\0' || errno || number < least || number > most) {
        fail("not a number in range", text);
    }
    return number;
}

/* Commands */

static const char *next_word(char **line)
{
    const char *word = strsep(line, " \n");

    if (!word || *word == '\0') {
        fail("bad command", "too few words");
    }
    return word;
}

static void parse_file(struct batch *batch, char **line)
{
    (void)snprintf(batch->path, sizeof batch->path, "%s", next_word(line));
    batch->body_length = parse_number(next_word(line), 0, UINT64_MAX);
}

/* Fills in the batch, and returns what sets a connection to work on it. */
static starter *parse_command(struct batch *batch, char *line, const struct options *options)
{
    const struct protocol *protocol = options->protocol;
    const char *name = next_word(&line);

    *batch = (struct batch){0};
    if (strcmp(name, "get") == 0) {
        parse_file(batch, &line);
        batch->unanswered = batch->unsent = parse_number(next_word(&line), 1, UINT64_MAX);
        batch->rate = parse_number(next_word(&line), 0, protocol == &http1 ? UINT64_MAX : 0);
        batch->stall_ms = parse_number(next_word(&line), 0, UINT16_MAX);
        return protocol->get;
    }
    if (strcmp(name, "hold") == 0 && protocol->hold) {
        parse_file(batch, &line);
        batch->unanswered = options->connections;
        return protocol->hold;
    }
    if (strcmp(name, "drop") == 0 && protocol->drop) {
        return protocol->drop;
    }
    fail("no such command in this version of HTTP", name);
}

/* Returns the seconds that the batch took. */
static double run_batch(struct event_base *loop, struct batch *batch, starter *start,
                        const struct link *links, size_t count)
{
    alarm(STEP_SECONDS);
    batch->started = now();
    for (size_t i = 0; i < count; i++) {
        start(links[i].connection);
    }
    while (batch->unanswered > 0) {
        require(event_base_loop(loop, EVLOOP_ONCE) == 0, "running the event loop");
    }
    alarm(0);
    return now() - batch->started;
}

/* Starting */

static void print_negotiated(SSL *tls)
{
    printf("%s %s %s\n", SSL_get_version(tls), SSL_get_cipher_name(tls),
           SSL_group_to_name(tls, (int)SSL_get_negotiated_group(tls)));
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"proxy-port", required_argument, NULL, 'x'},
        {"host", required_argument, NULL, 'h'},
        {"port", required_argument, NULL, 'p'},
        {"ca", required_argument, NULL, 'a'},
        {"connections", required_argument, NULL, 'n'},
        {"connect", no_argument, NULL, 'c'},
        {"credentials", required_argument, NULL, 'u'},
        {"http2-streams", required_argument, NULL, 's'},
        {NULL, 0, NULL, 0},
    };
    struct options options = {.connections = 1, .protocol = &http1};

    for (int key; (key = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (key) {
        case 'x':
            options.proxy_port = (uint16_t)parse_number(optarg, 1, UINT16_MAX);
            break;
        case 'h':
            options.host = optarg;
            break;
        case 'p':
            options.port = (uint16_t)parse_number(optarg, 1, UINT16_MAX);
            break;
        case 'a':
            options.ca_file = optarg;
            break;
        case 'n':
            options.connections = (size_t)parse_number(optarg, 1, MAX_CONNECTIONS);
            break;
        case 's':
            options.protocol = &http2;
            options.streams = (size_t)parse_number(optarg, 1, MAX_STREAMS);
            break;
        case 'c':
            options.send_connect = true;
            break;
        case 'u':
            options.credentials = optarg;
            break;
        default:
            fail("unknown option", usage);
        }
    }
    if (optind < argc || !options.proxy_port || !options.host || !options.port ||
        !options.ca_file) {
        fail("missing or stray arguments", usage);
    }
    if (options.credentials && strlen(options.credentials) > MAX_CREDENTIALS) {
        fail("--credentials", "too long");
    }
    return options;
}

int main(int argc, char **argv)
{
    const struct options options = parse_options(argc, argv);
    SSL_CTX *context = transport_make_context(options.ca_file);
    struct event_base *loop = event_base_new();
    struct link *links = calloc(options.connections, sizeof *links);
    struct batch batch = {0};
    char line[MAX_LINE];

    require(loop && links && signal(SIGPIPE, SIG_IGN) != SIG_ERR &&
                signal(SIGALRM, on_deadline) != SIG_ERR && setvbuf(stdout, NULL, _IOLBF, 0) == 0,
            "starting");

    alarm(STEP_SECONDS);
    for (size_t i = 0; i < options.connections; i++) {
        links[i].tls = transport_open(context, &options);
        links[i].connection = options.protocol->open(links[i].tls, loop, &batch, &options);
    }
    alarm(0);
    print_negotiated(links[0].tls);

    while (fgets(line, sizeof line, stdin)) {
        starter *start = parse_command(&batch, line, &options);
        printf("%.6f\n", run_batch(loop, &batch, start, links, options.connections));
    }

    for (size_t i = 0; i < options.connections; i++) {
        options.protocol->close(links[i].connection);
        transport_close(links[i].tls);
    }
    free(links);
    event_base_free(loop);
    SSL_CTX_free(context);
    return EXIT_SUCCESS;
}
