/* The sandbox's secrets, and the interceptor that adds them to its requests. The interceptor starts
 * with the gateway, or when the guest is to be given its authority's certificate. */
#pragma once

#include "base/json.h"
#include "base/loop.h"
#include "base/socket.h"
#include "jailer/jail.h"

struct keeper;

struct interceptor {
    json_t *grant; /* from grant_resolve, or NULL */
    struct jailed_process process;
    struct watch exit;
    int control, handoffs;
    json_t *certificate; /* from its last reply */
};

/* clang-format off */
#define INTERCEPTOR_INIT {.process.pidfd = -1, .control = -1, .handoffs = -1}
/* clang-format on */

/* Reads the secrets of a policy that has just been loaded, binds the policy to their hosts, and
 * passes them to the interceptor if that runs. A grant that does not open gives no secrets. */
int interceptor_load(struct keeper *keeper, struct error *err);

/* If the sandbox has secrets, this starts the interceptor, and appends the descriptors that the
 * gateway needs for it. */
int interceptor_introduce(struct keeper *keeper, struct fd_list *fds, struct error *err);

/* If the sandbox has been granted any secret, this adds "authority", "certificate" and
 * "placeholders" to `answer`. The last gives the name of a secret for each variable. */
int interceptor_describe_trust(struct keeper *keeper, json_t *answer, struct error *err);

bool interceptor_is_granted(const struct keeper *keeper, const char *name);
json_t *interceptor_list_names(const struct keeper *keeper);

void interceptor_stop(struct keeper *keeper);
