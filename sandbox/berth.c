#include "sandbox/berth.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "sandbox/launch.h"
#include "store/home.h"

#define RETRY_US 5000

static struct berth berths[DAYFLY_FORK_MAX];
static size_t count;

struct berth_name berth_name(const char *id)
{
    struct berth_name name;

    text_format(name.text, sizeof name.text, "dayfly-%s", sandbox_id_shorten(id).text);
    return name;
}

static int await_maker(const char *name, int signals, struct error *err)
{
    TRY(home_check_name(name, "berth", err));

    AUTO_CLOSE int folder = home_open(HOME_BERTHS, err);
    TRY(folder);
    unlinkat(folder, name, 0);

    AUTO_CLOSE int listener = socket_listen(folder, name, SOCK_SEQPACKET, err);
    struct pollfd waits[] = {{listener, POLLIN}, {signals, POLLIN}};
    TRY(listener);
    TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), BERTH_PATIENCE_MS));
    unlinkat(folder, name, 0);

    int maker = waits[0].revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (maker >= 0)
        return maker;
    error_record(err, ETIMEDOUT, "nobody has come to make a sandbox in berth %s", name);
    return error_hint(err, "dayflyd and the Nomad client need the same DAYFLY_HOME");
}

/* A maker that dies may have let its sandbox live on, so whatever is there is watched. */
dayfly_sandbox *berth_serve(const char *name, int signals, struct error *err)
{
    AUTO_CLOSE int maker = await_maker(name, signals, err);
    struct sandbox_id id = {0};

    while (maker >= 0) {
        AUTO(fd_list_close) struct fd_list fds = {0};
        AUTO_JSON *request = message_receive(maker, NEVER, &fds, err);
        const char *asked = json_string_value(json_object_get(request, "id"));

        if (!asked || fds.count != 1)
            break;
        text_copy(id.text, sizeof id.text, asked);
        if (launch_keeper(id.text, fds.fds[0], err) < 0)
            message_send_error(maker, err);
        else
            message_send(maker, json_object(), NULL, err);
    }

    AUTO_CLOSE int run = home_find(HOME_RUN);
    dayfly_sandbox *sandbox = id.text[0] ? sandbox_open(run, id.text, err) : NULL;
    if (!sandbox && maker >= 0)
        error_record(err, ENOENT, "no sandbox was made in berth %s; its maker was told why", name);
    return sandbox;
}

int berths_add(const char *id, int64_t deadline, struct error *err)
{
    AUTO_CLOSE int folder = home_open(HOME_BERTHS, err);
    struct berth_name name = berth_name(id);
    struct berth *berth = &berths[count];

    TRY(folder);
    if (count == ARRAY_LEN(berths) || !sandbox_id_is_valid(id))
        return error_set(err, EINVAL, "there can be no such berth");
    while ((berth->socket = socket_connect(folder, name.text, SOCK_SEQPACKET, err)) < 0) {
        if (clock_now() > deadline)
            return error_set(err, EAGAIN, "the allocation of job %s has not started", name.text);
        usleep(RETRY_US);
    }
    text_copy(berth->id.text, sizeof berth->id.text, id);
    berth->taken = false;
    count++;
    return 0;
}

size_t berths_count(void)
{
    return count;
}

void berths_close(void)
{
    for (size_t i = 0; i < count; i++)
        shutdown(berths[i].socket, SHUT_WR);
    for (; count > 0; count--) {
        if (berths[count - 1].taken)
            io_wait(berths[count - 1].socket, POLLRDHUP, deadline_in_ms(BERTH_PATIENCE_MS));
        fd_close(&berths[count - 1].socket);
    }
}

struct berth *berths_take(void)
{
    for (struct berth *berth = berths; berth < berths + count; berth++) {
        if (!berth->taken) {
            berth->taken = true;
            return berth;
        }
    }
    return NULL;
}

void berths_give_back(const char *id)
{
    for (size_t i = 0; i < count; i++)
        berths[i].taken &= strcmp(berths[i].id.text, id) != 0;
}

int berth_start_keeper(const struct berth *berth, int keepers_end, struct error *err)
{
    AUTO_JSON *answer = NULL;

    if (message_send(berth->socket, json_pack("{ss}", "id", berth->id.text),
                     &(struct fd_list){{keepers_end}, 1}, err) == 0)
        answer = message_receive(berth->socket, deadline_in_ms(BERTH_PATIENCE_MS), NULL, err);
    if (!answer && (err->code == EPIPE || err->code == ESRCH))
        error_record(err, EIO, "the sandbox's allocation was stopped");
    return answer ? 0 : -1;
}
