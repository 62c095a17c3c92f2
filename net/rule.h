/* One egress rule: a name, *.name, an address or a range, with an optional port. */
#pragma once

#include "base/error.h"
#include "net/address.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

#define HOST_NAME_SIZE 254
#define RULE_TEXT_SIZE (HOST_NAME_SIZE + sizeof "*.:65535")

struct rule {
    char name[HOST_NAME_SIZE]; /* empty for an address rule */
    bool subdomains;           /* the rule matches the names below `name`, but not `name` itself */
    struct range range;
    uint16_t port; /* 0 matches all ports */
};

/* Parses a rule in any form that a user may type, and refuses one that is ambiguous. */
int rule_parse(struct rule *rule, const char *text, struct error *err);

/* Formats a rule in its canonical form, which rule_parse reads back as the same rule. */
void rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE]);

/* These return true if the rule matches `port`, or `name` on it. A `port` of 0 means any port. */
bool rule_matches_port(const struct rule *rule, uint16_t port);
bool rule_matches_name(const struct rule *rule, const char *name, uint16_t port);

/* Copies a host name in lower case and without a trailing dot. Returns false if `text` is not a
 * valid host name. */
bool host_name_clean(char name[HOST_NAME_SIZE], const char *text, size_t length);
