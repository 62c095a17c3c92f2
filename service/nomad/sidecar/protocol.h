/* dayfly-sidecar: the part of dayflyd that speaks to Nomad and to other nodes, without privilege.
 *
 * On SIDECAR_FD it is sent requests, each with a link:
 *
 *     {"op": "self"}                         END with this node's id and name, an id_key and a
 * store_key
 *     {"op": "nomad", "method", "path"}      takes a BODY; END with Nomad's answer
 *     {"op": "peer", "address"}              the link then leads to that node's broker
 *
 * A FAULT can take the place of each. The other way, it sends a socket for each call of a peer. */
#pragma once

#include "service/wire/link.h"

#define SIDECAR_FD 3
#define NOMAD_ANSWER_MAX (16 * MIB)
