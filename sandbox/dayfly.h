/* libdayfly: Linux microVMs, restored from a snapshot in milliseconds. Needs root.
 *
 * Failure. A function fails by returning -1 or NULL. dayfly_error_code, _message and _hint then
 * describe the failure, until the same thread calls the library again.
 *
 * Options. Each struct of options starts with its own size, so that it can grow. Zero always
 * means the default, and so does a NULL struct. Write one with DAYFLY_OPTIONS:
 *
 *     struct dayfly_create_options options = DAYFLY_OPTIONS(dayfly_create_options);
 *
 * Threads. Any number of threads may call the library, even on the same sandbox, but do not close
 * a handle while another thread uses it. The library never exits, prints or changes how signals are
 * handled, and it leaves no child process behind in its caller. */
#ifndef DAYFLY_H
#define DAYFLY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* clang-format off */
#ifdef __cplusplus
#define DAYFLY_OPTIONS(type) [] { struct type made = {}; made.size = sizeof made; return made; }()
#else
#define DAYFLY_OPTIONS(type) {.size = sizeof(struct type)}
#endif
/* clang-format on */

const char *dayfly_version(void);

/* Returns an errno value. These values have a specific meaning:
 *   EINVAL     an argument is bad
 *   ENOENT     there is no such sandbox, template, snapshot or file
 *   ESRCH      the sandbox has ended or stopped since it was opened; the message says why
 *   EBUSY      the sandbox is paused, hibernated or stopped
 *   EBADMSG    a snapshot is damaged, or is not compatible with this host
 *   EREMOTEIO  a remote store is unreachable or failing; a retry may succeed
 *   EUCLEAN    data in a remote store is damaged or missing
 *   ETIMEDOUT  the guest does not answer
 *   EPROTO     the guest's answer broke the protocol
 *   EDQUOT     a build has passed its `storage_max` */
int dayfly_error_code(void);
const char *dayfly_error_message(void);
/* Returns advice on what the user can do about the failure. It may be empty. */
const char *dayfly_error_hint(void);

/* Fails, with a hint, unless /dev/kvm can run a stock Linux kernel. */
int dayfly_check_kvm(void);

/* Receives progress messages, one line at a time, such as those of a template's build or bake. */
typedef void dayfly_progress_fn(void *context, const char *line);

/* ---- Sandboxes ---- */

typedef struct dayfly_sandbox dayfly_sandbox;
typedef struct dayfly_berth dayfly_berth;
typedef struct dayfly_ceiling dayfly_ceiling;

/* A sandbox with no TTL is persistent, unless it is attached. Only dayfly_kill removes a persistent
 * sandbox. If its VM or its host dies, it becomes stopped, and dayfly_wake boots it from its
 * disk. */
#define DAYFLY_TTL_NONE UINT64_MAX

enum {
    /* The sandbox is destroyed when its handle is closed or this process ends. */
    DAYFLY_CREATE_ATTACHED = 1 << 0,
    /* The sandbox's cgroup is created under the caller's cgroup, instead of under Dayfly's. */
    DAYFLY_CREATE_IN_CALLERS_CGROUP = 1 << 1,
    /* The sandbox boots from the snapshot's disk without restoring its memory. Use this when the
     * saved memory is not compatible with this host. */
    DAYFLY_CREATE_COLD = 1 << 2,
    /* When its TTL runs out, the sandbox hibernates instead of ending, and so do its forks. A wake
     * renews the TTL, with at least five minutes. */
    DAYFLY_CREATE_HIBERNATE_AT_TTL = 1 << 3,
    /* The sandbox hibernates when its TTL runs out, as with DAYFLY_HIBERNATE_COLD. */
    DAYFLY_CREATE_STOP_AT_TTL = 1 << 4,
};

struct dayfly_create_options {
    size_t size;
    uint64_t flags;
    const char *template_name; /* default "base" */
    uint64_t ttl_ms;           /* default one hour */
    const char *const *labels; /* "KEY=VALUE", ending with NULL */
    dayfly_progress_fn *progress;
    void *context;
    const struct dayfly_egress *egress; /* default the public internet */
    /* The name or URL of a snapshot to start from, instead of a template. `labels` and `egress`
     * then amend the snapshot's labels and policy. */
    const char *snapshot;
    const struct dayfly_transfer_options *transfer; /* how to pull a snapshot that is at a URL */
    dayfly_berth *berth; /* starts the keeper, and gives the sandbox its id */
    /* An OCI image to start from, instead of a template: a path, or its name in a registry. The
     * first use builds a template for it, whose name starts with "image-". */
    const char *image;
    /* The size, where it is to differ from the template's. The first use of a size bakes the
     * template again. A snapshot has only the size that it was taken with. */
    uint64_t cpus, memory_mib, disk_mib;
    /* The defaults of the sandbox's commands and files, which amend those of its template or its
     * snapshot. `cwd` is created if it is missing. Forks and snapshots inherit them. */
    const char *const *env; /* "NAME=VALUE", ending with NULL; at most 64 KiB */
    const char *user, *cwd;
};

/* Creates a sandbox, and returns once its guest has answered. The first use of a template builds
 * and bakes it. */
dayfly_sandbox *dayfly_create(const struct dayfly_create_options *options);

/* Opens an existing sandbox. You can shorten `id` to any unique prefix. If the sandbox has ended in
 * the last day, this fails with ENOENT, and the message gives the cause. */
dayfly_sandbox *dayfly_open(const char *id);

/* Opens a sandbox like dayfly_open. If the sandbox is being hibernated, this waits for the
 * hibernation to finish and then wakes it. */
dayfly_sandbox *dayfly_open_for_use(const char *id);

/* Frees the handle, which may be NULL. The sandbox keeps running unless it is attached. */
void dayfly_close(dayfly_sandbox *sandbox);

const char *dayfly_id(const dayfly_sandbox *sandbox);

enum {
    DAYFLY_HANDLE_LIVE,    /* the sandbox is running or paused, and the handle can be used */
    DAYFLY_HANDLE_DORMANT, /* the sandbox was hibernated or stopped when the handle was opened */
    DAYFLY_HANDLE_STALE,   /* the sandbox has hibernated, stopped or ended since then */
};

/* Waits for any hibernation or wake that is in progress, and returns a DAYFLY_HANDLE_ value. */
int dayfly_settle(const dayfly_sandbox *sandbox);

/* Returns how many requests through this handle may have reached the guest, including forks. If a
 * call has failed without raising this count, it had no effect and is safe to retry. */
