#include "net/gateway/verdict.h"

#include <string.h>

#include "base/text.h"
#include "net/gateway/resolver.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

static bool is_open_in_itself(const struct address_step *step)
{
    return step->standing == STANDING_LISTED || step->standing == STANDING_PUBLIC;
}

bool verdict_needs_hello(const struct gateway *gateway, const struct target *target)
{
    return gateway->policy.has_names && (target->port == HTTP_PORT || target->port == HTTPS_PORT);
}

/* On the web's ports one address serves many sites, so there only a hello can name one. */
const char *verdict_on_address(struct gateway *gateway, struct target *target)
{
    const struct address_step *step = gateway_judge(gateway, target->address, target->port);
    bool allowed = is_open_in_itself(step);
    size_t position = 0;

    if (step->standing == STANDING_DENIED)
        return step->reason;
    for (const char *name; (name = resolver_next_name(target->address, &position));) {
        bool denies = policy_denies_name(&gateway->policy, name, target->port);
        bool allows = !verdict_needs_hello(gateway, target) &&
                      policy_allows_name(&gateway->policy, name, target->port);

        if (denies || allows)
            text_copy(target->name, sizeof target->name, name);
        if (denies)
            return "a rule denies it";
        allowed |= allows;
    }
    return allowed ? NULL : "no rule allows it";
}

const char *verdict_on_name(struct gateway *gateway, const struct target *target)
{
    const struct address_step *step = gateway_judge(gateway, target->address, target->port);

    if (step->standing == STANDING_DENIED)
        return step->reason;
    if (policy_denies_name(&gateway->policy, target->name, target->port))
        return "a rule denies it";
    if (is_open_in_itself(step) || policy_allows_name(&gateway->policy, target->name, target->port))
        return NULL;
    return "no rule allows it";
}

bool verdict_trusts_address(struct gateway *gateway, const struct target *target)
{
    size_t position = 0;

    for (const char *name; (name = resolver_next_name(target->address, &position));) {
        if (strcmp(name, target->name) == 0)
            return true;
    }
    return is_open_in_itself(gateway_judge(gateway, target->address, target->port));
}
