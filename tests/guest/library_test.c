/* usage: library_test SCENARIO
 * Uses libdayfly as a program outside this tree would. It is silent unless a check fails. */
#include <dayfly.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 6
/* Longer than a time-out of 3 seconds and the grace that follows it. */
#define LATE_SECONDS 9

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define CHECK_FAILS(call, code) CHECK((call) == -1 && dayfly_error_code() == (code))

static _Noreturn void fail(const char *condition, int line)
{
    fprintf(stderr, "line %d: expected %s (last error: %s)\n", line, condition,
            dayfly_error_message());
    _exit(EXIT_FAILURE);
}

struct bytes {
    size_t size;
    char data[400000];
};

static int gather(void *context, const void *data, size_t size)
{
    struct bytes *bytes = context;

    CHECK(size < sizeof bytes->data - bytes->size);
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    bytes->data[bytes->size] = '\0';
    return 0;
}

/* A line for each entry: its name, its mode and, of a file, its size. */
static int describe(void *context, const struct dayfly_entry *entry)
{
    char line[300];
    int length = snprintf(line, sizeof line, "%s %o %d\n", entry->name, entry->mode,
                          S_ISREG(entry->mode) ? (int)entry->size : 0);

    return gather(context, line, (size_t)length);
}

static int refuse(void *context, const void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 1;
}

static dayfly_sandbox *create(void)
{
    struct dayfly_create_options options = {sizeof options, DAYFLY_CREATE_ATTACHED};
    dayfly_sandbox *sandbox = dayfly_create(&options);

    CHECK(sandbox);
    return sandbox;
}

static struct dayfly_exec_options shell(const char *argv[4], const char *script,
                                        struct bytes *output)
{
    memcpy(argv, (const char *[]){"sh", "-c", script, NULL}, 4 * sizeof *argv);
    output->size = 0;
    output->data[0] = '\0';
    return (struct dayfly_exec_options){sizeof(struct dayfly_exec_options), .argv = argv,
                                        .on_stdout = gather, .context = output};
}

/* Passes bytes that depend on `seed` through a file and through a command. */
static void round_trip(dayfly_sandbox *sandbox, unsigned long seed)
{
    struct bytes sent = {300000}, back;
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    char path[32], script[64];
    const char *argv[4];

    for (size_t i = 0; i < sent.size; i++)
        sent.data[i] = (char)((seed + i) % 251);
    snprintf(path, sizeof path, "%lu", seed);
    snprintf(script, sizeof script, "tee %s", path);

    struct dayfly_exec_options options = shell(argv, script, &back);
    options.input = sent.data;
    options.input_size = sent.size;
    CHECK(dayfly_exec(sandbox, &options, &result) == 0 && result.status == 0);
    CHECK(back.size == sent.size && memcmp(back.data, sent.data, sent.size) == 0);
    back.size = 0;
    CHECK(dayfly_read_file(sandbox, path, gather, &back) == 0);
    CHECK(back.size == sent.size && memcmp(back.data, sent.data, sent.size) == 0);
}

static int name_snapshot(void *context, const struct dayfly_snapshot_info *info)
{
    return gather(context, info->name, strlen(info->name));
}

static int name_state(void *context, const struct dayfly_info *info)
{
    return gather(context, info->state, strlen(info->state));
}

static void use_copies(dayfly_sandbox *sandbox)
{
    static struct bytes seen;
    struct dayfly_create_options from = {sizeof from, DAYFLY_CREATE_ATTACHED, .snapshot = "copy"};
    dayfly_sandbox *children[2];

    CHECK(dayfly_write_file(sandbox, "mark", "x", 1, 0600) == 0);
    CHECK_FAILS(dayfly_fork(sandbox, NULL, children, 0), EINVAL);
    CHECK(dayfly_fork(sandbox, NULL, children, 2) == 0);
    CHECK(dayfly_snapshot_create(children[0], "copy") == 0);
    CHECK_FAILS(dayfly_snapshot_create(children[1], "copy"), EEXIST);
    CHECK(dayfly_snapshot_list(name_snapshot, &seen) == 0);

    dayfly_sandbox *restored = dayfly_create(&from);
    CHECK(restored && dayfly_read_file(restored, "mark", gather, &seen) == 0);
    CHECK(dayfly_snapshot_remove("copy") == 0);
    CHECK_FAILS(dayfly_snapshot_remove("copy"), ENOENT);

    CHECK(dayfly_hibernate(children[0]) == 0 && dayfly_hibernate(children[1]) == 0);
    CHECK_FAILS(dayfly_pause(children[0]), ESRCH);

    dayfly_sandbox *asleep = dayfly_open(dayfly_id(children[0]));
    CHECK(asleep && dayfly_inspect(asleep, name_state, &seen) == 0);
    CHECK_FAILS(dayfly_pause(asleep), EBUSY);

    dayfly_sandbox *woken = dayfly_wake(dayfly_id(asleep));
    CHECK(woken && dayfly_read_file(woken, "mark", gather, &seen) == 0);
    CHECK(strcmp(seen.data, "copyxhibernatedx") == 0);

    /* A handle from before the hibernation still kills, whether or not it has been woken. */
    for (size_t i = 0; i < 2; i++) {
        CHECK(dayfly_kill(children[i]) == 0 && !dayfly_wake(dayfly_id(children[i])));
        dayfly_close(children[i]);
    }
    CHECK(dayfly_kill(restored) == 0);
    dayfly_close(restored);
    dayfly_close(asleep);
    dayfly_close(woken);
}

