/* Fuzzes the library with an agent's replies. The first byte of an input picks the library call,
 * and the rest is the frames that the agent sends. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sandbox/bulk.h"
#include "sandbox/changes/survey.h"
#include "sandbox/sandbox.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fakes/frames.h"

enum call {
    EXEC,
    DETACH,
    STAT,
    LIST,
    WRITE,
    SPARSE,
    LIST_TREE,
    WATCH,
    PORTS,
    PROCESSES,
    OUTPUT,
    CELL,
    CONTEXTS,
    SURVEY,
    RESOLVE,
    CALL_COUNT
};

static int ended_keeper;

/* Adds the frames that are particular to the calls about processes, cells, changes and ports. */
static void add_answer(struct frames *frames, enum call call)
{
    if (call == LIST_TREE) {
        frames_add_entry(frames, S_IFDIR, "folder");
        frames_add_text(frames, FRAME_END, "");
    }
    if (call == WATCH)
        frames_add(frames, FRAME_CHANGE, &(struct change){CHANGE_CREATED}, sizeof(struct change),
                   "a", 1);
    if (call == PORTS)
        frames_add(frames, FRAME_LISTENER, &(struct listener){AF_INET, 80}, sizeof(struct listener),
                   NULL, 0);
    if (call == OUTPUT)
        frames_add(frames, FRAME_OUTPUT, &(struct output){9}, sizeof(struct output), "out", 3);
    if (call == OUTPUT || call == PROCESSES)
        frames_add(frames, FRAME_PROCESS, &(struct process_record){1},
                   sizeof(struct process_record), "a\0b", 4);
    if (call == CONTEXTS)
        frames_add_text(frames, FRAME_CONTEXT, "default");
    if (call == SURVEY)
        frames_add(frames, FRAME_FILES, &(struct file_facts){.mode = S_IFLNK},
                   sizeof(struct file_facts), "/top/a\0b", 9);
    if (call == RESOLVE)
        frames_add_text(frames, FRAME_DATA, "/top/a");
    if (call == CELL) {
        frames_add(frames, FRAME_CELL_RESULT, "\1\0\0\0type\0data", 14, NULL, 0);
        frames_add(frames, FRAME_CELL_END, &(struct cell_end){1}, sizeof(struct cell_end),
                   "a\0b\0c", 6);
    }
}

void fuzz_start(void)
{
    static struct frames frames;

    ended_keeper = socket_holding(SOCK_STREAM, "", 0);
    for (enum call call = EXEC; call < CALL_COUNT; call++) {
        frames.data[0] = call;
        frames.size = 1;
        if (call == EXEC) {
            frames_add_text(&frames, FRAME_STDOUT, "out");
            frames_add_text(&frames, FRAME_CREDIT, "\1\1\1\1");
            frames_add_text(&frames, FRAME_STDERR, "err");
            frames_add_text(&frames, FRAME_EXIT, "\1\1\1\1");
        }
        if (call == DETACH)
            frames_add_text(&frames, FRAME_DETACHED, "\1\1\1\1");
        if (call == LIST)
            frames_add(&frames, FRAME_DETAILS, "\1\0\0\0\2\0\0\0owner\0target", 21, NULL, 0);
        if (call == SPARSE)
            frames_add(&frames, FRAME_EXTENT, "\0\x10\0\0\0\0\0\0data", 12, NULL, 0);
        if (call == STAT || call == LIST)
            frames_add_entry(&frames, S_IFREG, "name");
        if (call == WRITE)
            frames_add_text(&frames, FRAME_DONE, "");
        add_answer(&frames, call);
        frames_add_text(&frames, call == WRITE ? FRAME_FAILED : FRAME_DONE, "\1\1\1\1why");
        fuzz_seed(frames.data, frames.size);
    }
}

/* The caller is never given more than the agent sent. */
static int take_output(void *left, const void *data, size_t size)
{
    static uint8_t copy[FRAME_MAX];

    MUST(size > 0 && size <= *(size_t *)left && size <= sizeof copy);
    memcpy(copy, data, size);
    *(size_t *)left -= size;
    return 0;
}

static int take_entry(void *left, const struct dayfly_entry *entry)
{
    MUST(!strchr(entry->name, '/') && strcmp(entry->name, "..") != 0);
    return take_output(left, entry->name, strlen(entry->name));
}

static int take_text(void *context, const char *text)
{
    (void)context;
    MUST(strlen(text) <= FRAME_MAX);
    return 0;
}

static int take_path(void *context, const struct dayfly_entry *entry)
{
    MUST(entry->name[0] != '/' && !strstr(entry->name, "/../") && !text_after(entry->name, "../"));
    return take_text(context, entry->name);
}

static int take_change(void *context, const struct dayfly_change *change)
{
    return take_text(context, change->kind) ?: take_text(context, change->path);
}

static int take_listener(void *context, const struct dayfly_listener *listener)
{
    return take_text(context, listener->address);
}

static int take_process(void *context, const struct dayfly_process *process)
{
    MUST(process->pid >= 0 && process->status <= UINT8_MAX);
    return take_text(context, process->command);
}

