/* A query to the stub DNS, and its answer as the C library's resolver reads it. */
/* Link with: -lresolv */
#include "proxy/net/dns_message.h"
#include "tests/fuzz/fuzz.h"

#include <arpa/nameser.h>

#define FUZZ_RUNS 100000
#define FUZZ_LENGTH_MAX 1232
#define RECORD_SIZE 16
#define SECONDS 60

static const uint8_t ipv4[] = {192, 0, 2, 7};

static void check_records(ns_msg *answer, const struct dns_question *question)
{
    ns_rr asked, given;
    REQUIRE(ns_parserr(answer, ns_s_qd, 0, &asked) == 0);
    if (question->code != DNS_NO_ERROR)
        return;
    REQUIRE(slice_is_nocase(host_name(&question->name), asked.name) && !question->name.literal);
    REQUIRE(question->wants_ipv4 == (asked.type == ns_t_a && asked.rr_class == ns_c_in));
    if (!question->wants_ipv4)
        return;
    REQUIRE(ns_parserr(answer, ns_s_an, 0, &given) == 0 && strcmp(given.name, asked.name) == 0);
    REQUIRE(given.type == ns_t_a && given.rr_class == ns_c_in && given.ttl == SECONDS);
    REQUIRE(slice_equal(fuzz_slice(given.rdata, given.rdlength), SLICE_OF_BYTES(ipv4)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dns_question question;
    if (!dns_read_query(fuzz_slice(data, size), &question))
        return 0;

    struct address address = address_from_ipv4(ipv4);
    bool gives_address = question.code == DNS_NO_ERROR && question.wants_ipv4;
    SCOPED_BUFFER(out);
    dns_write_answer(&out, &question, question.code, gives_address ? &address : NULL, SECONDS);

    /* It is no use as an amplifier, and two servers would not answer each other for ever. */
    REQUIRE(buffer_length(&out) <= size + RECORD_SIZE);
    REQUIRE(!dns_read_query(buffer_slice(&out), &(struct dns_question){0}));

    ns_msg answer;
    REQUIRE(ns_initparse((const uint8_t *)out.data, (int)buffer_length(&out), &answer) == 0);
    REQUIRE(ns_msg_id(answer) == (data[0] << 8 | data[1]));
    REQUIRE(ns_msg_getflag(answer, ns_f_rcode) == (int)question.code);
    REQUIRE(ns_msg_count(answer, ns_s_an) == gives_address);
    if (question.code == DNS_NO_ERROR || ns_msg_count(answer, ns_s_qd))
        check_records(&answer, &question);
    return 0;
}