static void use_files(dayfly_sandbox *sandbox)
{
    static struct bytes large = {65537}, seen;

    CHECK(dayfly_write_file(sandbox, "a/b/text", "x\0y", 3, 04640) == 0);
    CHECK(dayfly_write_file(sandbox, "a/large", large.data, large.size, 0600) == 0);
    CHECK(dayfly_write_file(sandbox, "a/empty", NULL, 0, 0755) == 0);
    CHECK(dayfly_read_file(sandbox, "/workspace/a/b/text", gather, &seen) == 0);
    CHECK(dayfly_read_file(sandbox, "a/empty", gather, &seen) == 0);
    CHECK(seen.size == 3 && memcmp(seen.data, "x\0y", 3) == 0);

    seen.size = 0;
    CHECK(dayfly_stat(sandbox, "a/large", describe, &seen) == 0);
    CHECK(dayfly_stat(sandbox, "/dev/stdin", describe, &seen) == 0);
    CHECK(dayfly_list_directory(sandbox, "a/b", describe, &seen) == 0);
    CHECK(strcmp(seen.data, "large 100600 65537\nstdin 120777 0\ntext 100640 3\n") == 0);

    CHECK_FAILS(dayfly_write_file(sandbox, "a", "", 0, 0644), EEXIST);
    CHECK_FAILS(dayfly_read_file(sandbox, "a", gather, &seen), EISDIR);
    CHECK_FAILS(dayfly_read_file(sandbox, "a/large", refuse, NULL), ECANCELED);
    CHECK_FAILS(dayfly_list_directory(sandbox, "a/large", describe, &seen), ENOTDIR);
    CHECK_FAILS(dayfly_stat(sandbox, "", describe, &seen), EINVAL);
    CHECK_FAILS(dayfly_remove(sandbox, "a", 0), ENOTEMPTY);
    CHECK_FAILS(dayfly_remove(sandbox, "/proc", 0), EIO); /* EBUSY would mean a pause */

    CHECK(dayfly_remove(sandbox, "a/empty", 0) == 0);
    CHECK_FAILS(dayfly_stat(sandbox, "a/empty", describe, &seen), ENOENT);
    CHECK(dayfly_remove(sandbox, "a", DAYFLY_REMOVE_RECURSIVE) == 0);
    CHECK_FAILS(dayfly_remove(sandbox, "a", DAYFLY_REMOVE_RECURSIVE), ENOENT);
    seen.size = 0;
    CHECK(dayfly_list_directory(sandbox, ".", describe, &seen) == 0 && seen.size == 0);
}

static void use_write_options(dayfly_sandbox *sandbox)
{
    struct dayfly_write_options options = {sizeof options, .data = "xy", .data_size = 2};
    static struct bytes seen;

    CHECK(dayfly_write_file(sandbox, "kept", "x", 1, 0750) == 0);
    CHECK(dayfly_write(sandbox, "kept", &options) == 0);
    CHECK(dayfly_stat(sandbox, "kept", describe, &seen) == 0);
    CHECK(dayfly_write_file(sandbox, "kept", "x", 1, 0) == 0);
    CHECK(dayfly_stat(sandbox, "kept", describe, &seen) == 0);
    CHECK(dayfly_write(sandbox, "new", NULL) == 0);
    CHECK(dayfly_stat(sandbox, "new", describe, &seen) == 0);
    CHECK(strcmp(seen.data, "kept 100750 2\nkept 100000 1\nnew 100644 0\n") == 0);

    options.user = "absent";
    CHECK_FAILS(dayfly_write(sandbox, "new", &options), ENOENT);
    options.user = "nobody";
    CHECK(dayfly_write(sandbox, "new", &options) == 0);
    options.mode = 0600;
    CHECK_FAILS(dayfly_write(sandbox, "new", &options), EINVAL);
}

