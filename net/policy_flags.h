/* The flags of an egress policy, as rows for a table of base/flags.h. They store their values in
 * `egress`, which is a struct dayfly_egress. The command line and the service both use them. */
#pragma once

#include "base/flags.h"

/* clang-format off */
#define POLICY_FLAGS(egress)                                                                      \
    {"egress", FLAG_CHOICE, &(egress).mode, "MODE",                                               \
     "public (the default): the internet and nothing private; or none",                           \
     .choices = (const char *const[]){"public", "none", NULL}},                                   \
    {"allow", FLAG_LIST, &(egress).allow, "RULE",                                                 \
     "deny all but a name, *.name, address or CIDR, with an optional :port"},                     \
    {"allow-file", FLAG_LIST, &(egress).allow_files, "FILE", "the same, with a rule on each line"}, \
    {"deny", FLAG_LIST, &(egress).deny, "RULE", "deny this, whatever allows it"},                 \
    {"proxy", FLAG_TEXT_OR_NONE, &(egress).proxy, "URL",                                          \
     "send all TCP through an http:// or socks5:// proxy"},                                       \
    {"egress-rate", FLAG_BYTES, &(egress).rate, "BYTES", "the most each second, such as 500K"},   \
    {"egress-quota", FLAG_BYTES, &(egress).quota, "BYTES", "the most in all, such as 2G"}

/* Extra flags for a command that may change an existing or inherited policy. */
#define DENIAL_FLAGS(egress)                                                                      \
    {"remove-deny", FLAG_LIST, &(egress).remove_deny, "RULE",                                     \
     "remove a denial that it has or inherits"},                                                  \
    {"clear-deny", FLAG_BIT, &(egress).clear_deny, NULL, "remove all such denials", .number = 1}
/* clang-format on */
