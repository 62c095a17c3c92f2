/* The egress ceiling: the operator's upper bound on what any sandbox's policy may allow. */
#pragma once

#include "net/policy.h"

struct ceiling {
    struct policy policy;  /* the upper bound, which is also the default policy */
    struct policy private; /* its allow rules list the private addresses that a policy may allow */
    bool allows_proxies;
};

/* In these functions, `document` is either a whole policy or a change, as for policy_amend. */

/* Fails with EACCES, and says why, if `document` asks for more than the ceiling allows. */
int ceiling_check(const struct ceiling *ceiling, json_t *document, struct error *err);

/* Removes from a whole policy everything that exceeds the ceiling, and adds the ceiling's
 * limits. */
void ceiling_clamp(const struct ceiling *ceiling, json_t *document);
/* Clamps only the keys that `change` has. It always adds the ceiling's deny rules, so that the
 * change cannot remove any of them. */
void ceiling_clamp_change(const struct ceiling *ceiling, json_t *change);
