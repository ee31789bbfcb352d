#include "policy/address_class.h"
#include "tests/unit/unit.h"

static const struct machine no_machine;

static enum address_class class_of(const char *address)
{
    return address_classify((struct endpoint){an_address(address), 443}, &no_machine);
}

/* It has two public addresses, one listener on loopback and one on every address. */
static struct machine a_machine(void)
{
    struct address own[] = {an_address("11.0.0.5"), an_address("2600::5")};
    struct endpoint listeners[] = {{an_address("127.0.0.1"), 3128}, {an_address("::"), 8080}};
    struct machine machine = {0};
    BUFFER_PUSH(&machine.addresses, own);
    BUFFER_PUSH(&machine.listeners, listeners);
    return machine;
}

TEST(each_private_block_ends_at_its_edges)
{
    /* A neighbour is NULL where it is not public either. */
    static const struct {
        const char *before, *first, *last, *after;
    } rows[] = {
        {NULL, "0.0.0.0", "0.255.255.255", "1.0.0.0"},
        {"9.255.255.255", "10.0.0.0", "10.255.255.255", "11.0.0.0"},
        {"100.63.255.255", "100.64.0.0", "100.127.255.255", "100.128.0.0"},
        {"126.255.255.255", "127.0.0.0", "127.255.255.255", "128.0.0.0"},
        {"169.253.255.255", "169.254.0.0", "169.254.255.255", "169.255.0.0"},
        {"172.15.255.255", "172.16.0.0", "172.31.255.255", "172.32.0.0"},
        {"191.255.255.255", "192.0.0.0", "192.0.0.8", "192.0.0.9"},
        {"192.0.0.10", "192.0.0.11", "192.0.0.255", "192.0.1.0"},
        {"192.0.1.255", "192.0.2.0", "192.0.2.255", "192.0.3.0"},
        {"192.88.98.255", "192.88.99.0", "192.88.99.255", "192.88.100.0"},
        {"192.167.255.255", "192.168.0.0", "192.168.255.255", "192.169.0.0"},
        {"198.17.255.255", "198.18.0.0", "198.19.255.255", "198.20.0.0"},
        {"198.51.99.255", "198.51.100.0", "198.51.100.255", "198.51.101.0"},
        {"203.0.112.255", "203.0.113.0", "203.0.113.255", "203.0.114.0"},
        {"223.255.255.255", "224.0.0.0", "239.255.255.255", NULL},
        {NULL, "240.0.0.0", "255.255.255.255", NULL},
        {NULL, "::", "::1", NULL},
        {NULL, "64:ff9b:1::", "64:ff9b:1:ffff:ffff:ffff:ffff:ffff", NULL},
        {NULL, "100::", "100::1:ffff:ffff:ffff:ffff", NULL},
        {NULL, "1000::", "1fff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", "2000::"},
        {"2000:ffff:ffff:ffff:ffff:ffff:ffff:ffff", "2001::", "2001:1::", "2001:1::1"},
        {"2001:1::3", "2001:1::4", "2001:2:ffff::", "2001:3::"},
        {"2001:3:ffff::", "2001:4::", "2001:4:111:ffff::", "2001:4:112::"},
        {"2001:4:112:ffff::", "2001:4:113::", "2001:1f:ffff::", "2001:20::"},
        {"2001:3f:ffff::", "2001:40::", "2001:1ff:ffff::", "2001:200::"},
        {"2001:db7:ffff::", "2001:db8::", "2001:db8:ffff::", "2001:db9::"},
        {"2001:ffff::", "2002::", "2002:ffff:ffff::", "2003::"},
        {"3ffe:ffff::", "3fff::", "3fff:fff:ffff::", "3fff:1000::"},
        {"3fff:ffff::", "4000::", "5f00:ffff::", NULL},
        {NULL, "fc00::", "fdff:ffff::", NULL},
        {NULL, "fe80::", "febf:ffff::", NULL},
        {NULL, "fec0::", "feff:ffff::", NULL},
        {NULL, "ff00::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", NULL},
    };
    for (EACH(row, rows)) {
        expect(row->first, !row->before || class_of(row->before) == ADDRESS_PUBLIC);
        expect(row->first, class_of(row->first) == ADDRESS_PRIVATE);
        expect(row->last, class_of(row->last) == ADDRESS_PRIVATE);
        expect(row->last, !row->after || class_of(row->after) == ADDRESS_PUBLIC);
    }
}

