/* The keeper's network, its policy and its gateway.
 *
 * The VMM starts without a tap, so the guest can reach nothing. When the guest first sends a
 * packet, the VMM asks for the tap, and the keeper makes the network with the policy in force. The
 * packet then starts the gateway. It waits for both, so a sandbox that sends nothing pays for
 * neither. If either fails, or the gateway ends, everything is refused until a policy is set
 * again. */
#pragma once

#include "base/loop.h"
#include "jailer/jail.h"
#include "net/network.h"

struct egress {
    struct policy policy;
    struct network network;
    bool connected, cut_off;
    struct watch tap_socket; /* the VMM asks for its tap here; see virtio/net.h */
    int vmm_end;             /* the other end of that socket, until the VMM takes it */

    struct gateway_trigger {
        struct watch socket;
        struct keeper *keeper;
    } triggers[GATEWAY_SOCKET_COUNT];

    struct jailed_process gateway;
    struct watch gateway_exit;
    int control;
};

/* Checks the policy, and makes the socket on which the VMM will ask for its tap. */
int egress_open(struct keeper *keeper, struct error *err);

/* Gives the network to the VMM at the other end of `tap_socket`, and takes ownership of that. */
int egress_move_to(struct keeper *keeper, int tap_socket, struct error *err);

/* Makes the network at once if the host lacks Dayfly's firewall rules. That restores them after a
 * flush, and makes a create fail on a host that cannot give sandboxes a network. */
int egress_check_host(struct keeper *keeper, struct error *err);

/* Applies `change`, in the form that policy_amend takes, and returns once the new policy is in
 * force. `secrets` is a change for grant_amend, or NULL. An invalid change leaves the policy as it
 * was. */
int egress_change(struct keeper *keeper, json_t *change, json_t *secrets, struct error *err);

/* Reads the sandbox's named secrets again, and returns once they are in force. */
int egress_reload_secrets(struct keeper *keeper, struct error *err);

/* Blocks all traffic, and stops the gateway and the interceptor. If the traffic cannot be blocked,
 * the sandbox ends. */
void egress_cut_off(struct keeper *keeper, const char *cause);

/* Waits for the gateway's or the interceptor's reply on its control socket, and returns its size.
 */
ssize_t egress_await_reply(struct keeper *keeper, int control, void *reply, size_t size);

/* Adds the address, the byte counts and the gateway's pid to `answer`, and returns a policy_pack of
 * the policy with no password in it. The address is 0.0.0.0 if there is no network, which
 * `with_address` tries to make. */
int egress_describe(struct keeper *keeper, bool with_address, json_t *answer, struct error *err);

void egress_close(struct keeper *keeper);