uint64_t dayfly_guest_requests(const dayfly_sandbox *sandbox);

/* Destroys the sandbox, and returns once nothing of it is left. If its keeper does not answer
 * within 10 seconds, the keeper is killed. */
int dayfly_kill(dayfly_sandbox *sandbox);

/* Pauses the sandbox, which then uses no CPU. Its clocks, its TTL and the timeouts of its commands
 * keep running. */
int dayfly_pause(dayfly_sandbox *sandbox);
int dayfly_resume(dayfly_sandbox *sandbox);
/* Pauses the sandbox without first giving its guest a moment to sync its files. */
int dayfly_pause_at_once(dayfly_sandbox *sandbox);

/* Sets the time that the sandbox has left to live, counted from now. */
int dayfly_set_ttl(dayfly_sandbox *sandbox, uint64_t ttl_ms);

/* Waits until nothing of the sandbox is left. Fails unless the sandbox was killed, reached its TTL
 * or powered itself off. */
int dayfly_wait(dayfly_sandbox *sandbox);
/* Returns a descriptor that becomes readable when the sandbox is ending. Only poll it: do not read
 * or close it. */
int dayfly_wait_fd(const dayfly_sandbox *sandbox);

/* Describes a sandbox. The library owns this struct, and later releases may append fields. */
struct dayfly_info {
    const char *id;
    const char *template_name;
    /* "running", "paused", "disk_full", "hibernated", "stopped" or "ended". A list can also report
     * "unresponsive" or "damaged". */
    const char *state;
    const char *const *labels; /* "KEY=VALUE", ending with NULL */
    uint64_t created;          /* seconds since 1970 */
    uint64_t ttl_left_ms;      /* or DAYFLY_TTL_NONE */
    uint64_t cpus, memory_mib, disk_mib;
    uint64_t cpu_used_ms;         /* over the sandbox's whole life */
    uint64_t memory_used_bytes;   /* memory that is private to the sandbox */
    uint64_t memory_shared_bytes; /* memory of its snapshot that it has read */
    uint64_t disk_used_bytes;     /* on the host */
    uint64_t keeper_pid, vmm_pid;
    uint64_t memory_peak_bytes;          /* over its whole life, including shared pages */
    uint64_t sent_bytes, received_bytes; /* by the guest, over its whole life */
    uint64_t cold_boots;                 /* each cold boot loses the guest's processes */
    /* When and why the sandbox was last hibernated, stopped or ended. They are 0 and empty if that
     * has never happened. */
    uint64_t ended;
    const char *cause;
    const char *console; /* an ended sandbox's last console lines, as plain text; or empty */
    uint64_t serial;     /* an ended sandbox's sequence number, which grows with each end */
    /* Where it comes from. Each is empty or 0 if it does not apply. */
    const char *parent;   /* the id of the sandbox that it is a fork of */
    const char *fork;     /* an id that all children of that one fork share */
    const char *snapshot; /* the name of the snapshot that it was created from */
    uint64_t promoted;    /* when dayfly_promote was first called */
    /* These count from 1970. `expires_ms` is when the TTL runs out, or 0 if no TTL is running. */
    uint64_t created_ms, expires_ms;
    const char *on_ttl; /* "end", "hibernate" or "stop" */
};

/* A callback's arguments are valid only during that call. If a callback returns non-zero, the
 * operation stops and fails with ECANCELED. */
typedef int dayfly_info_fn(void *context, const struct dayfly_info *info);
typedef int dayfly_data_fn(void *context, const void *data, size_t size);
typedef int dayfly_text_fn(void *context, const char *text);

int dayfly_inspect(dayfly_sandbox *sandbox, dayfly_info_fn *report, void *context);
int dayfly_list(dayfly_info_fn *report, void *context);

/* These functions report the records of sandboxes that have ended in the last day. The list starts
 * with the oldest. */
int dayfly_inspect_ended(const char *id, dayfly_info_fn *report, void *context);
int dayfly_list_ended(dayfly_info_fn *report, void *context);
/* Lists only the ended sandboxes whose serial is greater than `serial`. It does not call
 * dayfly_sweep, so it is cheap to poll. */
int dayfly_list_ended_after(uint64_t serial, dayfly_info_fn *report, void *context);

/* Reads the latest output of the guest's console and of its VMM. The guest controls these bytes, so
 * do not trust them. */
int dayfly_read_log(dayfly_sandbox *sandbox, dayfly_data_fn *take, void *context);
/* Reports the same log line by line, without control characters, and then each new line until the
 * sandbox stops. */
int dayfly_follow_log(dayfly_sandbox *sandbox, dayfly_text_fn *report, void *context);

/* Removes what crashed sandboxes have left behind. Listing does this too, and so does opening a
 * sandbox that is not running. Creating checks every sandbox if there are at most 32, and only some
 * of them otherwise. */
void dayfly_sweep(void);

/* The times at which the steps of a create, a fork or a wake ended, in nanoseconds on
 * CLOCK_MONOTONIC. The library owns this struct. In a handle from dayfly_open, all are zero. */
struct dayfly_timings {
    int64_t started, template_opened, keeper_started, restored, awake;
    int64_t parent_paused_for; /* a duration */
};

const struct dayfly_timings *dayfly_timings(const dayfly_sandbox *sandbox);

/* ---- Forks, snapshots and hibernation. docs/snapshots.md says what a copy inherits. ---- */

#define DAYFLY_FORK_MAX 256

/* The fields mean the same as in dayfly_create_options. `labels` and `egress` amend the parent's
 * labels and policy. */
struct dayfly_fork_options {
    size_t size;
    uint64_t flags;
    uint64_t ttl_ms;
    const char *const *labels;
    const struct dayfly_egress *egress;
    dayfly_berth *const *berths; /* one for each child, or NULL */
};

/* Makes `count` copies of the parent, all from the same instant, and stores their handles in
 * `children`. Either all are made or none. The parent's state does not change. */
int dayfly_fork(dayfly_sandbox *parent, const struct dayfly_fork_options *options,
                dayfly_sandbox **children, size_t count);

/* Saves the sandbox as a named snapshot, which is durable when this returns. Fails with EEXIST if
 * the name is taken. */
int dayfly_snapshot_create(dayfly_sandbox *sandbox, const char *name);
/* Removes a named snapshot. Sandboxes that were started from it keep running. */
int dayfly_snapshot_remove(const char *name);

/* Describes a named snapshot. The library owns this struct. If the snapshot's manifest cannot be
 * read, every field but the name is empty or zero. */
