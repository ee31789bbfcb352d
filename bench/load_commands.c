/*
 * The load generator's commands. Each is answered with a line that ends in the seconds it took.
 *
 *   open COUNT                        Adds connections.
 *   get PATH LENGTH COUNT RATE STALL  Shares out GETs among them. In HTTP/1.1, RATE (bytes a
 *                                     second, 0 for full speed) and STALL (milliseconds, after
 *                                     every 128 MiB) make it a slow reader.
 *   put PATH LENGTH COUNT SIZE        The same for PUTs of SIZE bytes.
 *   join PATH LENGTH COUNT            Adds connections, with one GET on each as it opens.
 *   each PATH LENGTH                  One GET on each connection, in turn.
 *   time PATH LENGTH COUNT            GETs on the first connection, until COUNT or SIGUSR1. Prints
 *                                     how many, and their p50, p99 and worst, in seconds.
 *   visit PATH LENGTH COUNT           One GET on each of COUNT short-lived connections, in turn.
 *   tour PATH LENGTH COUNT FIRST      The same, to the hosts hFIRST.HOST and up.
 *   subscribe PATH COUNT              Adds connections, each with a stream of events, and reads the
 *                                     first event of each.
 *   await COUNT                       Reads that many more events.
 *   hold PATH LENGTH                  In HTTP/2, starts a download on each connection, and waits
 *                                     until it has filled its window, which is never opened.
 *   drop                              Cancels those downloads.
 *
 * A reply that is not a 200 with exactly LENGTH bytes ends the program: a proxy that refuses
 * quickly must not look fast. So does a connection or a held download that the proxy ends.
 */
#include "bench/load.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    STEP_SECONDS = 90, /* for a command, counted afresh from each connection that it opens */
    MAX_TIMED = 10 * 1000 * 1000,
};

/* Signals */

/* Ends the `time` command that is running, or else the next. */
static volatile sig_atomic_t interrupted;

static void on_interrupt(int signal_number)
{
    (void)signal_number;
    interrupted = true;
}

