#include "guest/agent/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <termios.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/agent/jobs.h"
#include "guest/agent/oom.h"

/* A session never blocks on only the host or only the command, so neither of them can delay
 * signals, input or the timeout. */
struct session {
    struct channel *channel;
    struct group *group;
    struct process process;
    bool terminal, timed_out;
    int64_t deadline, next_heartbeat;
    unsigned next_output; /* the stream to read first next time */

    uint8_t *input; /* a ring buffer of INPUT_WINDOW bytes */
    size_t input_start, input_size;
    bool input_ended;
    uint32_t credit; /* input bytes given to the command but not yet reported to the host */

    /* The frame that is being sent. The command's outputs are read only once all of it has been
     * sent. */
    size_t outgoing_size, outgoing_sent;
    struct frame_header header;
    uint8_t payload[FRAME_MAX];
};

static bool is_sending(const struct session *session)
{
    return session->outgoing_sent < session->outgoing_size;
}

static const uint8_t *unsent(const struct session *session)
{
    return (const uint8_t *)session + offsetof(struct session, header) + session->outgoing_sent;
}

static void queue_frame(struct session *session, enum frame_type type, size_t size)
{
    session->header = (struct frame_header){(uint32_t)size, type, PROTOCOL_VERSION};
    session->outgoing_size = sizeof session->header + size;
    session->outgoing_sent = 0;
    session->next_heartbeat = deadline_in_ms(HEARTBEAT_MS);
}

static int send_some(struct session *session, struct error *err)
{
    ssize_t count =
        send(session->channel->fd, unsent(session), session->outgoing_size - session->outgoing_sent,
             MSG_DONTWAIT | MSG_NOSIGNAL);

    if (count < 0 && errno != EAGAIN)
        return error_errno(err, "cannot reach the host");
    session->outgoing_sent += (size_t)MAX(count, 0);
    return 0;
}

static int send_rest(struct session *session, struct error *err)
{
    TRY(channel_write(session->channel, unsent(session),
                      session->outgoing_size - session->outgoing_sent, err));
    session->outgoing_sent = session->outgoing_size;
    return 0;
}

/* Reads from one of the command's outputs into the outgoing frame, and returns the number of
 * bytes. */
static size_t read_output(struct session *session, unsigned stream)
{
    int *fd = &session->process.outputs[stream];
    ssize_t count = read(*fd, session->payload, FRAME_MAX);

    if (count > 0)
        queue_frame(session, stream == 0 ? FRAME_STDOUT : FRAME_STDERR, (size_t)count);
    else if (count == 0 || errno != EAGAIN)
        fd_close(fd);
    session->next_output = !stream;
    return (size_t)MAX(count, 0);
}

static int store_input(struct session *session, const struct frame *frame, struct error *err)
{
    if (frame->size > INPUT_WINDOW - session->input_size)
        return error_set(err, EPROTO, "the host sent more input than it may");
    if (!session->input && !(session->input = malloc(INPUT_WINDOW)))
        return error_errno(err, "the guest cannot hold the input");

    size_t end = (session->input_start + session->input_size) % INPUT_WINDOW;
    size_t first = MIN(frame->size, INPUT_WINDOW - end);
    memcpy(session->input + end, frame->data, first);
    memcpy(session->input, frame->data + first, frame->size - first);
    session->input_size += frame->size;
    return 0;
}

/* Writes buffered input to the command. If the command has closed its stdin, the host gets no more
 * credit, and so stops reading its own input. */
static void pass_input(struct session *session)
{
    int *fd = &session->process.input;

    if (*fd >= 0 && session->input_size > 0) {
        ssize_t count = write(*fd, session->input + session->input_start,
                              MIN(session->input_size, INPUT_WINDOW - session->input_start));

        if (count < 0 && errno != EAGAIN)
            fd_close(fd);
        count = MAX(count, 0);
        session->input_size -= (size_t)count;
        session->input_start =
            session->input_size ? (session->input_start + (size_t)count) % INPUT_WINDOW : 0;
        session->credit += (uint32_t)count;
    }
    if (*fd >= 0 && session->input_size == 0 && session->input_ended) {
        /* A terminal cannot be half-closed, so send Ctrl-D twice: once to flush a partial line, and
         * once to signal the end of input. */
        if (session->terminal && write(*fd, (char[]){CEOF, CEOF}, 2) < 0 && errno == EAGAIN)
            return;
        fd_close(fd);
    }
}

static int take_frame(struct session *session, struct error *err)
{
    struct window window;
    struct frame frame;
    uint32_t number;

    TRY(channel_receive(session->channel, &frame, err));
    switch (frame.type) {
    case FRAME_INPUT:
        return store_input(session, &frame, err);
    case FRAME_INPUT_END:
        session->input_ended = true;
        return 0;
    case FRAME_SIGNAL:
        TRY(frame_take(&frame, &number, sizeof number, err));
        kill(-session->process.pid, (int)number);
        return 0;
    case FRAME_RESIZE:
        TRY(frame_take(&frame, &window, sizeof window, err));
        process_resize(&session->process, window);
        return 0;
    default:
        return frame_refuse(&frame, err);
    }
}

/* The command is also killed by its pid, because root in the guest can move it out of its
 * cgroup. */
static void kill_all(struct session *session)
{
    kill(session->process.pid, SIGKILL);
    group_kill(session->group);
}

static int64_t credit_due(const struct session *session)
{
    return session->credit >= INPUT_WINDOW / 4 ? 0 : session->next_heartbeat;
}

static void queue_next(struct session *session, const struct pollfd outputs[2])
{
    if (clock_now() >= credit_due(session)) {
        memcpy(session->payload, &session->credit, sizeof session->credit);
        queue_frame(session, FRAME_CREDIT, sizeof session->credit);
        session->credit = 0;
    }
    for (unsigned i = 0, first = session->next_output; i < 2 && !is_sending(session); i++) {
        if (outputs[first ^ i].revents)
            read_output(session, first ^ i);
    }
}

