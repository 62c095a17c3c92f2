/* A command's input, as the agent takes it. The linker puts in a process that never reads. */
#include "guest/agent/session.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "guest/agent/process.h"
#include "tests/unit/test.h"

static const uint8_t zeros[FRAME_MAX];
static struct channel agent, host;
static size_t input_size;

int fake_start(struct process *process, const struct command *command, struct group *group,
               struct error *error) __asm__("__wrap_process_start");

/* Ends with a frame that is refused for another reason than its size. */
static _Noreturn void play_host(void)
{
    close(agent.fd);
    for (size_t sent = 0; sent < input_size; sent += FRAME_MAX)
        channel_send(&host, FRAME_INPUT, zeros, MIN(FRAME_MAX, input_size - sent), NULL, 0, &err);
    channel_send_empty(&host, FRAME_DONE, &err);
    for (struct frame frame; channel_receive(&host, &frame, &err) == 0;)
        continue;
    _exit(EXIT_SUCCESS);
}

int fake_start(struct process *process, const struct command *command, struct group *group,
               struct error *error)
{
    int ends[2];

    (void)command;
    (void)group;
    (void)error;
    MUST(pipe2(ends, O_NONBLOCK) == 0);
    while (write(ends[1], zeros, sizeof zeros) > 0)
        continue;
    process->input = ends[1];
    MUST((process->pid = fork()) >= 0);
    if (process->pid == 0)
        play_host();
    MUST((process->pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0)) >= 0);
    return 0;
}

static const struct {
    size_t size;
    const char *words;
} inputs[] = {
    {INPUT_WINDOW, "out of turn"},
    {INPUT_WINDOW + 1, "more input than it may"},
    {GIB, "more input than it may"},
};

TEST_EACH(input_that_was_not_credited_is_bounded, inputs)
{
    struct exec request = {.flags = EXEC_INPUT, .argument_count = 1};
    struct frame frame;
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    assert_ok(channel_open(&agent, ends[0], FRAME_EXEC_MAX, &err));
    assert_ok(channel_open(&host, ends[1], FRAME_MAX, &err));
    assert_ok(channel_send(&host, FRAME_EXEC, &request, sizeof request, "\0\0true", 7, &err));
    assert_ok(channel_receive(&agent, &frame, &err));
    input_size = inputs[row].size;
    assert_fails(session_run(&agent, &frame, &(struct group){-1}, &err), EPROTO, inputs[row].words);
}