struct dayfly_snapshot_info {
    const char *name, *template_name;
    const char *source; /* the id of the sandbox that the snapshot was taken of */
    uint64_t taken;     /* seconds since 1970 */
    uint64_t cpus, memory_mib, disk_mib;
    /* Disk space on the host, not counting the template's images. Other snapshots and sandboxes may
     * share these bytes. */
    uint64_t layer_bytes;
};

typedef int dayfly_snapshot_fn(void *context, const struct dayfly_snapshot_info *info);

int dayfly_snapshot_list(dayfly_snapshot_fn *report, void *context);

/* Stores the sandbox durably and ends its processes. Existing handles can then only kill it, and a
 * handle that is opened later can also inspect it. If this fails, the sandbox continues as before.
 * Fails with EBUSY if the sandbox is attached. */
int dayfly_hibernate(dayfly_sandbox *sandbox);

enum {
    /* The next wake boots the sandbox from its disk, as with DAYFLY_WAKE_COLD. */
    DAYFLY_HIBERNATE_COLD = 1 << 0,
};

int dayfly_hibernate_with(dayfly_sandbox *sandbox, uint64_t flags);

/* Opens a sandbox like dayfly_open, but first restores it if it is hibernated or being hibernated,
 * and boots it from its disk if it is stopped. */
dayfly_sandbox *dayfly_wake(const char *id);

enum {
    /* Boots even a hibernated sandbox from its disk, so that it loses its processes. */
    DAYFLY_WAKE_COLD = 1 << 0,
};

struct dayfly_wake_options {
    size_t size;
    uint64_t flags;
    dayfly_progress_fn *progress;
    void *context;
    const dayfly_ceiling *ceiling; /* the sandbox's policy is narrowed to fit this */
    dayfly_berth *berth;           /* it must be the berth for this sandbox's id */
    /* A sandbox that has a TTL wakes with this one. By default, it has what was left of its own. */
    uint64_t ttl_ms;
};

dayfly_sandbox *dayfly_wake_with(const char *id, const struct dayfly_wake_options *options);

/* ---- Berths. A scheduler runs a placeholder process in each allocation. That process starts the
 * keeper on behalf of the sandbox's creator. The sandbox therefore counts against the allocation,
 * but its files, its policy and its errors never pass through the scheduler. ---- */

/* The placeholder calls this. It waits for the creator, and returns a handle once the sandbox has
 * been created. `name` is "dayfly-" followed by the first 18 characters of the id. Fails with
 * ETIMEDOUT if no creator connects within 90 seconds, or if `cancel_fd` becomes readable first. */
dayfly_sandbox *dayfly_berth_serve(const char *name, int cancel_fd);

/* The creator calls this to connect to the berth for the sandbox `id`. Fails with EAGAIN if the
 * berth does not start within the timeout. */
dayfly_berth *dayfly_berth_open(const char *id, uint64_t timeout_ms);
/* Closes the berth, and returns once the placeholder is watching its sandbox. If no sandbox was
 * created, the placeholder exits. */
void dayfly_berth_close(dayfly_berth *berth);

/* ---- Commands ---- */

/* The most bytes that Linux accepts in one argument, or in one NAME=VALUE. */
#define DAYFLY_ARGUMENT_MAX (128 * 1024 - 1)

enum {
    DAYFLY_EXEC_INPUT_FD = 1 << 0, /* stdin comes from `input_fd` */
    DAYFLY_EXEC_TERMINAL = 1 << 1, /* run it on a terminal; all output goes to stdout */
    DAYFLY_EXEC_DETACH = 1 << 2,   /* leave it running as a started process, with an empty stdin */
    /* Leaves it running as a started process whose stdin stays open. It may have a terminal. */
    DAYFLY_EXEC_START = 1 << 3,
    /* Goes with DAYFLY_EXEC_DETACH or DAYFLY_EXEC_START. The call also reports all the output and
     * waits for the end, and a slow callback holds the process back. If the call is cancelled, the
     * process runs on. */
    DAYFLY_EXEC_FOLLOW = 1 << 4,
};

struct dayfly_exec_options {
    size_t size;
    uint64_t flags;
    const char *const *argv; /* ending with NULL; no shell is involved */
    const char *const *env;  /* "NAME=VALUE", ending with NULL */
    const char *cwd;         /* default the sandbox's, or /workspace */
    const char *user;        /* USER or USER:GROUP, by name or number; default the sandbox's */
    /* After this time, the command is killed with all the processes that it started. By default
     * there is no timeout. */
    uint64_t timeout_ms;
    const void *input; /* stdin; default empty */
    size_t input_size;
    dayfly_data_fn *on_stdout, *on_stderr; /* NULL discards that stream */
    void *context;
    int input_fd;
    uint16_t rows, columns;
    /* A command line, instead of `argv`. bash runs it, or sh if the guest has no bash. */
    const char *line;
    /* The name of a shell that remembers its directory, variables and functions from one `line` to
     * the next. Its first use creates it. `cwd` and `env` then act as cd and export would. */
    const char *shell;
    /* With DAYFLY_EXEC_FOLLOW, this is called before any output. It may be NULL. */
    int (*on_start)(void *context, int pid);
};

struct dayfly_exec_result {
    size_t size;
    /* The exit status as a shell reports it, including 126, 127, and 128 plus a signal's number. It
     * is 124 if the command timed out. */
    int status;
    int signal; /* the signal that ended the command, or 0 */
    int timed_out;
    int pid; /* a started process's pid in the guest */
    uint64_t duration_us;
    uint64_t out_of_memory; /* 1 if the guest's kernel killed the command for lack of memory */
};

/* Runs a command and waits for it to end. This call succeeds even if the command fails. */
int dayfly_exec(dayfly_sandbox *sandbox, const struct dayfly_exec_options *options,
                struct dayfly_exec_result *result);

/* A running command. Use it instead of dayfly_exec to send signals or to resize the terminal.
 * `options->input` and the sandbox's handle must stay valid until the command is closed. */
typedef struct dayfly_command dayfly_command;

dayfly_command *dayfly_command_start(dayfly_sandbox *sandbox,
                                     const struct dayfly_exec_options *options);
/* Relays stdin, stdout and stderr until the command ends. Call it only once. */
int dayfly_command_wait(dayfly_command *command, struct dayfly_exec_result *result);
/* dayfly_command_signal and dayfly_command_resize are safe to call in a signal handler. They take
 * effect during dayfly_command_wait. */
