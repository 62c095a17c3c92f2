#include "net/domains.h"

#include <string.h>

#include "base/text.h"

/* clang-format off */
static const char *const private_domains[] = {
    /* Reserved for use outside the internet's DNS. */
    "alt", "home.arpa", "internal", "invalid", "local", "localhost", "onion",
    /* Not delegated, and in common private use. */
    "consul", "corp", "home", "intranet", "lan", "localdomain", "private",
};

static const char *const private_zone_servers[] = {
    /* Route 53 lists these as the name servers of every private zone. */
    "ns-0.awsdns-00.com", "ns-512.awsdns-00.net", "ns-1024.awsdns-00.org",
    "ns-1536.awsdns-00.co.uk",
    /* Google's Cloud DNS lists this one for its private zones. */
    "ns-gcp-private.googledomains.com",
};
/* clang-format on */

bool name_is_within(const char *name, const char *domain)
{
    size_t length = strlen(name), own = strlen(domain);

    return length >= own && strcmp(name + length - own, domain) == 0 &&
           (length == own || name[length - own - 1] == '.');
}

static bool is_within_any(const char *name, const char *const *domains, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (name_is_within(name, domains[i]))
            return true;
    }
    return false;
}

bool name_is_private(const char *name)
{
    return !strchr(name, '.') || is_within_any(name, private_domains, ARRAY_LEN(private_domains)) ||
           is_within_any(name, private_zone_servers, ARRAY_LEN(private_zone_servers));
}

bool subdomains_can_be_private(const char *domain)
{
    for (size_t i = 0; i < ARRAY_LEN(private_domains); i++) {
        if (name_is_within(domain, private_domains[i]) ||
            name_is_within(private_domains[i], domain))
            return true;
    }
    return false;
}
