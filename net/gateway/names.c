#include "net/gateway/names.h"

#include <string.h>

#include "base/text.h"

#define REVERSE_DOMAIN "in-addr.arpa"

bool name_is_a_guests(const char *name)
{
    const char *digits = text_after(name, GUEST_NAME_PREFIX);

    return digits && strlen(digits) == 8 && strspn(digits, "0123456789abcdef") == 8;
}

/* Returns the first address of the range that a reverse name stands for. The name may have fewer
 * than four numbers, as in a zone's own name or in a classless delegation (RFC 2317). */
static uint32_t reversed_address(const char *name)
{
    char labels[HOST_NAME_SIZE + 1];
    uint32_t address = 0;
    uint64_t number;

    text_format(labels, sizeof labels, ".%.*s", (int)(strlen(name) - strlen(REVERSE_DOMAIN)), name);
    *strrchr(labels, '.') = '\0';
    for (int shift = 24; shift >= 0; shift -= 8) {
        char *dot = strrchr(labels, '.');

        if (!dot || !text_to_number(dot + 1, UINT8_MAX, &number))
            break;
        address |= (uint32_t)number << shift;
        *dot = '\0';
    }
    return address;
}

/* Private names are closed only under "public". Under an allowlist they can be useful, because a
 * rule can allow a private address. */
const char *name_why_closed(struct gateway *gateway, const char *name, uint16_t port)
{
    if (policy_denies_name(&gateway->policy, name, port))
        return "a rule denies it";
    if (name_is_within(name, "ip6.arpa"))
        return "there is no IPv6";
    if (name_is_within(name, REVERSE_DOMAIN)) {
        const struct address_step *step = gateway_judge(gateway, reversed_address(name), 0);

        return step->standing == STANDING_DENIED ? step->reason : NULL;
    }
    return gateway->policy.reach == REACH_PUBLIC && name_is_private(name) ? "a private name" : NULL;
}

const char *aliases_why_closed(struct gateway *gateway, const char *aliases, uint16_t port)
{
    for (const char *alias = aliases; *alias; alias += strlen(alias) + 1) {
        if (policy_denies_name(&gateway->policy, alias, port))
            return "it is an alias of a name that a rule denies";
        if (name_why_closed(gateway, alias, port))
            return "it is an alias of a private name";
    }
    return NULL;
}
