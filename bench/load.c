/*
 * The benchmark's load generator: HTTP/1.1 or HTTP/2 over TLS, on connections to a local proxy.
 *
 * It prints "ready", and then answers each line of standard input, which is one of the commands in
 * load_commands.c. Connections stay open between commands, so the caller can measure one and
 * nothing else.
 */
#include "bench/load.h"

#include <arpa/inet.h>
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
    MAX_STREAMS = 99 /* with a held one, the 100 that RFC 9113, section 6.5.2, recommends */
};

static const char usage[] =
    "usage: load --proxy-address IPV4 --proxy-port PORT [--await-proxy]\n"
    "            --host NAME --port PORT --ca FILE --tls 'PROTOCOL CIPHER GROUP'\n"
    "            [--http2-streams N | --token TOKEN] [--connect [--credentials USER:WORD]]";

_Noreturn void fail(const char *what, const char *detail)
{
    (void)fprintf(stderr, "load: %s: %s\n", what, detail);
    ERR_print_errors_fp(stderr);
    _exit(EXIT_FAILURE);
}

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

uint64_t parse_number(const char *text, uint64_t least, uint64_t most)
{
    char *end = NULL;

    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end != '\0' || errno || number < least || number > most) {
        fail("not a number in range", text);
    }
    return number;
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"proxy-address", required_argument, NULL, 'd'},
        {"await-proxy", no_argument, NULL, 'w'},
        {"proxy-port", required_argument, NULL, 'x'},
        {"host", required_argument, NULL, 'h'},
        {"port", required_argument, NULL, 'p'},
        {"ca", required_argument, NULL, 'a'},
        {"tls", required_argument, NULL, 't'},
        {"token", required_argument, NULL, 'k'},
        {"connect", no_argument, NULL, 'c'},
        {"credentials", required_argument, NULL, 'u'},
        {"http2-streams", required_argument, NULL, 's'},
        {NULL, 0, NULL, 0},
    };
    struct options options = {.proxy.sin_family = AF_INET, .protocol = &http1};

    for (int key; (key = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (key) {
        case 'd':
            require(inet_pton(AF_INET, optarg, &options.proxy.sin_addr) == 1, "--proxy-address");
            break;
        case 'w':
            options.awaits_proxy = true;
            break;
        case 'x':
            options.proxy.sin_port = htons((uint16_t)parse_number(optarg, 1, UINT16_MAX));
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
        case 't':
            options.tls = optarg;
            break;
        case 'k':
            options.token = optarg;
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
    if (optind < argc || !options.proxy.sin_addr.s_addr || !options.proxy.sin_port ||
        !options.tls || !options.host || !options.port || !options.ca_file) {
        fail("missing or stray arguments", usage);
    }
    if (options.credentials && strlen(options.credentials) > MAX_CREDENTIALS) {
        fail("--credentials", "too long");
    }
    return options;
}

int main(int argc, char **argv)
{
    static struct load load;
    char line[MAX_LINE];

    load.options = parse_options(argc, argv);
    load.context = transport_make_context(load.options.ca_file);
    load.loop = event_base_new();
    require(load.loop && signal(SIGPIPE, SIG_IGN) != SIG_ERR &&
                setvbuf(stdout, NULL, _IOLBF, 0) == 0,
            "starting");
    commands_prepare();
    puts("ready");

    while (fgets(line, sizeof line, stdin)) {
        command_run(&load, line);
    }

    for (size_t i = 0; i < load.link_count; i++) {
        link_close(&load, load.links[i]);
    }
    event_base_free(load.loop);
    SSL_CTX_free(load.context);
    return EXIT_SUCCESS;
}
