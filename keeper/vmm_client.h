/* Calls to a VMM's API. The guest may have compromised the VMM, so the size of an answer is
 * limited. */
#pragma once

#include "base/json.h"
#include "base/socket.h"

#define VMM_ANSWER_MAX (4 * KIB)

/* Sends a request, and releases `body`. `route` is a method and a path, such as "PATCH /vm". `fds`
 * may be NULL. */
int vmm_send(int api, const char *route, json_t *body, const struct fd_list *fds,
             struct error *err);

/* Waits for the answer to the one outstanding request. If the VMM refuses it, the code is EBADMSG
 * for a snapshot that cannot be used, ENOSPC for a full disk, and otherwise EINVAL. After any other
 * failure the socket cannot be used again. */
int vmm_await(int api, int64_t deadline, struct error *err);
