/* The keeper's network, its policy and its gateway.
 *
 * The kernel enforces the policy from the start. The gateway is started by the guest's first
 * packet, which waits for it, so a sandbox that sends none pays for none. If the gateway fails or
 * ends, everything is refused until a policy is set again. */
#pragma once

#include "base/loop.h"
#include "jailer/jail.h"
#include "net/network.h"

struct egress {
    struct policy policy;
    struct network network;
    bool connected, cut_off;

    struct gateway_trigger {
        struct watch socket;
        struct keeper *keeper;
    } triggers[GATEWAY_SOCKET_COUNT];

    struct jailed_process gateway;
    struct watch gateway_exit;
    int control;
};

int egress_open(struct keeper *keeper, struct error *err);

/* Applies `change`, in the form that policy_amend takes, and returns once the new policy is in
 * force. An invalid change leaves the policy as it was. */
int egress_change(struct keeper *keeper, json_t *change, struct error *err);

/* Adds the address, the byte counts and the gateway's pid to `answer`, and returns a policy_pack of
 * the policy with no password in it. */
int egress_describe(struct keeper *keeper, json_t *answer, struct error *err);

void egress_close(struct keeper *keeper);