void dayfly_command_signal(dayfly_command *command, int signal);
void dayfly_command_resize(dayfly_command *command, uint16_t rows, uint16_t columns);
/* Frees the handle. Unless the command has ended or is detached, this kills it and all the
 * processes that it started. */
void dayfly_command_close(dayfly_command *command);

/* Supplies bytes in pieces. It points `*data` at the next piece, which must stay valid until the
 * next call, and returns the piece's size. It returns 0 at the end, or a negative number to cancel
 * the call. */
typedef int64_t dayfly_source_fn(void *context, const void **data);

/* ---- Started processes. dayfly_exec starts one, with DAYFLY_EXEC_START or DAYFLY_EXEC_DETACH. The
 * guest keeps its latest output and its exit status. A pid that it does not know fails with
 * ENOENT. ---- */

/* Describes a started process. The library owns this struct. */
struct dayfly_process {
    int pid;
    const char *command; /* the start of its command line or its arguments, as the guest gives it */
    int running, terminal;
    int status, signal, timed_out, out_of_memory; /* as in dayfly_exec_result, once it has ended */
    uint64_t started;                             /* seconds since 1970 */
    uint64_t duration_ms, cpu_used_ms;
    /* The offsets of the output that is kept. An offset counts the bytes of stdout and stderr
     * together, since the start. */
    uint64_t output_start, output_end;
    const char *const *argv; /* the first 4 KiB of its arguments, ending with NULL */
};

typedef int dayfly_process_fn(void *context, const struct dayfly_process *process);

/* Lists the started processes, oldest first. */
int dayfly_process_list(dayfly_sandbox *sandbox, dayfly_process_fn *report, void *context);

/* Reports a process once it has ended, or else after the timeout. The timeout may be 0, or
 * DAYFLY_UNLIMITED. */
int dayfly_process_wait(dayfly_sandbox *sandbox, int pid, uint64_t timeout_ms,
                        dayfly_process_fn *report, void *context);

/* A piece of a started process's output. The library owns this struct. */
struct dayfly_output {
    int is_stderr;
    const void *data;
    size_t size;      /* it may be 0 if `dropped` is not */
    uint64_t offset;  /* the offset after the piece, from which a later read can resume */
    uint64_t dropped; /* how many bytes just before the piece were no longer kept */
};

typedef int dayfly_output_fn(void *context, const struct dayfly_output *output);

enum {
    DAYFLY_READ_FOLLOW = 1 << 0, /* keep reading until the process ends */
};

struct dayfly_read_options {
    size_t size;
    uint64_t flags;
    uint64_t offset;
    dayfly_output_fn *on_output;
    /* Is called last, and may be NULL. If the process has ended, all its output has been read. */
    dayfly_process_fn *on_end;
    void *context;
};

int dayfly_process_read(dayfly_sandbox *sandbox, int pid,
                        const struct dayfly_read_options *options);

enum {
    DAYFLY_STDIN_CLOSE = 1 << 0, /* close stdin after the last piece */
};

/* Writes each piece to the process's stdin as soon as `next`, which may be NULL, supplies it. Fails
 * with EPIPE if stdin is closed, and with EAGAIN if the process takes nothing for 20 seconds. */
int dayfly_process_write(dayfly_sandbox *sandbox, int pid, dayfly_source_fn *next, void *context,
                         uint64_t flags);

/* Signals the process's group. SIGKILL also ends all else that the process has started. It is no
 * error if the process has ended. */
int dayfly_process_signal(dayfly_sandbox *sandbox, int pid, int signal);
int dayfly_process_resize(dayfly_sandbox *sandbox, int pid, uint16_t rows, uint16_t columns);

/* ---- Code cells. They need a sandbox of the template "code-interpreter", and otherwise fail with
 * ENOPKG. A context is a Python kernel with a name, which its first use starts. NULL names the
 * default one. ---- */

/* A rich result, in one or more formats. The library owns this struct. */
struct dayfly_cell_result {
    int is_value; /* it is the value of the cell's last expression, and not a display */
    /* A MIME type, the text in that type, the next type, and so on. It ends with NULL. As in
     * Jupyter, a binary type such as image/png is in base64. */
    const char *const *formats;
};

/* Says how a cell has ended. The library owns this struct. */
struct dayfly_cell_end {
    const char *error_name, *error_value, *traceback; /* all NULL if it raised nothing */
    int status; /* as of a command: 0, 1 after an error, or 124 after the timeout */
    int timed_out;
    int restarted; /* the kernel died or had to be killed, so the context has lost its variables */
    uint64_t execution_count, duration_us;
};

struct dayfly_cell_options {
    size_t size;
    const char *code;
    const char *context_name;
    uint64_t timeout_ms; /* after this time, the cell is interrupted; by default never */
    dayfly_data_fn *on_stdout, *on_stderr; /* each callback may be NULL */
    int (*on_result)(void *context, const struct dayfly_cell_result *result);
    int (*on_end)(void *context, const struct dayfly_cell_end *end);
    void *context;
    const char *const *env; /* "NAME=VALUE" for this cell alone, ending with NULL */
};

/* Runs a cell once its context is free. This call succeeds even if the code raises an error. If the
 * call is cancelled, or this process ends, the cell is interrupted. */
int dayfly_cell_run(dayfly_sandbox *sandbox, const struct dayfly_cell_options *options);

/* Starts a context ahead of its first cell. `cwd` is an absolute path, or NULL for the sandbox's
 * directory. */
int dayfly_context_open(dayfly_sandbox *sandbox, const char *name, const char *cwd);
/* Raises KeyboardInterrupt in the cell that is running in the context, if there is one. */
int dayfly_context_interrupt(dayfly_sandbox *sandbox, const char *name);
/* Ends the context's kernel. The name can then be used afresh. */
int dayfly_context_remove(dayfly_sandbox *sandbox, const char *name);

/* `cwd` is the context's current directory. It is empty if the guest cannot tell. */
typedef int dayfly_context_fn(void *context, const char *name, const char *cwd);

int dayfly_context_list(dayfly_sandbox *sandbox, dayfly_context_fn *report, void *context);

/* ---- Files. A relative path in the guest starts at the sandbox's directory. ---- */

/* These functions copy a file or a tree. If the destination is a directory or ends in a slash, the
 * copy goes inside it; otherwise the copy gets that name. Missing parent directories are created,
 * and each file appears whole or not at all. A file that is replaced keeps its owner and its
 * extended attributes, and takes the source's mode.
 *
 * When dayfly_copy_in copies a single file onto a symbolic link, it writes through the link.
 *
 * dayfly_copy_out writes nothing outside its destination, and fails with EFBIG once it has received
 * more than the sandbox's disk and memory could hold. It refuses a destination that is itself a
 * symbolic link, unless the path ends in a slash. It applies the caller's umask, and skips every
 * link that could lead out of the copied tree. */