TEST(special_addresses_that_are_reachable_are_public)
{
    static const char *const rows[] = {
        "192.31.196.1", "192.52.193.1",    "192.175.48.1",  "2001:1::2",
        "2001:30::1",   "2620:4f:8000::1", "168.63.129.15", "168.63.129.17",
    };
    for (EACH(row, rows))
        expect(*row, class_of(*row) == ADDRESS_PUBLIC);
}

TEST(cloud_metadata_is_a_class_of_its_own)
{
    static const char *const rows[] = {
        "169.254.169.254", "169.254.169.252",    "169.254.170.2",     "169.254.170.23",
        "169.254.0.23",    "169.254.10.10",      "169.254.42.42",     "168.63.129.16",
        "100.100.100.200", "192.0.0.192",        "fd00:ec2::254",     "fd00:ec2::23",
        "fd20:ce::254",    "fd00:c1::a9fe:a9fe", "fd00:a9fe:a9fe::1", "fd00:42::42",
        "fe80::a9fe:a9fe",
    };
    for (EACH(row, rows))
        expect(*row, class_of(*row) == ADDRESS_METADATA);
}

TEST(cloud_metadata_is_known_by_name)
{
    static const char *const rows[] = {
        "metadata",
        "metadata.google.internal",
        "metadata.goog",
        "metadata.tencentyun.com",
        "instance-data",
        "data-server",
        "api.metadata.cloud.ibm.com",
    };
    for (EACH(row, rows))
        expect(*row, name_is_metadata(slice_of(*row)));
    assert_false(name_is_metadata(SLICE("metadata.test")));
}

TEST(ipv4_is_unwrapped_from_every_ipv6_form)
{
    /* Each form around 10.1.2.3, and around 169.254.169.254. */
    static const struct {
        const char *private, *metadata;
    } rows[] = {
        {"::ffff:a01:203", "::ffff:a9fe:a9fe"},
        {"::a01:203", "::a9fe:a9fe"},
        {"::ffff:0:a01:203", "::ffff:0:a9fe:a9fe"},
        {"64:ff9b::a01:203", "64:ff9b::a9fe:a9fe"},
        {"64:ff9b:1:a01:2:300::", "64:ff9b:1:a9fe:a9:fe00::"},
        {"64:ff9b:1:a:1:203::", "64:ff9b:1:a9:fe:a9fe::"},
        {"64:ff9b:1:0:a:102:300:0", "64:ff9b:1:0:a9:fea9:fe00:0"},
        {"64:ff9b:1::a01:203", "64:ff9b:1::a9fe:a9fe"},
        {"2002:a01:203::", "2002:a9fe:a9fe::"},
        {"2001:0:a01:203::", "2001:0:a9fe:a9fe::"},
        {"2001:0:b00:1::f5fe:fdfc", "2001:0:b00:1::5601:5601"},
        {"2600::5efe:a01:203", "2600::5efe:a9fe:a9fe"},
        {"2600::200:5efe:a01:203", "2600::200:5efe:a9fe:a9fe"},
    };
    for (EACH(row, rows)) {
        expect(row->private, class_of(row->private) == ADDRESS_PRIVATE);
        expect(row->private, range_touches(a_range("10.1.2.3"), an_address(row->private)));
        expect(row->private, !range_touches(a_range("10.1.2.4"), an_address(row->private)));
        expect(row->metadata, class_of(row->metadata) == ADDRESS_METADATA);
    }
}

TEST(only_mapping_and_nat64_keep_a_public_address_public)
{
    assert_int_equal(class_of("::ffff:11.0.0.1"), ADDRESS_PUBLIC);
    assert_int_equal(class_of("64:ff9b::11.0.0.1"), ADDRESS_PUBLIC);
    assert_int_equal(class_of("::11.0.0.1"), ADDRESS_PRIVATE);
    assert_int_equal(class_of("2002:b00:1::"), ADDRESS_PRIVATE);
    assert_int_equal(class_of("fe80::5efe:11.0.0.1"), ADDRESS_PRIVATE);
}

TEST(an_allowed_range_admits_only_what_ends_up_inside_it)
{
    assert_true(range_admits(a_range("10.0.0.0/8"), an_address("64:ff9b::10.0.0.1")));
    assert_false(range_admits(a_range("10.0.0.0/8"), an_address("2600::5efe:10.0.0.1")));
    assert_false(range_admits(a_range("::/0"), an_address("10.0.0.1")));
    assert_false(range_admits(a_range("0.0.0.0/0"), an_address("2600::1")));
}