static void on_deadline(int signal_number)
{
    static const char message[] = "load: timed out waiting for the proxy\n";

    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

void commands_prepare(void)
{
    require(signal(SIGUSR1, on_interrupt) != SIG_ERR && signal(SIGALRM, on_deadline) != SIG_ERR,
            "taking signals");
}

/* Words */

static const char *next_word(char **line)
{
    const char *word = strsep(line, " \n");

    if (!word || *word == '\0') {
        fail("bad command", "too few words");
    }
    return word;
}

static uint64_t next_count(char **line)
{
    return parse_number(next_word(line), 1, UINT64_MAX);
}

static void parse_path(struct batch *batch, char **line)
{
    (void)snprintf(batch->path, sizeof batch->path, "%s", next_word(line));
}

static void parse_file(struct batch *batch, char **line)
{
    parse_path(batch, line);
    batch->body_length = parse_number(next_word(line), 0, UINT64_MAX);
}

/* Connections and batches */

static struct link link_open(struct load *load, const struct options *options)
{
    alarm(STEP_SECONDS);
    SSL *tls = transport_open(load->context, options);

    return (struct link){tls, options->protocol->open(tls, load->loop, &load->batch, options)};
}

void link_close(const struct load *load, struct link link)
{
    load->options.protocol->close(link.connection);
    transport_close(link.tls);
}

static void await_answers(struct load *load)
{
    while (load->batch.unanswered > 0) {
        require(event_base_loop(load->loop, EVLOOP_ONCE) == 0, "running the event loop");
    }
}

static starter *supported(starter *start)
{
    if (!start) {
        fail("bad command", "not in this version of HTTP");
    }
    return start;
}

static void run_on_all(struct load *load, starter *start)
{
    for (size_t i = 0; i < load->link_count; i++) {
        start(load->links[i].connection);
    }
    await_answers(load);
}

static void run_one(struct load *load, struct link link, starter *start)
{
    load->batch.unanswered = load->batch.unsent = 1;
    start(link.connection);
    await_answers(load);
}

/* Takes the count from `line`. With `first`, each makes that request before the next is opened. */
static void add_links(struct load *load, char **line, starter *first)
{
    uint64_t count = parse_number(next_word(line), 0, MAX_CONNECTIONS - load->link_count);

    while (count-- > 0) {
        struct link link = link_open(load, &load->options);
        load->links[load->link_count++] = link;
        if (first) {
            run_one(load, link, first);
        }
    }
}

static void visit_once(struct load *load, const struct options *options)
{
    struct link link = link_open(load, options);

    run_one(load, link, options->protocol->get);
    link_close(load, link);
}

/* Commands */

static void run_open(struct load *load, char **line)
{
    add_links(load, line, NULL);
}

static void run_join(struct load *load, char **line)
{
    parse_file(&load->batch, line);
    add_links(load, line, load->options.protocol->get);
}

static void run_get(struct load *load, char **line)
{
    const struct protocol *protocol = load->options.protocol;
    struct batch *batch = &load->batch;

    parse_file(batch, line);
    batch->unanswered = batch->unsent = next_count(line);
    batch->rate = parse_number(next_word(line), 0, protocol == &http1 ? UINT64_MAX : 0);
    batch->stall_ms = parse_number(next_word(line), 0, UINT16_MAX);
    run_on_all(load, protocol->get);
}

static void run_put(struct load *load, char **line)
{
    parse_file(&load->batch, line);
    load->batch.unanswered = load->batch.unsent = next_count(line);
    load->batch.upload_length = next_count(line);
    run_on_all(load, supported(load->options.protocol->put));
}

static void run_each(struct load *load, char **line)
{
    parse_file(&load->batch, line);
    for (size_t i = 0; i < load->link_count; i++) {
        run_one(load, load->links[i], load->options.protocol->get);
    }
}

static int compare_seconds(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static void run_time(struct load *load, char **line)
{
    parse_file(&load->batch, line);
    size_t most = (size_t)parse_number(next_word(line), 1, MAX_TIMED), count = 0;
    double *seconds = calloc(most, sizeof *seconds);

    require(seconds && load->link_count > 0, "preparing to time requests");
    do {
        double start = now();
        run_one(load, load->links[0], load->options.protocol->get);
        seconds[count++] = now() - start;
    } while (count < most && !interrupted);
    interrupted = false;

    qsort(seconds, count, sizeof *seconds, compare_seconds);
    printf("%zu %.9f %.9f %.9f ", count, seconds[count / 2], seconds[count * 99 / 100],
           seconds[count - 1]);
    free(seconds);
}

static void run_visit(struct load *load, char **line)
{
    parse_file(&load->batch, line);
    for (uint64_t left = next_count(line); left > 0; left--) {
        visit_once(load, &load->options);
    }
}

static void run_tour(struct load *load, char **line)
{
    char host[MAX_LINE];
    struct options options = load->options;

    parse_file(&load->batch, line);
    uint64_t count = next_count(line), first = parse_number(next_word(line), 0, UINT32_MAX);

    options.host = host;
    for (uint64_t i = 0; i < count; i++) {
        (void)snprintf(host, sizeof host, "h%" PRIu64 ".%s", first + i, load->options.host);
        visit_once(load, &options);
    }
}

static void run_subscribe(struct load *load, char **line)
{
    parse_path(&load->batch, line);
    add_links(load, line, supported(load->options.protocol->subscribe));
}

static void run_await(struct load *load, char **line)
{
    load->batch.unanswered = next_count(line);
    await_answers(load);
}

static void run_hold(struct load *load, char **line)
{
    parse_file(&load->batch, line);
    load->batch.unanswered = load->link_count;
    run_on_all(load, supported(load->options.protocol->hold));
}

static void run_drop(struct load *load, char **line)
{
    (void)line;
    run_on_all(load, supported(load->options.protocol->drop));
}

void command_run(struct load *load, char *line)
{
    static const struct {
        const char *name;
        void (*run)(struct load *load, char **line);
    } commands[] = {
        {"open", run_open},   {"join", run_join}, {"get", run_get},
        {"put", run_put},     {"each", run_each}, {"time", run_time},
        {"visit", run_visit}, {"tour", run_tour}, {"subscribe", run_subscribe},
        {"await", run_await}, {"hold", run_hold}, {"drop", run_drop},
    };
    const char *name = next_word(&line);

    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (strcmp(name, commands[i].name) == 0) {
            load->batch = (struct batch){.started = now()};
            alarm(STEP_SECONDS);
            commands[i].run(load, &line);
            alarm(0);
            printf("%.6f\n", now() - load->batch.started);
            return;
        }
    }
    fail("no such command", name);
}
