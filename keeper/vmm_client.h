/* Calls to a VMM's API. The VMM may have fallen to its guest, so its answers are bounded. */
#pragma once

#include "base/json.h"
#include "base/socket.h"

#define VMM_ANSWER_MAX (4 * KIB)

/* `route` is such as "PATCH /vm". Takes `body` over. `fds` may be NULL. */
int vmm_send(int api, const char *route, json_t *body, const struct fd_list *fds,
             struct error *err);

/* Waits for the answer to the one request that is open. A refusal is the error: EBADMSG for a
 * snapshot that cannot be used, and else EINVAL. After any other failure the socket is useless. */
int vmm_await(int api, int64_t deadline, struct error *err);