int dayfly_copy_in(dayfly_sandbox *sandbox, const char *host_path, const char *guest_path);
int dayfly_copy_out(dayfly_sandbox *sandbox, const char *guest_path, const char *host_path);

enum {
    DAYFLY_COPY_ALL_LINKS = 1 << 0, /* create every link, wherever the guest pointed it */
};

struct dayfly_copy_options {
    size_t size;
    uint64_t flags;
    dayfly_progress_fn *progress; /* is called for each link that is skipped */
    void *context;
};

int dayfly_copy_out_with(dayfly_sandbox *sandbox, const char *guest_path, const char *host_path,
                         const struct dayfly_copy_options *options);

enum {
    DAYFLY_WRITE_MODE = 1 << 0, /* `mode` is given */
    /* The contents are an uncompressed tar archive of what is in a directory. That directory is
     * copied as by dayfly_copy_in. */
    DAYFLY_WRITE_ARCHIVE = 1 << 1,
};

struct dayfly_write_options {
    size_t size;
    uint64_t flags;
    const void *data; /* the contents; default empty */
    size_t data_size;
    dayfly_source_fn *next; /* supplies the contents in pieces, instead of `data` */
    void *context;
    /* The name or uid of the user who will own the file and any directories created for it. */
    const char *user;
    uint64_t mode; /* up to 0777 */
    /* If `path` is a directory or ends in a slash, the file or the archive's directory gets this
     * name inside it. Without a name, a file then fails, and an archive's contents go directly into
     * `path`. */
    const char *name;
    /* Changes to the file's attributes, ending with NULL. "NAME=VALUE" sets the extended attribute
     * user.NAME, and a text without '=' first removes those whose names start with it. */
    const char *const *attributes;
};

/* Writes one file, which appears whole or not at all, and creates missing parent directories. If
 * `path` is a symbolic link, it writes the file at the end of the chain. A file that is replaced
 * keeps its extended attributes, and also its mode and owner unless the options set them. By
 * default a new file belongs to the sandbox's user and has mode 0644. Fails with ENOTSUP if the
 * sandbox comes from an old snapshot whose agent cannot do what is asked. */
int dayfly_write(dayfly_sandbox *sandbox, const char *path,
                 const struct dayfly_write_options *options);
/* Short forms of dayfly_write, with a mode and no user. */
int dayfly_write_file(dayfly_sandbox *sandbox, const char *path, const void *data, size_t size,
                      uint32_t mode);
int dayfly_write_stream(dayfly_sandbox *sandbox, const char *path, dayfly_source_fn *next,
                        void *context, uint32_t mode);
int dayfly_read_file(dayfly_sandbox *sandbox, const char *path, dayfly_data_fn *take,
                     void *context);

/* Receives the size that the guest reports for the open file. The guest may still send more or
 * fewer bytes than that. */
typedef int dayfly_size_fn(void *context, uint64_t size);

/* Does what dayfly_read_file does, and calls `note_size` before the first bytes. */
int dayfly_read_sized_file(dayfly_sandbox *sandbox, const char *path, dayfly_size_fn *note_size,
                           dayfly_data_fn *take, void *context);

/* Reads a tree as a tar archive, in which a top directory is named ".". The guest makes the
 * archive, so unpack it with the care that a stranger's needs. */
int dayfly_read_archive(dayfly_sandbox *sandbox, const char *path, dayfly_data_fn *take,
                        void *context);

/* Describes a file. The library owns this struct. For a symbolic link, it describes the link and
 * not its target. */
struct dayfly_entry {
    const char *name;
    uint64_t size;
    int64_t modified_ns; /* since 1970 */
    uint32_t mode;       /* as st_mode, which includes the type */
    /* The owner's name, or its number if it has none. In a sandbox from a snapshot of release 0.1,
     * this is NULL, and the fields below it are zero. */
    const char *owner;
    uint32_t uid, gid;
    const char *link_target; /* NULL for anything but a symbolic link */
    const char *group;       /* its name or number; NULL if the guest's agent is too old to say */
    /* The absolute path at which a link ends, with a final slash for a directory; or NULL. */
    const char *link_end;
    /* "NAME=VALUE" for each extended attribute user.NAME that is text, ending with NULL. */
    const char *const *attributes;
};

typedef int dayfly_entry_fn(void *context, const struct dayfly_entry *entry);

int dayfly_stat(dayfly_sandbox *sandbox, const char *path, dayfly_entry_fn *report, void *context);
int dayfly_list_directory(dayfly_sandbox *sandbox, const char *path, dayfly_entry_fn *report,
                          void *context);

/* Lists all that is below a directory, and follows no link. Each name is a path from there. */
int dayfly_list_tree(dayfly_sandbox *sandbox, const char *path, dayfly_entry_fn *report,
                     void *context);

/* Returns 1 if `path` exists, even as a dangling link, and 0 if not. */
int dayfly_exists(dayfly_sandbox *sandbox, const char *path);

/* Creates a directory and its missing parents, for `user` or, if that is NULL, the sandbox's user.
 * It is no error if the directory exists. */
int dayfly_make_directory(dayfly_sandbox *sandbox, const char *path, const char *user);

/* Reports the home directory of `user` or, if that is NULL, of the sandbox's user. */
int dayfly_find_home(dayfly_sandbox *sandbox, const char *user, dayfly_text_fn *report,
                     void *context);

/* Works like rename(2): `to` is the new name, and replaces a file that has it. */
int dayfly_rename(dayfly_sandbox *sandbox, const char *from, const char *to);

/* A change in a watched directory. The library owns this struct. */
struct dayfly_change {
    /* "created", "modified" or "removed". A rename is a removal and a creation. The first change is
     * "started", after which none is missed unless an "overflow" says so. */
    const char *kind;
    const char *path; /* from the watched directory, which is "." itself */
    int is_directory;
    /* NULL, or else "renamed" for either half of a rename, "written" for a new file that has
     * contents already, or "replaced" for one that dayfly_write has put in place of another. */
    const char *detail;
};

typedef int dayfly_change_fn(void *context, const struct dayfly_change *change);

enum {
    DAYFLY_WATCH_RECURSIVE = 1 << 0,
};

