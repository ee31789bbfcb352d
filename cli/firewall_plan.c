/* Fills a firewall's plan from the command line's words, and from the running instances. */
#include "cli/firewall.h"

#include "cli/survey.h"
#include "common/host.h"

#define USUAL_PORT 3128
#define MAC_SHAPE "xx:xx:xx:xx:xx:xx"

bool firewall_check_interface(struct slice name, struct error *error)
{
    if (!name.length || name.length >= IFNAMSIZ || !ascii_is_alnum(name.data[0]) ||
        !slice_is_made_of(name, "_.-"))
        return fail(error,
                    "\"%.*s\" cannot name an interface; write a letter or a digit, and up to %d "
                    "more of those or of \"_.-\"",
                    SLICE_ARGS(name), IFNAMSIZ - 2);
    return true;
}

static bool parse_door(const char *text, struct endpoint *endpoint, struct error *error)
{
    struct authority authority;
    if (!authority_parse(slice_of(text), &authority, error) || !authority.host.literal ||
        !authority.port)
        return fail(error,
                    "\"%s\" is not an address and a port, such as 10.0.0.1:3128 or [fd00::1]:3128",
                    text);
    *endpoint = (struct endpoint){authority.host.address, authority.port};
    return !address_is_loopback(endpoint->address) ||
           fail(error, "guests cannot reach %s, which is loopback; use the bridge's address", text);
}

/* Puts it after the others of its kind. */
static void insert_door(struct firewall *firewall, struct door door)
{
    size_t i = BUFFER_COUNT(&firewall->doors, struct door);
    BUFFER_PUSH(&firewall->doors, door);
    struct door *doors = BUFFER_ITEMS(&firewall->doors, struct door);
    for (; i > 0 && doors[i - 1].kind > door.kind; i--)
        doors[i] = doors[i - 1];
    doors[i] = door;
}

bool firewall_add_door(struct firewall *firewall, enum door_kind kind, const char *text,
                       struct error *error)
{
    struct door door = {.kind = kind};
    if (!parse_door(text, &door.endpoint, error))
        return false;
    insert_door(firewall, door);
    return true;
}

/* Those that no guest could reach are passed over. */
static void add_doors_of(struct firewall *firewall, const json_t *instance)
{
    static const char *const keys[] = {
        [DOOR_PROXY] = "listeners", [DOOR_DNS] = "dns", [DOOR_TRANSPARENT] = "transparent"};
    for (enum door_kind kind = 0; kind < DOOR_KINDS; kind++) {
        size_t i;
        const json_t *label;
        json_array_foreach(json_object_get(instance, keys[kind]), i, label) {
            struct door door = {.kind = kind};
            if (json_is_string(label) &&
                parse_door(json_string_value(label), &door.endpoint, &(struct error){{0}}))
                insert_door(firewall, door);
        }
    }
}

bool firewall_find_doors(struct firewall *firewall, const struct home *home, struct error *error)
{
    CLEANUP(json_decref_at)
    json_t *instances = survey_instances(home, error);
    if (!instances)
        return false;
    survey_leave_out_silent(instances);
    size_t i;
    const json_t *instance;
    json_array_foreach(instances, i, instance)
        add_doors_of(firewall, instance);
    if (buffer_length(&firewall->doors))
        return true;

    report("%s; assuming port %d on any address of %s",
           json_array_size(instances) ? "no instance listens where a guest could reach it"
                                      : "no instance is running yet",
           USUAL_PORT, firewall->bridge);
    struct address any_ipv4 = address_from_ipv4((const uint8_t[4]){0}), any_ipv6 = {{0}};
    insert_door(firewall, (struct door){DOOR_PROXY, {any_ipv4, USUAL_PORT}});
    insert_door(firewall, (struct door){DOOR_PROXY, {any_ipv6, USUAL_PORT}});
    return true;
}

static bool parse_mac(struct slice text, struct address_text *spelling)
{
    if (text.length != strlen(MAC_SHAPE))
        return false;
    *spelling = (struct address_text){{0}};
    for (size_t i = 0; i < text.length; i++) {
        if (MAC_SHAPE[i] == ':' ? text.data[i] != ':' : ascii_hex_value(text.data[i]) < 0)
            return false;
        spelling->text[i] = ascii_lower(text.data[i]);
    }
    return true;
}

static bool is_ipv6_link_local(struct address address)
{
    return range_contains((struct range){{{0xfe, 0x80}}, 10}, address);
}

static bool parse_pin(struct slice text, struct pin *pin, struct error *error)
{
    pin->kind = PIN_MAC;
    if (parse_mac(text, &pin->spelling))
        return true;
    if (!address_parse(text, &pin->address))
        return fail(error, "\"%.*s\" is neither an IP address nor a MAC", SLICE_ARGS(text));
    pin->kind = address_is_ipv4(pin->address) ? PIN_IPV4 : PIN_IPV6;
    pin->spelling = address_text(pin->address);
    /* Every port may solicit neighbours from a link-local address, so none can own one. */
    if (address_is_unspecified(pin->address) || address_is_loopback(pin->address) ||
        is_ipv6_link_local(pin->address))
        return fail(error, "%s cannot identify a guest; use its address in the bridge's subnet",
                    pin->spelling.text);
    return true;
}

static bool add_pin(struct firewall *firewall, struct pin pin, struct error *error)
{
    const struct pin *pins = BUFFER_ITEMS(&firewall->pins, struct pin);
    for (size_t i = 0; i < BUFFER_COUNT(&firewall->pins, struct pin); i++)
        if (strcmp(pins[i].spelling.text, pin.spelling.text) == 0)
            return fail(error, "%s already belongs to %s", pin.spelling.text, pins[i].port);
    BUFFER_PUSH(&firewall->pins, pin);
    return true;
}

bool firewall_add_guest(struct firewall *firewall, const char *text, struct error *error)
{
    struct slice port, rest, item;
    if (!slice_cut(slice_of(text), '=', &port, &rest))
        return fail(error, "\"%s\" is not a port and its addresses, such as tap0=10.0.0.2", text);
    if (!firewall_check_interface(port, error))
        return false;

    bool has_address = false;
    while (slice_next(&rest, ',', &item)) {
        struct pin pin = {0};
        memcpy(pin.port, port.data, port.length);
        if (!parse_pin(item, &pin, error) || !add_pin(firewall, pin, error))
            return false;
        has_address |= pin.kind != PIN_MAC;
    }
    return has_address || fail(error, "%.*s needs an IP address too", SLICE_ARGS(port));
}