/* Gives one word at a time, and stops the work at a "!". */
static int64_t next_word(void *context, const void **data)
{
    const char *const **words = context;
    const char *word = **words ? *(*words)++ : "";

    *data = word;
    return word[0] == '!' ? -1 : (int64_t)strlen(word);
}

static void use_streams(dayfly_sandbox *sandbox)
{
    static struct bytes seen;
    const char *const *words = (const char *const[]){"one ", "two", NULL};
    const char *argv[4];
    struct dayfly_exec_options server =
        shell(argv,
              "python3 -c \"import os, socket; s = socket.create_server(('', 7000)); "
              "os.fork() or s.accept()[0].send(b'hi')\"",
              &seen);
    char greeting[3] = "";

    CHECK(dayfly_write_stream(sandbox, "streamed", next_word, &words, 0644) == 0);
    words = (const char *const[]){"half", "!", NULL};
    CHECK_FAILS(dayfly_write_stream(sandbox, "streamed", next_word, &words, 0644), ECANCELED);
    CHECK(dayfly_read_file(sandbox, "streamed", gather, &seen) == 0);
    CHECK(strcmp(seen.data, "one two") == 0);

    CHECK(dayfly_connect(sandbox, 7000) == -1);
    CHECK(dayfly_exec(sandbox, &server, NULL) == 0);

    struct pollfd wait = {dayfly_connect(sandbox, 7000), POLLIN};
    CHECK(wait.fd >= 0 && poll(&wait, 1, -1) == 1);
    CHECK(read(wait.fd, greeting, 2) == 2 && strcmp(greeting, "hi") == 0);
    close(wait.fd);
}

static void use_other_sizes(dayfly_sandbox *sandbox)
{
    struct bytes output;
    const char *argv[4];
    struct {
        struct dayfly_exec_options options;
        uint64_t later;
    } newer = {shell(argv, "pwd; exit 3", &output)};
    struct dayfly_exec_result result = {offsetof(struct dayfly_exec_result, signal), .signal = 77};

    newer.options.size = sizeof newer;
    CHECK(dayfly_exec(sandbox, &newer.options, &result) == 0);
    CHECK(strcmp(output.data, "/workspace\n") == 0);
    CHECK(result.status == 3 && result.signal == 77 && result.duration_us == 0);
    newer.later = 1;
    CHECK_FAILS(dayfly_exec(sandbox, &newer.options, NULL), EINVAL);

    struct dayfly_exec_options older = shell(argv, "true", &output);
    older.cwd = "/absent";
    CHECK_FAILS(dayfly_exec(sandbox, &older, NULL), ENOENT);
    older.size = offsetof(struct dayfly_exec_options, cwd);
    CHECK(dayfly_exec(sandbox, &older, &result) == 0 && result.status == 0);
    older.flags = UINT64_C(1) << 63;
    CHECK_FAILS(dayfly_exec(sandbox, &older, NULL), EINVAL);
    older.flags = older.size = 0;
    CHECK_FAILS(dayfly_exec(sandbox, &older, NULL), EINVAL);
    CHECK_FAILS(dayfly_exec(sandbox, NULL, NULL), EINVAL);
}

static void use_steps(dayfly_sandbox *sandbox)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    struct bytes output;
    const char *argv[4];
    struct dayfly_exec_options options = shell(argv, "exec sleep 1000", &output);
    dayfly_command *command = dayfly_command_start(sandbox, &options);

    CHECK(command);
    dayfly_command_signal(command, SIGUSR2);
    CHECK(dayfly_command_wait(command, &result) == 0 && result.signal == SIGUSR2);
    CHECK_FAILS(dayfly_command_wait(command, &result), EINVAL);
    dayfly_command_close(command);

    options = shell(argv, "yes", &output);
    options.on_stdout = refuse;
    CHECK_FAILS(dayfly_exec(sandbox, &options, &result), ECANCELED);

    options = shell(argv, "echo early", &output);
    options.timeout_ms = 3000;
    CHECK(command = dayfly_command_start(sandbox, &options));
    sleep(LATE_SECONDS);
    CHECK(dayfly_command_wait(command, &result) == 0 && strcmp(output.data, "early\n") == 0);
    dayfly_command_close(command);
}