/* Returns 1 when the command has exited, and 0 after any other event. */
static int pump(struct session *session, struct error *err)
{
    struct process *process = &session->process;
    bool sending = is_sending(session);
    bool has_input = session->input_size > 0 || session->input_ended;
    struct pollfd waits[] = {
        {sending ? -1 : process->outputs[0], POLLIN},
        {sending ? -1 : process->outputs[1], POLLIN},
        {process->pidfd, POLLIN},
        {session->channel->fd, (short)(POLLIN | (sending ? POLLOUT : 0))},
        {has_input ? process->input : -1, POLLOUT},
    };

    poll(waits, ARRAY_LEN(waits),
         deadline_to_timeout(MIN(session->deadline, sending ? NEVER : credit_due(session))));
    if (waits[2].revents)
        return 1;
    if (clock_now() >= session->deadline) {
        session->timed_out = true;
        kill_all(session);
        return 1;
    }
    if (waits[3].revents & ~POLLOUT)
        TRY(take_frame(session, err));
    pass_input(session);
    if (!sending)
        queue_next(session, waits);
    return is_sending(session) ? send_some(session, err) : 0;
}

/* Sends the output that remains after the command has exited. */
static int drain_outputs(struct session *session, struct error *err)
{
    TRY(send_rest(session, err));
    for (unsigned stream = 0; stream < 2; stream++) {
        ssize_t left = process_backlog(&session->process, stream);

        for (size_t count; left > 0 && (count = read_output(session, stream));) {
            left -= (ssize_t)count;
            TRY(send_rest(session, err));
        }
    }
    return 0;
}

/* Returns true if a restore broke the connection. When the host closes it, the socket reports end
 * of file. Only a restore causes ENOTCONN. */
static bool was_restored(const struct session *session)
{
    return recv(session->channel->fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) < 0 &&
           errno == ENOTCONN;
}

static void await_detached(struct session *session)
{
    process_detach(&session->process);
    if (io_wait(session->process.pidfd, POLLIN, session->deadline) < 0)
        kill_all(session);
}

static int run_attached(struct session *session, struct error *err)
{
    int64_t started = clock_now();
    int result;

    while ((result = pump(session, err)) == 0)
        continue;
    if (result < 0 && was_restored(session))
        await_detached(session);
    else if (result < 0)
        kill_all(session);

    struct exit exit = process_reap(&session->process);
    exit.timed_out = session->timed_out;
    exit.out_of_memory = oom_explains(exit, session->process.pid, started);
    if (result < 0 || drain_outputs(session, err) < 0)
        return -1;
    return channel_send(session->channel, FRAME_EXIT, &exit, sizeof exit, NULL, 0, err);
}

static int run_detached(struct session *session, const struct command *command, struct error *err)
{
    AUTO_JOB *job = job_add(&session->process, session->group, command, err);
    uint32_t pid = (uint32_t)session->process.pid;

    if (!job) {
        kill_all(session);
        process_reap(&session->process);
        return -1;
    }

    int result = channel_send(session->channel, FRAME_DETACHED, &pid, sizeof pid, NULL, 0, err);
    bool is_followed = result == 0 && command->request.flags & EXEC_FOLLOW;
    if (!is_followed)
        shutdown(session->channel->fd, SHUT_RDWR);
    job_run(job, session->deadline, is_followed ? session->channel : NULL);
    /* No later command may have this group, because the job can still be told to kill it. */
    group_close(session->group);
    return result;
}

/* Reports a failed exec as a shell would, with a line on stderr and the status 126 or 127. */
static int report_not_executed(struct session *session, const char *name, struct error *err)
{
    int reason = session->process.exec_errno;
    struct exit exit = process_reap(&session->process);
    char *line = (char *)session->payload;

    text_format(line, FRAME_MAX, "dayfly: %.256s: %s\n", name,
                reason == ENOENT && !strchr(name, '/') ? "command not found" : strerror(reason));
    TRY(channel_send(session->channel, FRAME_STDERR, line, strlen(line), NULL, 0, err));
    return channel_send(session->channel, FRAME_EXIT, &exit, sizeof exit, NULL, 0, err);
}

static int run(struct session *session, const struct command *command, struct error *err)
{
    const struct exec *request = &command->request;

    TRY(process_start(&session->process, command, session->group, err));
    session->terminal = request->flags & EXEC_TERMINAL;
    session->input_ended = !(request->flags & EXEC_INPUT);
    session->deadline = request->timeout_ms ? deadline_in_ms(request->timeout_ms) : NEVER;
    session->next_heartbeat = deadline_in_ms(HEARTBEAT_MS);

    if (session->process.exec_errno)
        return report_not_executed(session, command->arguments[0], err);
    return request->flags & EXEC_DETACH ? run_detached(session, command, err)
                                        : run_attached(session, err);
}

int session_run(struct channel *channel, struct frame *request, struct group *group,
                struct error *err)
{
    AUTO(command_free) struct command command = {0};
    AUTO_FREE struct session *session = malloc(sizeof *session);

    if (!session)
        return error_errno(err, "the guest cannot run a command");
    TRY(command_parse(&command, request, err));

    /* The payload is not zeroed, because each page that is touched after a restore costs a page
     * fault. */
    memset(session, 0, offsetof(struct session, payload));
    session->channel = channel;
    session->group = group;
    session->process = (struct process)PROCESS_INIT;

    int result = run(session, &command, err);
    process_close(&session->process);
    free(session->input);
    if (group->fd >= 0 && !group_is_empty(group))
        group_close(group);
    return result;
}
