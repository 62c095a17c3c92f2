#include "net/gateway/verdict.h"

#include <string.h>

#include "base/text.h"
#include "net/gateway/names.h"
#include "net/gateway/resolver.h"

const char verdict_no_rule[] = "no rule allows it";

static bool is_open_in_itself(const struct address_step *step)
{
    return step->standing == STANDING_LISTED || step->standing == STANDING_PUBLIC;
}

bool verdict_needs_hello(const struct gateway *gateway, const struct target *target)
{
    return gateway->policy.has_names && (target->port == HTTP_PORT || target->port == HTTPS_PORT);
}

/* On ports 80 and 443, one address serves many sites. So there, an earlier lookup of an allowed
 * name does not open the address, and only a hello can name the site. */
const char *verdict_on_address(struct gateway *gateway, struct target *target)
{
    const struct address_step *step = gateway_judge(gateway, target->address, target->port);
    bool allowed = is_open_in_itself(step);
    size_t position = 0;

    if (step->standing == STANDING_DENIED)
        return step->reason;
    for (const struct resolution *known; (known = resolver_next(target->address, &position));) {
        const char *denial = policy_denies_name(&gateway->policy, known->name, target->port)
                                 ? "a rule denies it"
                                 : aliases_why_closed(gateway, known->aliases, target->port);
        bool allows = !verdict_needs_hello(gateway, target) &&
                      policy_allows_name(&gateway->policy, known->name, target->port);

        if (denial || allows)
            text_copy(target->name, sizeof target->name, known->name);
        if (denial)
            return denial;
        allowed |= allows;
    }
    return allowed ? NULL : verdict_no_rule;
}

/* Returns the remembered lookup that resolved the target's name to its address, or NULL. */
static const struct resolution *resolution_of(const struct target *target)
{
    const struct resolution *known;
    size_t position = 0;

    do
        known = resolver_next(target->address, &position);
    while (known && strcmp(known->name, target->name) != 0);
    return known;
}

const char *verdict_on_name(struct gateway *gateway, const struct target *target)
{
    const struct address_step *step = gateway_judge(gateway, target->address, target->port);

    if (step->standing == STANDING_DENIED)
        return step->reason;
    if (policy_denies_name(&gateway->policy, target->name, target->port))
        return "a rule denies it";
    if (!is_open_in_itself(step) &&
        !policy_allows_name(&gateway->policy, target->name, target->port))
        return verdict_no_rule;

    const struct resolution *known = resolution_of(target);
    return known ? aliases_why_closed(gateway, known->aliases, target->port) : NULL;
}

/* If the guest may not look up a name, the gateway does not look it up on the guest's behalf
 * either. */
bool verdict_needs_aliases(struct gateway *gateway, const struct target *target)
{
    return target->name[0] && gateway->policy.deny.count > 0 && !resolution_of(target) &&
           policy_allows_name(&gateway->policy, target->name, target->port) &&
           !name_why_closed(gateway, target->name, target->port);
}

bool verdict_trusts_address(struct gateway *gateway, const struct target *target)
{
    return resolution_of(target) ||
           is_open_in_itself(gateway_judge(gateway, target->address, target->port));
}

bool verdict_has_resolved(const struct target *target)
{
    return resolution_of(target) != NULL;
}

/* The gateway looks a bound name up, so the guest must be free to do that too. */
bool verdict_intercepts(struct gateway *gateway, const struct bound_host *host)
{
    return policy_binds(&gateway->policy, host->name, host->port, host->is_plain) &&
           policy_allows_name(&gateway->policy, host->name, host->port) &&
           !name_why_closed(gateway, host->name, host->port);
}
