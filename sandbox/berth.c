#include "sandbox/berth.h"

#include <errno.h>
#include <poll.h>

#include "base/io.h"
#include "base/text.h"
#include "sandbox/launch.h"
#include "store/home.h"

#define RETRY_US 5000
/* How long the placeholder and the sandbox's creator wait for each other. */
#define BERTH_TIMEOUT_MS 90000

static int await_creator(const char *name, int cancel_fd, struct error *err)
{
    TRY(home_check_name(name, "berth", err));

    AUTO_CLOSE int folder = home_open(HOME_BERTHS, err);
    TRY(folder);
    unlinkat(folder, name, 0);

    AUTO_CLOSE int listener = socket_listen(folder, name, SOCK_SEQPACKET, err);
    struct pollfd waits[] = {{listener, POLLIN}, {cancel_fd, POLLIN}};
    TRY(listener);
    TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), BERTH_TIMEOUT_MS));
    unlinkat(folder, name, 0);

    int creator = waits[0].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (creator >= 0)
        return creator;
    error_record(err, ETIMEDOUT, "nobody has come to make a sandbox in berth %s", name);
    return error_hint(err, "dayflyd and the Nomad client need the same DAYFLY_HOME");
}

/* A creator that dies may already have released its sandbox, so this returns whichever sandbox
 * exists once the connection ends. */
dayfly_sandbox *dayfly_berth_serve(const char *name, int cancel_fd)
{
    struct error *err = last_error();
    AUTO_CLOSE int creator = await_creator(name, cancel_fd, err);
    struct sandbox_id id = {0};

    while (creator >= 0) {
        AUTO(fd_list_close) struct fd_list fds = {0};
        AUTO_JSON *request = message_receive(creator, NEVER, &fds, err);
        const char *asked = json_get_string(request, "id");

        if (!asked || fds.count != 1)
            break;
        text_copy(id.text, sizeof id.text, asked);
        if (launch_keeper(id.text, fds.fds[0], err) < 0)
            message_send_error(creator, err);
        else
            message_send(creator, json_object(), NULL, err);
    }

    dayfly_sandbox *sandbox = id.text[0] ? sandbox_open(id.text, err) : NULL;
    if (!sandbox && creator >= 0)
        error_record(err, ENOENT, "no sandbox was made in berth %s; its maker was told why", name);
    return sandbox;
}

static int connect_to(const char *id, int64_t deadline, struct error *err)
{
    AUTO_CLOSE int folder = home_open(HOME_BERTHS, err);
    struct berth_name name = berth_name(id);
    int fd;

    TRY(folder);
    if (!sandbox_id_is_valid(id))
        return error_set(err, EINVAL, "there can be no such berth");
    while ((fd = socket_connect(folder, name.text, SOCK_SEQPACKET, err)) < 0) {
        if (clock_now() > deadline)
            return error_set(err, EAGAIN, "the allocation of job %s has not started", name.text);
        usleep(RETRY_US);
    }
    return fd;
}

dayfly_berth *dayfly_berth_open(const char *id, uint64_t timeout_ms)
{
    AUTO_CLOSE int fd = connect_to(id ?: "", deadline_in_ms(timeout_ms), last_error());
    dayfly_berth *berth = fd < 0 ? NULL : api_allocate(sizeof *berth);

    if (berth) {
        text_copy(berth->id.text, sizeof berth->id.text, id);
        berth->socket = fd_take(&fd);
    }
    return berth;
}

void dayfly_berth_close(dayfly_berth *berth)
{
    if (!berth)
        return;
    shutdown(berth->socket, SHUT_WR);
    io_wait(berth->socket, POLLRDHUP, deadline_in_ms(BERTH_TIMEOUT_MS));
    close(berth->socket);
    free(berth);
}

int berth_start_keeper(const dayfly_berth *berth, int keepers_end, struct error *err)
{
    AUTO_JSON *answer = NULL;

    if (message_send(berth->socket, json_pack("{ss}", "id", berth->id.text),
                     &(struct fd_list){{keepers_end}, 1}, err) == 0)
        answer = message_receive(berth->socket, deadline_in_ms(BERTH_TIMEOUT_MS), NULL, err);
    if (!answer && (err->code == EPIPE || err->code == ENOTCONN))
        error_record(err, EIO, "the sandbox's allocation was stopped");
    return answer ? 0 : -1;
}
