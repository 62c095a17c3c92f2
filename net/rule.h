/* One egress rule: a name, *.name, an address or a range, with an optional port. */
#pragma once

#include "base/error.h"
#include "net/address.h"

#define HOST_NAME_SIZE 254
#define RULE_TEXT_SIZE (HOST_NAME_SIZE + sizeof "*.:65535")

struct rule {
    char name[HOST_NAME_SIZE]; /* empty for an address rule */
    bool subdomains;           /* it matches what lies below the name, and not the name itself */
    struct range range;
    uint16_t port; /* 0 for all */
};

/* Takes a rule as people type it, and refuses one that could mean two things. */
int rule_parse(struct rule *rule, const char *text, struct error *err);

/* The one spelling that rule_parse reads back as the same rule. */
void rule_format(const struct rule *rule, char text[RULE_TEXT_SIZE]);

/* A `port` of 0 asks whether it matches on any port. */
bool rule_matches_name(const struct rule *rule, const char *name, uint16_t port);

/* Copies a host name in lower case and without a final dot. False if it is no host name. */
bool host_name_clean(char name[HOST_NAME_SIZE], const char *text, size_t length);