/* Offsets account for every byte, so a reader has no gap that it is not told of, and no repeat. */
static int take_piece(void *offset, const struct dayfly_output *output)
{
    MUST(output->offset == *(uint64_t *)offset + output->dropped + output->size);
    MUST(output->offset > *(uint64_t *)offset && output->offset <= INT64_MAX);
    *(uint64_t *)offset = output->offset;
    return 0;
}

static int take_result(void *context, const struct dayfly_cell_result *result)
{
    for (const char *const *format = result->formats; *format; format += 2)
        take_text(context, format[1]);
    return 0;
}

static int take_end(void *context, const struct dayfly_cell_end *end)
{
    return end->error_name ? take_text(context, end->traceback) : 0;
}

static int take_context(void *context, const char *name, const char *cwd)
{
    return take_text(context, name) || take_text(context, cwd);
}

static void check_plain(const char *path)
{
    MUST(path[0] == '/' && !strstr(path, "/../") && !strstr(path, "//"));
}

static int take_survey(dayfly_sandbox *sandbox)
{
    AUTO(survey_close) struct survey survey = {0};

    TRY(survey_open(&survey, sandbox, "/top"));
    for (;;) {
        TRY(survey_next(&survey));
        if (!survey.path[0])
            return 0;
        check_plain(survey.path);
        MUST(strcmp(survey.path, "/top") == 0 || text_after(survey.path, "/top/"));
        MUST(strlen(survey.target) < PATH_MAX);
    }
}

static int take_resolved(dayfly_sandbox *sandbox)
{
    char path[PATH_MAX];

    TRY(survey_resolve(sandbox, "path", path));
    check_plain(path);
    return 0;
}

static int make_later_call(dayfly_sandbox *sandbox, enum call call, size_t left)
{
    struct dayfly_read_options read = {sizeof read, .on_output = take_piece, take_process,
                                       &(uint64_t){0}};
    struct dayfly_cell_options cell = {
        sizeof cell, "1", .on_stdout = take_output, take_output, take_result, take_end, &left};

    if (call == SURVEY)
        return take_survey(sandbox);
    if (call == RESOLVE)
        return take_resolved(sandbox);
    if (call == LIST_TREE)
        return dayfly_list_tree(sandbox, "path", take_path, NULL);
    if (call == WATCH)
        return dayfly_watch(sandbox, "path", 0, take_change, NULL);
    if (call == PORTS)
        return dayfly_port_list(sandbox, take_listener, NULL);
    if (call == PROCESSES)
        return dayfly_process_list(sandbox, take_process, NULL);
    if (call == OUTPUT)
        return dayfly_process_read(sandbox, 1, &read);
    if (call == CELL)
        return dayfly_cell_run(sandbox, &cell);
    return dayfly_context_list(sandbox, take_context, NULL);
}

/* The file passes neither its size nor its budget. */
static int receive_sparse(dayfly_sandbox *sandbox)
{
    AUTO_CLOSE int file = memfd_create("sparse", 0);
    uint64_t budget = 4 * PAGE_BYTES;
    int result = bulk_receive_sparse(sandbox, "path", file, MIB, &budget);
    struct stat info;

    MUST(fstat(file, &info) == 0 && (uint64_t)info.st_size <= MIB);
    MUST((uint64_t)info.st_blocks * S_BLKSIZE <= 4 * PAGE_BYTES);
    return result;
}

static int make_call(dayfly_sandbox *sandbox, enum call call, size_t left)
{
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    struct dayfly_exec_options options = {sizeof options,
                                          call == DETACH ? DAYFLY_EXEC_DETACH : 0,
                                          (const char *[]){"true", NULL},
                                          .input = "input",
                                          .input_size = call == DETACH ? 0 : 5,
                                          .on_stdout = take_output,
                                          .on_stderr = take_output,
                                          .context = &left};

    if (call > SPARSE)
        return make_later_call(sandbox, call, left);
    if (call == SPARSE)
        return receive_sparse(sandbox);
    if (call == STAT)
        return dayfly_stat(sandbox, "path", take_entry, &left);
    if (call == LIST)
        return dayfly_list_directory(sandbox, "path", take_entry, &left);
    if (call == WRITE)
        return dayfly_write_file(sandbox, "path", "text", 4, 0644);
    TRY(dayfly_exec(sandbox, &options, &result));
    MUST(result.status >= 0 && result.status <= UINT8_MAX && result.pid >= 0);
    MUST(result.pid == 0 || call == DETACH);
    return 0;
}

void fuzz_one(struct input input)
{
    enum call call = input_number(&input, 1) % CALL_COUNT;
    struct error err;
    int ends[2];

    input = input_take(&input, FRAME_MAX);
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    MUST(write(ends[1], input.data, input.size) == (ssize_t)input.size);
    MUST(shutdown(ends[1], SHUT_WR) == 0);

    dayfly_sandbox sandbox = {
        .launching = true, .folder = -1, .keeper = ended_keeper, .spare_connection = ends[0]};
    if (make_call(&sandbox, call, input.size) < 0) {
        text_copy(err.message, sizeof err.message, dayfly_error_message());
        text_make_printable(err.message, strlen(err.message));
        MUST(err.message[0] && strcmp(err.message, dayfly_error_message()) == 0);
        MUST(dayfly_error_code() > 0 && dayfly_error_code() != EBUSY);
    }
    MUST(sandbox.spare_connection == -1);
    close(ends[1]);
}
