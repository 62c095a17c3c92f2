/* Fuzzes the agent with everything that the host sends on one connection. The linker replaces its
 * file, socket and process calls. A wake stops at the reseed, since no device is open. */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "guest/agent/files.h"
#include "guest/agent/jobs.h"
#include "guest/agent/requests.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fakes/frames.h"

#define NO_PROCESS INT_MAX

int fake_file_request(struct channel *channel, const char *path, struct error *err);
int fake_write(struct channel *channel, const struct write_request *write,
               struct error *err) __asm__("__wrap_files_write");
struct job *fake_job_add(struct process *process, const struct group *group,
                         const struct command *command,
                         struct error *err) __asm__("__wrap_job_add");
int fake_socket(void);
int fake_success(void);
void fake_nothing(void);
int fake_start(struct process *process) __asm__("__wrap_process_start");
void fake_detach(struct process *process) __asm__("__wrap_process_detach");
struct exit fake_reap(void) __asm__("__wrap_process_reap");

int fake_file_request(struct channel *channel, const char *path, struct error *err)
{
    (void)channel;
    (void)err;
    MUST(path[0] == '/' && strlen(path) < PATH_MAX);
    return 0;
}

int fake_write(struct channel *channel, const struct write_request *write, struct error *err)
{
    MUST(strlen(write->user) + strlen(write->name) < FRAME_EXEC_MAX);
    for (const char *const *one = write->attributes; *one; one++)
        MUST(strlen(*one) < FRAME_EXEC_MAX);
    return fake_file_request(channel, write->path, err);
}

int fake_socket(void)
{
    errno = EAFNOSUPPORT;
    return -1;
}

/* A job would outlast its input. */
struct job *fake_job_add(struct process *process, const struct group *group,
                         const struct command *command, struct error *err)
{
    (void)process, (void)group, (void)command;
    error_record(err, ENOMEM, "there is no room for a job");
    return NULL;
}

int fake_success(void)
{
    return 0;
}

void fake_nothing(void)
{
}

/* It reads all its input, writes nothing, and ends only once it is detached. */
int fake_start(struct process *process)
{
    process->pid = NO_PROCESS;
    MUST((process->input = open("/dev/null", O_WRONLY)) >= 0);
    return 0;
}

void fake_detach(struct process *process)
{
    process->pidfd = fd_take(&process->input);
}

struct exit fake_reap(void)
{
    return (struct exit){0};
}

void fuzz_start(void)
{
    static const char text[sizeof(struct wake) + 1] = "A=b";
    struct {
        struct exec request;
        char strings[8];
    } exec = {{0, EXEC_INPUT, 1}, "\0\0shell"};
    static struct frames frames;

    for (unsigned type = FRAME_WAKE; type <= FRAME_SEAL; type++) {
        frames_add_text(&frames, type, text);
        fuzz_seed(frames.data, frames.size);
        frames.size = 0;
        frames_add(&frames, type, text, sizeof text, NULL, 0);
        fuzz_seed(frames.data, frames.size);
        frames.size = 0;
    }

    frames_add(&frames, FRAME_WRITE, &(struct write){WRITE_KEEP_MODE}, sizeof(struct write),
               "user\0path", sizeof "user\0path");
    fuzz_seed(frames.data, frames.size);
    frames.size = 0;

    for (unsigned type = FRAME_PROCESS_LIST; type <= FRAME_CELL; type++) {
        frames_add(&frames, type, "old\0new", sizeof "old\0new", text, sizeof text);
        fuzz_seed(frames.data, frames.size);
        frames.size = 0;
    }

    frames_add(&frames, FRAME_EXEC, &exec, sizeof exec, NULL, 0);
    for (unsigned type = FRAME_INPUT; type <= FRAME_RESIZE; type++)
        frames_add(&frames, type, text, sizeof(uint32_t), NULL, 0);
    fuzz_seed(frames.data, frames.size);
}

void fuzz_one(struct input input)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    struct frame_header header;
    struct error err;
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    MUST(channel_open(&channel, ends[0], FRAME_EXEC_MAX, &err) == 0);
    channel.timeout_ms = 1;

    AUTO_CLOSE int host = ends[1];
    MUST(send(host, input.data, MIN(input.size, FRAME_MAX), 0) >= 0);
    MUST(shutdown(host, SHUT_WR) == 0);
    if (requests_serve(&channel, &(struct group){.fd = -1}, &err) < 0)
        MUST(err.code != 0 && err.message[0]);
    if (recv(host, &header, sizeof header, 0) == sizeof header)
        MUST(header.version == PROTOCOL_VERSION && header.size <= FRAME_MAX);
}
