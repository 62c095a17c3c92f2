/* dayfly-sidecar: the part of dayflyd that speaks to Nomad and to other nodes, without privilege.
 *
 * The broker sends it requests on SIDECAR_FD, each with a link for the answer:
 *
 *     {"op": "self"}                     END with this node's id, name, id_key and store_key
 *     {"op": "nomad", "method", "path"}  takes a BODY; END with Nomad's answer
 *     {"op": "peer", "address"}          the link then leads to that node's broker
 *
 * A FAULT can take the place of any answer. In the other direction, the sidecar sends the broker a
 * socket for each call from a peer. */
#pragma once

#include "service/wire/link.h"

#define SIDECAR_FD 3
#define NOMAD_ANSWER_MAX (16 * MIB)