TEST(the_machines_own_addresses_and_listeners_are_not_public)
{
    static const struct {
        const char *address;
        uint16_t port;
        enum address_class class;
    } rows[] = {
        {"11.0.0.5", 443, ADDRESS_PRIVATE},
        {"2600::5", 443, ADDRESS_PRIVATE},
        {"64:ff9b::11.0.0.5", 443, ADDRESS_PRIVATE},
        {"11.0.0.6", 8080, ADDRESS_PUBLIC},
        {"127.0.0.1", 3128, ADDRESS_LISTENER},
        {"::ffff:127.0.0.1", 3128, ADDRESS_LISTENER},
        {"0.0.0.0", 3128, ADDRESS_LISTENER},
        {"127.0.0.1", 3129, ADDRESS_PRIVATE},
        {"127.0.0.2", 3128, ADDRESS_PRIVATE},
        {"127.0.0.2", 8080, ADDRESS_LISTENER},
        {"::1", 8080, ADDRESS_LISTENER},
        {"11.0.0.5", 8080, ADDRESS_LISTENER},
        {"64:ff9b::11.0.0.5", 8080, ADDRESS_LISTENER},
    };
    CLEANUP(machine_free) struct machine machine = a_machine();
    for (EACH(row, rows)) {
        struct endpoint endpoint = {an_address(row->address), row->port};
        struct address_text label = endpoint_text(endpoint);
        expect(label.text, address_classify(endpoint, &machine) == row->class);
    }
}

TEST(a_sandboxs_own_listener_is_known_by_every_address_that_reaches_it)
{
    static const struct {
        const char *door, *address;
        enum address_class class;
    } rows[] = {
        {"127.0.0.1", "127.0.0.1", ADDRESS_LISTENER}, {"127.0.0.1", "0.0.0.0", ADDRESS_LISTENER},
        {"127.0.0.1", "127.0.0.2", ADDRESS_PRIVATE},  {"::1", "::", ADDRESS_LISTENER},
        {"0.0.0.0", "127.0.0.2", ADDRESS_LISTENER},   {"::", "11.0.0.5", ADDRESS_LISTENER},
        {"::", "11.0.0.6", ADDRESS_PUBLIC},           {"11.0.0.5", "11.0.0.5", ADDRESS_LISTENER},
    };
    CLEANUP(machine_free) struct machine machine = a_machine();
    struct table doors = {0};
    machine.doors = &doors;
    for (EACH(row, rows)) {
        struct endpoint door = {an_address(row->door), 3130}, to = {an_address(row->address), 3130};
        struct table_entry entry = {0};
        table_insert(&doors, &entry, SLICE_OF_BYTES(door));
        expect(row->address, address_classify(to, &machine) == row->class);
        table_remove(&doors, &entry);
        expect(row->address, address_classify(to, &machine) != ADDRESS_LISTENER);
    }
    table_clear(&doors, NULL);
}

TEST(a_range_opens_private_addresses_only_from_within_one_block)
{
    static const struct {
        const char *range;
        bool opens;
    } rows[] = {
        {"10.0.0.0/8", true},     {"10.20.0.0/16", true},
        {"127.0.0.1", true},      {"::1", true},
        {"fc00::/7", true},       {"11.0.0.5", true},
        {"10.0.0.0/7", false},    {"0.0.0.0/0", false},
        {"172.0.0.0/8", false},   {"224.0.0.0/3", false},
        {"::/0", false},          {"fc00::/6", false},
        {"::ffff:0:0/96", false}, {"11.0.0.0/24", false},
        {"11.0.0.6", false},
    };
    CLEANUP(machine_free) struct machine machine = a_machine();
    for (EACH(row, rows))
        expect(row->range, range_opens_private(a_range(row->range), &machine) == row->opens);
}

int run_address_class_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_private_block_ends_at_its_edges),
        cmocka_unit_test(special_addresses_that_are_reachable_are_public),
        cmocka_unit_test(cloud_metadata_is_a_class_of_its_own),
        cmocka_unit_test(cloud_metadata_is_known_by_name),
        cmocka_unit_test(ipv4_is_unwrapped_from_every_ipv6_form),
        cmocka_unit_test(only_mapping_and_nat64_keep_a_public_address_public),
        cmocka_unit_test(an_allowed_range_admits_only_what_ends_up_inside_it),
        cmocka_unit_test(the_machines_own_addresses_and_listeners_are_not_public),
        cmocka_unit_test(a_sandboxs_own_listener_is_known_by_every_address_that_reaches_it),
        cmocka_unit_test(a_range_opens_private_addresses_only_from_within_one_block),
    };
    return cmocka_run_group_tests_name("address class", tests, NULL, NULL);
}