/* Reports changes until the callback cancels it, or the directory is removed or moved. */
int dayfly_watch(dayfly_sandbox *sandbox, const char *path, uint64_t flags,
                 dayfly_change_fn *report, void *context);

/* A watcher is a watch that the guest keeps, even across a hibernation, and that you poll. A guest
 * has at most 64. dayfly_watcher_open returns its id, and dayfly_watcher_read reports the changes
 * since the last read. */
int64_t dayfly_watcher_open(dayfly_sandbox *sandbox, const char *path, uint64_t flags);
int dayfly_watcher_read(dayfly_sandbox *sandbox, int64_t id, dayfly_change_fn *report,
                        void *context);
int dayfly_watcher_close(dayfly_sandbox *sandbox, int64_t id);

enum {
    DAYFLY_REMOVE_RECURSIVE = 1 << 0,
};

int dayfly_remove(dayfly_sandbox *sandbox, const char *path, uint64_t flags);

/* ---- The network. docs/network.md has the rules' forms and what they mean. ---- */

enum {
    /* Keeps the current mode, which is PUBLIC for a new sandbox. If allow rules are given, it means
     * ALLOWED. */
    DAYFLY_EGRESS_UNCHANGED,
    DAYFLY_EGRESS_PUBLIC,
    DAYFLY_EGRESS_NONE,
    DAYFLY_EGRESS_ALLOWED, /* only what a rule allows */
};

#define DAYFLY_UNLIMITED UINT64_MAX

/* A change to an egress policy. Setting a mode replaces the allow rules. Deny rules stay until they
 * are removed, and `deny` adds to those that remain. Any other field that is zero leaves its
 * setting unchanged. Each list ends with NULL. */
struct dayfly_egress {
    size_t size;
    uint64_t mode;
    const char *const *allow;
    const char *const *allow_files;
    const char *const *deny;
    const char *proxy; /* a URL; empty for none */
    uint64_t rate;     /* bytes each second, or DAYFLY_UNLIMITED */
    uint64_t quota;    /* bytes in all, or DAYFLY_UNLIMITED */
    /* Deny rules to remove. Naming a rule that the policy does not have fails with EINVAL. */
    const char *const *remove_deny;
    uint64_t clear_deny; /* non-zero to remove all deny rules */
    /* A change that asks for more than this ceiling allows fails with EACCES. Inherited settings
     * are narrowed to fit it. */
    const dayfly_ceiling *ceiling;
    /* The names of stored secrets that the sandbox gets, and of secrets that it loses. */
    const char *const *secrets, *const *remove_secrets;
    const struct dayfly_secret *const
        *own_secrets; /* secrets for this sandbox and its copies alone */
};

enum {
    DAYFLY_CEILING_ALLOW_PROXIES = 1 << 0, /* a policy may name a proxy */
};

/* Makes a ceiling, which limits other policies. `widest` is the most that they may allow, and is
 * also their default. `private_rules` lists the private addresses that they may allow in addition,
 * and ends with NULL. */
dayfly_ceiling *dayfly_ceiling_make(const struct dayfly_egress *widest,
                                    const char *const *private_rules, uint64_t flags);
void dayfly_ceiling_free(dayfly_ceiling *ceiling);
/* Narrows the current policy of a live sandbox to fit the ceiling. */
int dayfly_ceiling_apply(const dayfly_ceiling *ceiling, dayfly_sandbox *sandbox);

/* Changes the sandbox's policy, and returns once the change is in force. An invalid change has no
 * effect. */
int dayfly_egress_set(dayfly_sandbox *sandbox, const struct dayfly_egress *egress);

/* Describes a sandbox's egress policy and traffic. The library owns this struct. */
struct dayfly_egress_info {
    const char *mode; /* "public", "none" or "allow" */
    const char *const *allow;
    const char *const *deny;
    const char *proxy;    /* without its password; may be empty */
    uint64_t rate, quota; /* 0 for none */
    const char *address;  /* the address that NAT gives the guest's packets */
    uint64_t sent_bytes, received_bytes;
    uint64_t gateway_pid; /* 0 until the guest's first packet */
    /* The gateway has exited or the network could not be made, so all traffic is refused until a
     * policy is set. */
    int cut_off;
    const char *const *secrets; /* the names of those that are in force */
};

typedef int dayfly_egress_fn(void *context, const struct dayfly_egress_info *info);

int dayfly_egress_inspect(dayfly_sandbox *sandbox, dayfly_egress_fn *report, void *context);

/* Reports a policy of which only `mode`, `allow` and `deny` are meaningful. It does not make the
 * sandbox's network, and it also works on a sandbox that is hibernated or stopped. */
int dayfly_egress_rules(dayfly_sandbox *sandbox, dayfly_egress_fn *report, void *context);

/* One event of the egress log. The library owns this struct. Fields that do not apply to the event
 * are empty or zero. */
struct dayfly_event {
    uint64_t time_ms; /* since 1970 */
    const char *kind; /* "lookup", "connect", "close", "request" or "notice" */
    const char *protocol, *name, *address, *reason;
    uint64_t port;
    uint64_t sent, received;
    int denied;
    const char *secret, *method, *path; /* of a request to a secret's host */
};

typedef int dayfly_event_fn(void *context, const struct dayfly_event *event);

enum {
    DAYFLY_LOG_FOLLOW = 1 << 0, /* keep reporting events until the sandbox ends */
};

int dayfly_egress_log(dayfly_sandbox *sandbox, uint64_t flags, dayfly_event_fn *report,
                      void *context);

/* A TCP socket on which the guest listens. The library owns this struct. */
struct dayfly_listener {
    uint16_t port;
    const char *address; /* such as "0.0.0.0" or "::1" */
};

typedef int dayfly_listener_fn(void *context, const struct dayfly_listener *listener);

int dayfly_port_list(dayfly_sandbox *sandbox, dayfly_listener_fn *report, void *context);
/* Returns 1 once the guest listens on the port, or 0 if it still does not after the timeout. */
int dayfly_port_wait(dayfly_sandbox *sandbox, uint16_t guest_port, uint64_t timeout_ms);

/* Forwards a port on the host's 127.0.0.1 to a TCP port of the guest, for as long as the sandbox
 * lives. If `host_port` is 0, it picks a free port. Returns the host's port. */
int dayfly_port_open(dayfly_sandbox *sandbox, uint16_t guest_port, uint16_t host_port);
int dayfly_port_close(dayfly_sandbox *sandbox, uint16_t guest_port);

