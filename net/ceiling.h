/* The most that an operator lets any policy allow. */
#pragma once

#include "net/policy.h"

struct ceiling {
    struct policy policy;  /* and the default */
    struct policy private; /* its rules are the private addresses that others may allow */
    bool allows_proxies;
};

/* `document` is a policy, or a change as for policy_amend. */

/* Fails with EACCES, and says why, if it asks for more. */
int ceiling_check(const struct ceiling *ceiling, json_t *document, struct error *err);

/* Takes out of a whole policy whatever passes the ceiling, and adds the ceiling's limits. */
void ceiling_clamp(const struct ceiling *ceiling, json_t *document);
/* Clamps the parts that a change has. It always adds the ceiling's denials, so none is removed. */
void ceiling_clamp_change(const struct ceiling *ceiling, json_t *change);
