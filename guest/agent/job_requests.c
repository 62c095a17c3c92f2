#include "guest/agent/job_requests.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <termios.h>

#include "base/clock.h"
#include "base/io.h"
#include "guest/agent/heartbeat.h"
#include "guest/agent/jobs.h"

/* This is shorter than the host's timeout, so that the host learns the reason. */
#define STDIN_STALL_SECONDS 20
#define PIECE_MAX (FRAME_MAX - sizeof(struct output))

/* A request, with the job that it names. */
struct visit {
    struct process_request request;
    struct job *job;
    struct job_waiter waiter;
};

static void visit_close(struct visit *visit)
{
    if (visit->waiter.event >= 0) {
        JOBS_LOCKED;

        LIST_REMOVE(&visit->waiter, link);
    }
    fd_close(&visit->waiter.event);
    job_release(&visit->job);
}

#define VISIT(name) AUTO(visit_close) struct visit name = {.waiter.event = -1}

static int visit_open(struct visit *visit, struct frame *frame, struct error *err)
{
    TRY(frame_take(frame, &visit->request, sizeof visit->request, err));
    return (visit->job = job_find(visit->request.pid, err)) ? 0 : -1;
}

/* From now on, each change of the job raises the visit's event. */
static int visit_subscribe(struct visit *visit, struct error *err)
{
    if ((visit->waiter.event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_errno(err, "the guest cannot wait for the process");

    JOBS_LOCKED;
    LIST_INSERT_HEAD(&visit->job->waiters, &visit->waiter, link);
    return 0;
}

static bool is_running(const struct job *job)
{
    JOBS_LOCKED;

    return job->process != NULL;
}

static int send_record(struct channel *channel, const struct job *job, struct process_record record,
                       struct error *err)
{
    return channel_send(channel, FRAME_PROCESS, &record, sizeof record, job->command,
                        job->command_size, err);
}

int job_requests_list(struct channel *channel, struct frame *request, struct error *err)
{
    AUTO_FREE uint32_t *pids = jobs_list();

    (void)request;
    if (!pids)
        return error_errno(err, "the guest cannot list its processes");
    for (const uint32_t *pid = pids; *pid; pid++) {
        AUTO_JOB *job = job_find(*pid, err);

        TRY(job ? send_record(channel, job, job_describe(job), err) : 0);
    }
    return 0;
}

int job_requests_wait(struct channel *channel, struct frame *request, struct error *err)
{
    struct heartbeat heartbeat = heartbeat_start(channel);
    VISIT(visit);

    TRY(visit_open(&visit, request, err));
    TRY(visit_subscribe(&visit, err));
    for (int64_t deadline = deadline_in_ms(visit.request.timeout_ms);
         is_running(visit.job) && clock_now() < deadline; event_clear(visit.waiter.event))
        TRY(heartbeat_await(&heartbeat, visit.waiter.event, deadline, err));
    return send_record(channel, visit.job, job_describe(visit.job), err);
}

struct piece {
    struct output head;
    size_t size;
    bool is_last; /* no output follows it, because the job has ended */
    uint8_t data[PIECE_MAX];
};

/* Takes what is kept from `offset` on. If that has been dropped, the piece starts later. */
static void take_piece(struct piece *piece, const struct job *job, uint64_t offset)
{
    JOBS_LOCKED;
    bool is_stderr = false;

    offset = MAX(offset, job->output.start);
    piece->size = output_log_read(&job->output, offset, &is_stderr, piece->data, PIECE_MAX);
    piece->head = (struct output){offset, is_stderr};
    piece->is_last = !job->process && offset + piece->size == job->output.end;
}

/* Sends the output from the request's offset on, until `end` or the job's end. The lock is not held
 * while a piece is sent, so a slow reader delays nobody. */
static int send_output(struct channel *channel, struct visit *visit, uint64_t end,
                       struct error *err)
{
    struct heartbeat heartbeat = heartbeat_start(channel);
    AUTO_FREE struct piece *piece = malloc(sizeof *piece);
    uint64_t offset = visit->request.offset;

    if (!piece)
        return error_errno(err, "the guest cannot read the output");
    do {
        take_piece(piece, visit->job, offset);
        if (piece->size > 0 || piece->head.offset > offset) {
            TRY(channel_send(channel, FRAME_OUTPUT, &piece->head, sizeof piece->head, piece->data,
                             piece->size, err));
        } else if (!piece->is_last && offset < end) {
            TRY(heartbeat_await(&heartbeat, visit->waiter.event, NEVER, err));
            event_clear(visit->waiter.event);
        }
        offset = piece->head.offset + piece->size;
    } while (!piece->is_last && offset < end);
    return 0;
}

/* The answer's record is taken before the output unless the reader follows. So a reader that is
 * told of the job's end has had all its output. */
int job_requests_read(struct channel *channel, struct frame *request, struct error *err)
{
    VISIT(visit);

    TRY(visit_open(&visit, request, err));
    TRY(visit_subscribe(&visit, err));

    bool follows = visit.request.flags & PROCESS_FOLLOW;
    struct process_record record = job_describe(visit.job);
    if (visit.request.offset > record.output_end)
        return error_set(err, EINVAL,
                         "the offset %" PRIu64 " is past the end of the output, at %" PRIu64,
                         visit.request.offset, record.output_end);
    TRY(send_output(channel, &visit, follows ? UINT64_MAX : record.output_end, err));
    return send_record(channel, visit.job, follows ? job_describe(visit.job) : record, err);
}

/* Returns a copy of the descriptor, so that the caller can wait for it without the lock. */
static int copy_stdin(const struct job *job, struct error *err)
{
    JOBS_LOCKED;

    if (!job->process)
        return error_set(err, EPIPE, "process %u has ended", job->record.pid);
    if (job->process->input < 0)
        return error_set(err, EPIPE, "the stdin of process %u is closed", job->record.pid);

    int fd = fcntl(job->process->input, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? error_errno(err, "the guest cannot reach the process's stdin") : fd;
}

static int write_stdin(const struct job *job, const uint8_t *data, size_t size, uint64_t *total,
                       struct error *err)
{
    AUTO_CLOSE int fd = copy_stdin(job, err);

    TRY(fd);
    for (ssize_t count; size > 0; data += count, size -= (size_t)count) {
        if ((count = write(fd, data, size)) < 0 && errno != EAGAIN)
            return error_set(err, EPIPE, "process %u has closed its stdin, after %" PRIu64 " bytes",
                             job->record.pid, *total);
        if (count < 0 && io_wait(fd, POLLOUT, deadline_in_ms(STDIN_STALL_SECONDS * 1000UL)) < 0)
            return error_set(err, EAGAIN,
                             "process %u has not read its stdin for %d s; it was given only the "
                             "first %" PRIu64 " bytes",
                             job->record.pid, STDIN_STALL_SECONDS, *total);
        count = MAX(count, 0);
        *total += (uint64_t)count;
    }
    return 0;
}

/* A terminal cannot be half-closed, so it gets Ctrl-D twice: once to flush a partial line, and once
 * to signal the end of input. It is no error if stdin is closed already. */
static int close_stdin(struct job *job, uint64_t *total, struct error *err)
{
    if (job_describe(job).flags & PROCESS_TERMINAL) {
        int result = write_stdin(job, (const uint8_t[]){CEOF, CEOF}, 2, total, err);

        return result < 0 && err->code != EPIPE ? -1 : 0;
    }

    JOBS_LOCKED;
    if (job->process)
        fd_close(&job->process->input);
    return 0;
}

int job_requests_write(struct channel *channel, struct frame *request, struct error *err)
{
    uint64_t total = 0;
    struct frame frame;
    VISIT(visit);

    TRY(visit_open(&visit, request, err));
    TRY(channel_send_empty(channel, FRAME_DONE, err));
    for (;;) {
        TRY(channel_receive(channel, &frame, err));
        if (frame.type == FRAME_INPUT_END)
            return close_stdin(visit.job, &total, err);
        if (frame.type != FRAME_INPUT)
            return frame.type == FRAME_END ? 0 : frame_refuse(&frame, err);
        TRY(write_stdin(visit.job, frame.data, frame.size, &total, err));
    }
}

int job_requests_signal(struct channel *channel, struct frame *request, struct error *err)
{
    VISIT(visit);

    (void)channel;
    TRY(visit_open(&visit, request, err));

    JOBS_LOCKED;
    if (visit.job->process)
        kill(-visit.job->process->pid, (int)visit.request.signal);
    if (visit.request.signal == SIGKILL)
        group_kill_members(visit.job->group_number);
    return 0;
}

int job_requests_resize(struct channel *channel, struct frame *request, struct error *err)
{
    VISIT(visit);

    (void)channel;
    TRY(visit_open(&visit, request, err));

    JOBS_LOCKED;
    if (!(visit.job->record.flags & PROCESS_TERMINAL))
        return error_set(err, ENOTTY, "process %u has no terminal", visit.request.pid);
    if (visit.job->process)
        process_resize(visit.job->process, visit.request.window);
    return 0;
}