/* Returns a non-blocking socket that is connected to a TCP port of the guest. */
int dayfly_connect(dayfly_sandbox *sandbox, uint16_t guest_port);
/* Connects like dayfly_connect, but only to a server that listens on the guest's external address,
 * and not to one on its loopback address. Fails with ENOTSUP if the guest's agent is too old to
 * tell them apart. */
int dayfly_connect_outward(dayfly_sandbox *sandbox, uint16_t guest_port);

/* ---- Secrets, which the host adds to a sandbox's requests. See docs/secrets.md. ---- */

enum {
    DAYFLY_SECRET_PLAIN_HTTP = 1 << 0, /* requests without TLS get it too */
};

/* Each list ends with NULL. */
struct dayfly_secret {
    size_t size;
    uint64_t flags;
    const char *name, *value;
    const char *const *hosts; /* each is a name or *.name, with an optional :port */
    const char *const *methods, *const *paths; /* default all; a path is a prefix */
    const char *header;                        /* default "Authorization: Bearer {}" */
    const char *basic; /* instead of a header: the user whose password the value is */
    const char *env;   /* the name of a variable that gives the guest a placeholder */
};

/* Stored secrets belong to an owner, which is the id of an API key, or NULL for this host's own. A
 * sandbox can use those of its owner. Setting or removing one returns once that is in force in
 * every running sandbox. */
int dayfly_secret_set(const char *owner, const struct dayfly_secret *secret);
int dayfly_secret_remove(const char *owner, const char *name);

typedef int dayfly_secret_fn(void *context, const struct dayfly_secret *secret);

/* Lists the owner's secrets by name, without their values. A damaged one has no hosts. */
int dayfly_secret_list(const char *owner, dayfly_secret_fn *report, void *context);

/* ---- Templates ---- */

enum {
    DAYFLY_BUILD_NO_BAKE = 1 << 0, /* leave the bake, which needs KVM, to the first use */
    DAYFLY_BUILD_REFRESH = 1 << 1, /* reuse no packages of another template, and no cached step */
};

/* If no recipe is given, a template that Dayfly ships is built from its shipped recipe, and any
 * other template starts from "base". The other options override the recipe. */
struct dayfly_build_options {
    size_t size;
    uint64_t flags;
    const char *recipe; /* a file; see docs/templates.md */
    const char *image;  /* an OCI image, in place of Debian */
    const char *rootfs; /* a tarball, in place of Debian */
    uint64_t cpus, memory_mib, disk_mib;
    dayfly_progress_fn *progress;
    void *context;
    const char *cpu;           /* "host", or a baseline: "x86-64-v2", "x86-64-v3" or "x86-64-v4" */
    const char *recipe_text;   /* a recipe as text; its host paths must be absolute */
    const char *start, *ready; /* as in a recipe */

    /* The network of the Dockerfile's steps, which by default is the public internet, and that of
     * the recipe's `setup`, which by default is none. */
    const struct dayfly_egress *egress;

    /* A Dockerfile, in place of Debian: a file, or else its text. It is built in a sandbox. */
    const char *dockerfile, *dockerfile_text;
    /* A directory, which by default is the file's. Or it is a tar archive, and `dockerfile` is then
     * a path inside that. */
    const char *build_context;
    const char *const *build_args; /* "NAME=VALUE", ending with NULL */
    const char *target;            /* the stage to build; default the last */
    const char *registry_auth;     /* a file of logins for the builder, like Docker's config.json */
    uint64_t storage_max;          /* the most bytes that it may add to the store; 0 for any */
};

/* Builds a template. A failed build changes nothing. When a template is replaced or removed, its
 * sandboxes keep running. */
int dayfly_template_build(const char *name, const struct dayfly_build_options *options);
/* Rebuilds a template from the same recipe, with the current packages, image and downloads. `flags`
 * is 0 or DAYFLY_BUILD_NO_BAKE. */
int dayfly_template_update(const char *name, uint64_t flags, dayfly_progress_fn *progress,
                           void *context);
int dayfly_template_bake(const char *name, dayfly_progress_fn *progress, void *context);
/* Does in advance what a template's first use would do. It builds the template if Dayfly ships it
 * and it is missing, and bakes it unless it has a usable bake. */
int dayfly_template_prepare(const char *name, dayfly_progress_fn *progress, void *context);
int dayfly_template_remove(const char *name);

/* Describes a template. The library owns this struct. */
struct dayfly_template_info {
    const char *name;
    uint64_t built; /* seconds since 1970 */
    uint64_t cpus, memory_mib, disk_mib;
    int baked; /* it has a bake for this build of Dayfly and this CPU */
    /* When its packages were downloaded. This is earlier than `built` if it reuses another
     * template's packages. */
    uint64_t fetched;
};

typedef int dayfly_template_fn(void *context, const struct dayfly_template_info *info);

int dayfly_template_list(dayfly_template_fn *report, void *context);

/* ---- Moving snapshots and templates between hosts. docs/transfer.md describes the URLs and the
 * environment variables. ---- */

enum {
    DAYFLY_TRANSFER_REPAIR = 1 << 0, /* a push also resends what the store seems to have */
    /* An incoming snapshot keeps its rules for private addresses, its proxy and the service's
     * labels. Without this flag they are dropped, which is reported to `progress`. */
    DAYFLY_TRANSFER_TRUST = 1 << 1,
};

struct dayfly_transfer_options {
    size_t size;
    uint64_t flags;
    dayfly_progress_fn *progress;
    void *context;
    /* A file that holds a key of 64 hexadecimal digits. Outgoing data is encrypted with that key,
     * and incoming data must have been. A wrong or missing key fails with EKEYREJECTED. */
    const char *key_file;
    /* An existing file in which transfers cache the S3 credentials that they have looked up. All
     * the transfers that share it must have the same environment. It holds secrets, so a memfd is
     * the best choice. */
    const char *credentials_cache;
};

struct dayfly_transfer_result {
    size_t size;
    uint64_t bytes_moved, chunks_moved;
    /* Chunks that the other side already had. Files that it had in full are not counted. */
    uint64_t chunks_skipped;
    char name[64];  /* the name on this host */
    char url[1024]; /* empty for a stream */
};

/* These functions move a snapshot or a template to or from a store or a stream. When a pull or an
 * import returns, its data has been checked and is durable; if it fails, it publishes nothing. If
 * its `name` is NULL, the snapshot or template keeps its original name. A snapshot's name must be
 * free, but a template replaces an existing one. `result` may be NULL. */
int dayfly_snapshot_push(const char *name, const char *url,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result);
int dayfly_snapshot_pull(const char *url, const char *name,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result);
int dayfly_snapshot_export(const char *name, int fd, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result);
int dayfly_snapshot_import(int fd, const char *name, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result);

