/* eclusa firewall */
#include "cli/firewall.h"

#include "cli/command.h"

enum format {
    FORMAT_NFTABLES,
    FORMAT_DOCKER_USER,
};

static struct choice format = {(const char *const[]){"nftables", "docker-user", NULL}};
static struct firewall plan;

static bool take_interface(const char *value, void *target, struct error *error)
{
    *(const char **)target = value;
    return firewall_check_interface(slice_of(value), error);
}

static bool take_door(const char *value, void *kind, struct error *error)
{
    return firewall_add_door(&plan, *(enum door_kind *)kind, value, error);
}

static bool take_guest(const char *value, void *target, struct error *error)
{
    return firewall_add_guest(target, value, error);
}

static bool choose_bridge(const struct invocation *invocation, struct error *error)
{
    if (!invocation->operand_count)
        return plan.bridge || fail(error, "the bridge is missing; name it with --bridge");
    if (plan.bridge)
        return fail(error, "the bridge is named twice; each needs a run of its own");
    return take_interface(invocation->operands[0], &plan.bridge, error);
}

/* A guest whose port the rules did not recognise would not be confined at all. */
static bool check_port_prefix(struct error *error)
{
    if (!plan.port_prefix)
        return true;
    if (strlen(plan.port_prefix) > IFNAMSIZ - 2)
        return fail(error, "--port-prefix can have at most %d characters", IFNAMSIZ - 2);
    const struct pin *pins = BUFFER_ITEMS(&plan.pins, struct pin);
    for (size_t i = 0; i < BUFFER_COUNT(&plan.pins, struct pin); i++)
        if (!slice_starts_with(slice_of(pins[i].port), slice_of(plan.port_prefix)))
            return fail(error, "the port %s does not start with \"%s\", as --port-prefix says",
                        pins[i].port, plan.port_prefix);
    return true;
}

static enum status firewall(struct invocation *invocation)
{
    struct error *error = &invocation->error;
    if (!choose_bridge(invocation, error) || !check_port_prefix(error))
        return STATUS_FAILED;
    if (!buffer_length(&plan.doors) && !firewall_find_doors(&plan, &invocation->home, error))
        return STATUS_FAILED;
    if (!if_nametoindex(plan.bridge))
        report("warning: there is no interface %s here yet", plan.bridge);
    if (!buffer_length(&plan.pins))
        report("warning: a guest that can change its own address could pass for another; pin each "
               "with --guest");
    if (format.chosen == FORMAT_NFTABLES)
        firewall_print_nftables(&plan);
    else
        firewall_print_docker_user(&plan);
    return STATUS_YES;
}

static struct option options[] = {
    {"bridge", "NAME", "the bridge that the sandboxes are on", take_interface, &plan.bridge},
    {"format", "FORMAT", "nftables for `nft -f`, or docker-user for `sh`", take_choice, &format,
     "nftables"},
    {"listen", "ADDR:PORT", "a proxy listener that guests may reach", take_door,
     &(enum door_kind){DOOR_PROXY}, .repeats = true},
    {"transparent", "ADDR:PORT", "where the guests' other TCP is sent", take_door,
     &(enum door_kind){DOOR_TRANSPARENT}, .repeats = true},
    {"dns", "ADDR:PORT", "where the guests' DNS is sent", take_door, &(enum door_kind){DOOR_DNS},
     .repeats = true},
    {"guest", "PORT=ADDR,...[,MAC]", "pin a port, and cut off those not pinned", take_guest, &plan,
     .repeats = true},
    {"port-prefix", "PREFIX", "know the ports by name, on a kernel without `meta ibrname`",
     take_interface, &plan.port_prefix},
    {0},
};

const struct command firewall_command = {
    .name = "firewall",
    .summary = "Print the rules that make eclusa a bridge's only way out",
    .operands = "[BRIDGE]",
    .operands_max = 1,
    .description = "The rules also keep the bridge's guests apart. Nothing is applied. Without\n"
                   "--listen, --transparent or --dns, the running instances' addresses are used.",
    .example = "eclusa firewall --bridge br0 --guest tap0=10.0.0.2 | sudo nft -f -\n"
               "eclusa firewall --bridge docker0 --format docker-user | sudo sh",
    .options = options,
    .run = firewall,
};
