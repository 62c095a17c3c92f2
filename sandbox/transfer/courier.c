#include "sandbox/transfer/courier.h"

#include <errno.h>

#include "base/clock.h"
#include "sandbox/helper.h"
#include "sandbox/home.h"

#define IN_TALLY(member) offsetof(struct dayfly_transfer_result, member)

static const struct field tally_fields[] = {
    {"bytes_moved", FIELD_NUMBER, IN_TALLY(bytes_moved), .max = INT64_MAX},
    {"chunks_moved", FIELD_NUMBER, IN_TALLY(chunks_moved), .max = INT64_MAX},
    {"chunks_skipped", FIELD_NUMBER, IN_TALLY(chunks_skipped), .max = INT64_MAX},
    {0},
};

/* It finds the credentials in our environment, which no keeper, jail or guest inherits. */
int courier_start(struct courier *courier, struct route route, bool sends, struct error *err)
{
    char path[PATH_MAX];
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket for the transfer");
    courier->socket = ends[0];
    installed_path(INSTALLED_HELPER("transfer"), path);
    courier->pid =
        helper_start(&(struct helper){(char *[]){path, NULL}, environ, -1, ends[1]}, err);
    close(ends[1]);
    TRY(courier->pid);

    AUTO_JSON *answer = courier_ask(courier,
                                    json_pack("{ss ss* sb sb}", "op", "open", "url", route.url,
                                              "sends", sends, "impatient", route.is_impatient),
                                    &(struct fd_list){{route.stream}, !route.url}, err);
    return answer ? 0 : -1;
}

json_t *courier_ask(struct courier *courier, json_t *request, const struct fd_list *fds,
                    struct error *err)
{
    if (message_send(courier->socket, request, fds, err) < 0) {
        error_record(err, err->code, "cannot hand the files to dayfly-transfer");
        return NULL;
    }
    for (;;) {
        AUTO_JSON *answer = message_receive(courier->socket, NEVER, NULL, err);
        const char *line = json_string_value(json_object_get(answer, "progress"));

        if (!answer && err->code == ESRCH)
            error_record(err, EIO, "dayfly-transfer ended before its work was done");
        if (!answer || json_read_known(answer, tally_fields, &courier->tally, err) < 0)
            return NULL;
        if (!line)
            return json_incref(answer);
        progress_say(&courier->progress, "%s", line);
    }
}

void courier_close(struct courier *courier)
{
    fd_close(&courier->socket);
    if (courier->pid > 0)
        helper_reap(courier->pid);
    courier->pid = 0;
}