/* Without a sandbox it makes its own. Its error must survive the other threads' errors. */
static void *work(void *shared)
{
    dayfly_sandbox *sandbox = shared ? shared : create();
    unsigned long seed = (unsigned long)gettid();
    char path[32];

    round_trip(sandbox, seed);
    snprintf(path, sizeof path, "absent-%lu", seed);
    CHECK_FAILS(dayfly_remove(sandbox, path, 0), ENOENT);
    usleep(200000);
    CHECK(strstr(dayfly_error_message(), path));
    if (!shared) {
        CHECK(dayfly_kill(sandbox) == 0);
        dayfly_close(sandbox);
    }
    return NULL;
}

static void use_threads(dayfly_sandbox *sandbox)
{
    pthread_t threads[2 * THREADS];

    for (int i = 0; i < 2 * THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, i < THREADS ? sandbox : NULL) == 0);
    for (int i = 0; i < 2 * THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

static void use_an_ended_one(dayfly_sandbox *sandbox)
{
    dayfly_sandbox *other = create();
    dayfly_sandbox *opened = dayfly_open(dayfly_id(other));

    CHECK(opened && dayfly_pause(opened) == 0);
    CHECK_FAILS(dayfly_write_file(other, "file", "", 0, 0644), EBUSY);
    CHECK(dayfly_resume(opened) == 0);
    dayfly_close(other);
    CHECK(dayfly_wait(opened) == 0);
    CHECK_FAILS(dayfly_write_file(opened, "file", "", 0, 0644), ESRCH);
    CHECK_FAILS(dayfly_pause(opened), ESRCH);
    CHECK(strstr(dayfly_error_message(), "its creator has gone"));
    CHECK(dayfly_kill(opened) == 0);
    CHECK(!dayfly_open(dayfly_id(opened)) && dayfly_error_code() == ENOENT);
    dayfly_close(opened);
    round_trip(sandbox, 1);
}

static void use_once(dayfly_sandbox *sandbox)
{
    round_trip(sandbox, 1);
}

static volatile sig_atomic_t ticks;

static void on_tick(int number)
{
    (void)number;
    ticks = 1;
}

static void use_interrupted(dayfly_sandbox *sandbox)
{
    round_trip(sandbox, 1);
    CHECK(ticks);
}

/* Raises SIGALRM every 2 ms without SA_RESTART, so that system calls fail with EINTR. */
static void start_ticking(void)
{
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL) == 0);
}

static void ignore_children(void)
{
    sigset_t all;

    sigfillset(&all);
    CHECK(signal(SIGCHLD, SIG_IGN) != SIG_ERR && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
}

/* What the library must leave as it found it. */
struct footprint {
    void (*handlers[NSIG])(int);
    bool blocked[NSIG];
    int descriptors, inheritable;
};

static void measure(struct footprint *footprint)
{
    DIR *listing = opendir("/proc/self/fd");
    sigset_t mask;

    CHECK(listing && sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
    *footprint = (struct footprint){0};
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action;

        CHECK(sigaction(number, NULL, &action) == 0);
        footprint->handlers[number] = action.sa_handler;
        footprint->blocked[number] = sigismember(&mask, number);
    }
    for (const struct dirent *entry; (entry = readdir(listing)); footprint->descriptors++)
        footprint->inheritable += fcntl((int)strtol(entry->d_name, NULL, 10), F_GETFD) == 0;
    closedir(listing);
}

static int check_around(void (*use)(dayfly_sandbox *sandbox))
{
    struct footprint before, during, after;

    measure(&before);

    dayfly_sandbox *sandbox = create();
    measure(&during);
    use(sandbox);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
    CHECK(dayfly_kill(sandbox) == 0);
    dayfly_close(sandbox);

    measure(&after);
    CHECK(memcmp(before.handlers, after.handlers, sizeof after.handlers) == 0);
    CHECK(memcmp(before.blocked, after.blocked, sizeof after.blocked) == 0);
    CHECK(during.descriptors > before.descriptors && after.descriptors == before.descriptors);
    CHECK(during.inheritable == before.inheritable);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*use)(dayfly_sandbox *sandbox);
        void (*prepare)(void);
    } scenarios[] = {
        {"files", use_files},
        {"write-options", use_write_options},
        {"streams", use_streams},
        {"struct-sizes", use_other_sizes},
        {"steps", use_steps},
        {"threads", use_threads},
        {"ended", use_an_ended_one},
        {"copies", use_copies},
        {"sigchld-ignored", use_once, ignore_children},
        {"interrupted", use_interrupted, start_ticking},
    };

    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0)
            continue;
        if (scenarios[i].prepare)
            scenarios[i].prepare();
        return check_around(scenarios[i].use);
    }
    fail("the name of a scenario", __LINE__);
}