int dayfly_template_push(const char *name, const char *url,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result);
int dayfly_template_pull(const char *url, const char *name,
                         const struct dayfly_transfer_options *options,
                         struct dayfly_transfer_result *result);
int dayfly_template_export(const char *name, int fd, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result);
int dayfly_template_import(int fd, const char *name, const struct dayfly_transfer_options *options,
                           struct dayfly_transfer_result *result);

/* Returns 1 if the template at `url` should replace this host's template `name`, and 0 if it should
 * not or the store has none. A template that was pulled is stale whenever the store has a different
 * build. One that was built on this host is stale only if a different build was pushed later. Fails
 * within seconds if the store does not answer. */
int dayfly_template_is_stale(const char *url, const char *name,
                             const struct dayfly_transfer_options *options);
/* Pulls the template if this host lacks it or has a stale copy. It decides under the template's
 * lock, so it does not overwrite a build that finishes in the meantime. It also succeeds if the
 * store has no such template. */
int dayfly_template_pull_if_stale(const char *url, const char *name,
                                  const struct dayfly_transfer_options *options);
/* Removes the template's manifest from the store. dayfly_store_prune then frees its chunks. */
int dayfly_store_remove_template(const char *url, const struct dayfly_transfer_options *options);

struct dayfly_prune_result {
    size_t size;
    uint64_t objects_removed, bytes_removed;
    uint64_t objects_kept;
};

/* Removes the chunks and indexes that no snapshot or template in the store's folder uses. It is
 * safe while other hosts push to that folder. `result` may be NULL. */
int dayfly_store_prune(const char *url, const struct dayfly_transfer_options *options,
                       struct dayfly_prune_result *result);

/* ---- A fork in steps, for children on other hosts ---- */

/* A snapshot whose files are open. It need not be stored under a name. */
typedef struct dayfly_snapshot dayfly_snapshot;

/* Takes the snapshot that a fork would start its children from. */
dayfly_snapshot *dayfly_snapshot_capture(dayfly_sandbox *sandbox);
/* Opens a snapshot by its name, or pulls it from a URL without giving it one. */
dayfly_snapshot *dayfly_snapshot_open(const char *name_or_url,
                                      const struct dayfly_transfer_options *options);
/* Starts children from the snapshot, as dayfly_fork does. Call it only once, because `options`
 * modifies the snapshot. */
int dayfly_snapshot_start(dayfly_snapshot *snapshot, const struct dayfly_fork_options *options,
                          dayfly_sandbox **children, size_t count);
/* Pushes the snapshot with its whole policy, so that other hosts can open it. This requires an
 * encryption key. When the snapshot is closed or this process ends, its files are removed from the
 * store, except the template's. `source` is the sandbox id to record in the manifest. Call it only
 * once. */
int dayfly_snapshot_lend(dayfly_snapshot *snapshot, const char *source, const char *url,
                         const struct dayfly_transfer_options *options);
/* Closes the snapshot, which may be NULL. Sandboxes that were started from it keep running. */
void dayfly_snapshot_close(dayfly_snapshot *snapshot);

/* ---- Diffs, merges, checkpoints and restores. docs/changes.md has the details. ---- */

/* Opens the snapshot that the sandbox was forked or created from. */
dayfly_snapshot *dayfly_snapshot_origin(dayfly_sandbox *sandbox);

/* The library owns these two structs, and later releases may append fields. */
struct dayfly_file_version {
    uint64_t size;
    uint32_t mode; /* st_mode, with the file's type */
    uint32_t uid, gid;
    const char *link_target; /* or NULL */
};

struct dayfly_difference {
    const char *path;                                 /* absolute; the guest chooses its bytes */
    const struct dayfly_file_version *before, *after; /* NULL where there is no such file */
};

typedef int dayfly_difference_fn(void *context, const struct dayfly_difference *difference);

/* Reports the files under `path` that differ from those of `since`. By default, `since` is the
 * sandbox's origin and `path` is the whole disk. */
int dayfly_diff(dayfly_sandbox *sandbox, dayfly_snapshot *since, const char *path,
                dayfly_difference_fn *report, void *context);
/* Gives the changes of text files as a patch for "git apply". Its names start at `path`. */
int dayfly_diff_patch(dayfly_sandbox *sandbox, dayfly_snapshot *since, const char *path,
                      dayfly_data_fn *take, void *context);

/* Makes in `to` the changes that lead from `since` to `from`, under `path` or on the whole disk,
 * and returns their number. To merge a fork, pass its origin and a capture of it. If `to` has
 * changed any of those files differently, this reports them all, changes nothing and fails with
 * EEXIST. */
int64_t dayfly_merge(dayfly_sandbox *to, dayfly_snapshot *since, dayfly_snapshot *from,
                     const char *path, dayfly_difference_fn *on_conflict, void *context);

/* Gives the sandbox the snapshot's processes, memory and disk, and leaves it running. It keeps its
 * id, labels, policy, TTL and ports, and all handles to it stay valid. The snapshot must have the
 * sandbox's size. If this fails, the sandbox goes on as before. */
int dayfly_restore(dayfly_sandbox *sandbox, dayfly_snapshot *snapshot);

/* A sandbox keeps this many checkpoints. Each further one pushes out the oldest. */
#define DAYFLY_CHECKPOINTS_MAX 100

struct dayfly_checkpoint {
    char id[24];
    uint64_t taken_ms; /* since 1970 */
};

typedef int dayfly_checkpoint_fn(void *context, const struct dayfly_checkpoint *checkpoint);

/* Takes a checkpoint. It is written to the disk after this returns, and ends with its sandbox. */
int dayfly_checkpoint_create(dayfly_sandbox *sandbox, struct dayfly_checkpoint *made);
/* Lists the sandbox's checkpoints, oldest first. */
int dayfly_checkpoint_list(dayfly_sandbox *sandbox, dayfly_checkpoint_fn *report, void *context);
dayfly_snapshot *dayfly_checkpoint_open(dayfly_sandbox *sandbox, const char *id);
/* The id "origin" stands for the sandbox's origin, which also holds on to files that it deletes. */
int dayfly_checkpoint_remove(dayfly_sandbox *sandbox, const char *id);

/* Marks a fork's child as one to keep, which the service then spares when it ends the others. */
int dayfly_promote(dayfly_sandbox *sandbox);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
#define DAYFLY_TTL_DEFAULT_MS UINT64_C(3600000)
