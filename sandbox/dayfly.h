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
 * Threads. Any number of threads may call the library, also on one sandbox; only closing a handle
 * must not race with its use. The library never exits, prints or changes how signals are handled,
 * and leaves its caller no child process. */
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

/* An errno value. These have a meaning of their own:
 *   EINVAL     an argument is bad
 *   ENOENT     there is no such sandbox, template, snapshot or file
 *   ESRCH      the sandbox has ended or stopped since it was opened; the message says why
 *   EBUSY      the sandbox is paused, hibernated or stopped
 *   EBADMSG    a snapshot is damaged, or does not fit this host
 *   EREMOTEIO  a store cannot be reached, or fails; a later try may succeed
 *   EUCLEAN    a part of what a store holds is damaged or missing
 *   ETIMEDOUT  the guest does not answer
 *   EPROTO     the guest answered with nonsense */
int dayfly_error_code(void);
const char *dayfly_error_message(void);
/* What the user can do about it. May be empty. */
const char *dayfly_error_hint(void);

/* Fails, with a hint, unless /dev/kvm can run a stock Linux kernel. */
int dayfly_check_kvm(void);

/* Is told, a line at a time, how building or baking a template goes. */
typedef void dayfly_progress_fn(void *context, const char *line);

/* ---- Sandboxes ---- */

typedef struct dayfly_sandbox dayfly_sandbox;
typedef struct dayfly_berth dayfly_berth;
typedef struct dayfly_ceiling dayfly_ceiling;

/* A sandbox with no TTL is persistent, unless it is attached: only dayfly_kill removes it. If its
 * machine or its host dies it is stopped, and dayfly_wake boots it from its disk. */
#define DAYFLY_TTL_NONE UINT64_MAX

enum {
    /* The sandbox is destroyed when its handle is closed or this process ends. */
    DAYFLY_CREATE_ATTACHED = 1 << 0,
    /* Its cgroup goes under the caller's, not under Dayfly's own. */
    DAYFLY_CREATE_IN_CALLERS_CGROUP = 1 << 1,
    /* Boots from the snapshot's disk alone, as when its memory does not fit this host. */
    DAYFLY_CREATE_COLD = 1 << 2,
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
    /* A snapshot's name or URL, in place of a template. `labels` and `egress` change its own. */
    const char *snapshot;
    const struct dayfly_transfer_options *transfer; /* how to pull a snapshot that is at a URL */
    dayfly_berth *berth; /* where its keeper starts; the sandbox gets the berth's id */
};

/* Returns once the guest has answered. A template's first use builds and bakes it. */
dayfly_sandbox *dayfly_create(const struct dayfly_create_options *options);

/* `id` may be any prefix that fits one sandbox only. For one that has ended in the last day, the
 * error is ENOENT, and its message gives the cause. */
dayfly_sandbox *dayfly_open(const char *id);

/* As dayfly_open, but if the sandbox is being hibernated, this waits for that and then wakes it. */
dayfly_sandbox *dayfly_open_for_use(const char *id);

/* Frees the handle, which may be NULL. A sandbox that is not attached lives on. */
void dayfly_close(dayfly_sandbox *sandbox);

const char *dayfly_id(const dayfly_sandbox *sandbox);

enum {
    DAYFLY_HANDLE_LIVE,    /* the sandbox is running or paused, and the handle can be used */
    DAYFLY_HANDLE_DORMANT, /* the sandbox was hibernated or stopped when the handle was opened */
    DAYFLY_HANDLE_STALE,   /* the sandbox has hibernated, stopped or ended since then */
};

/* Waits for a hibernation or a wake that is under way, and returns one of the values above. */
int dayfly_settle(const dayfly_sandbox *sandbox);

/* Counts the requests through this handle that may have reached the guest, and the forks of it. A
 * call that has failed without raising the count had no effect, and can be made again. */
uint64_t dayfly_guest_requests(const dayfly_sandbox *sandbox);

/* Returns once nothing of the sandbox is left. A keeper that is silent for 10 s is killed. */
int dayfly_kill(dayfly_sandbox *sandbox);

/* A paused sandbox uses no CPU. Its clocks, its TTL and its commands' time-outs run on. */
int dayfly_pause(dayfly_sandbox *sandbox);
int dayfly_resume(dayfly_sandbox *sandbox);
/* Pauses the sandbox without first giving its guest a moment to sync its files. */
int dayfly_pause_at_once(dayfly_sandbox *sandbox);

/* Counts from now. */
int dayfly_set_ttl(dayfly_sandbox *sandbox, uint64_t ttl_ms);

/* Waits until nothing of the sandbox is left. Fails unless it was killed, ran out of time or
 * powered itself off. */
int dayfly_wait(dayfly_sandbox *sandbox);
/* A descriptor to poll, and for nothing else. It is readable once the sandbox is ending. */
int dayfly_wait_fd(const dayfly_sandbox *sandbox);

/* The library owns this, and later releases add to its end. */
struct dayfly_info {
    const char *id;
    const char *template_name;
    /* "running", "paused", "disk_full", "hibernated", "stopped" or "ended"; in a list also
     * "unresponsive" or "damaged". */
    const char *state;
    const char *const *labels; /* "KEY=VALUE", ending with NULL */
    uint64_t created;          /* seconds since 1970 */
    uint64_t ttl_left_ms;      /* or DAYFLY_TTL_NONE */
    uint64_t cpus, memory_mib, disk_mib;
    uint64_t cpu_used_ms;         /* in its whole life */
    uint64_t memory_used_bytes;   /* that it has to itself */
    uint64_t memory_shared_bytes; /* of its snapshot's, that it has read */
    uint64_t disk_used_bytes;     /* on the host */
    uint64_t keeper_pid, vmm_pid;
    uint64_t memory_peak_bytes;          /* in its whole life, shared pages included */
    uint64_t sent_bytes, received_bytes; /* by its guest, in its whole life */
    uint64_t cold_boots;                 /* each of which has lost the processes that it had */
    /* When and why it was last hibernated, stopped or ended; 0 and empty if it never was. */
    uint64_t ended;
    const char *cause;
    const char *console; /* of one that has ended, the last lines as plain text; or else empty */
    uint64_t serial;     /* of one that has ended; it grows from each end to the next */
};

/* Each callback's argument lasts only for that call. One that returns non-zero stops the work,
 * which then fails with ECANCELED. */
typedef int dayfly_info_fn(void *context, const struct dayfly_info *info);
typedef int dayfly_data_fn(void *context, const void *data, size_t size);

int dayfly_inspect(dayfly_sandbox *sandbox, dayfly_info_fn *report, void *context);
int dayfly_list(dayfly_info_fn *report, void *context);

/* The records of sandboxes that have ended in the last day. The list has the oldest first. */
int dayfly_inspect_ended(const char *id, dayfly_info_fn *report, void *context);
int dayfly_list_ended(dayfly_info_fn *report, void *context);
/* Lists only the records whose serial is higher. It does not sweep, so it is cheap to poll. */
int dayfly_list_ended_after(uint64_t serial, dayfly_info_fn *report, void *context);

/* The latest output of the guest's console and of its VMM. The guest chose these bytes. */
int dayfly_read_log(dayfly_sandbox *sandbox, dayfly_data_fn *take, void *context);

/* Removes what crashed sandboxes have left. Opening and listing do this too, and creating does
 * all of it up to 32 sandboxes, and a part beyond that. */
void dayfly_sweep(void);

/* When the steps of a create, a fork or a wake ended, in nanoseconds on CLOCK_MONOTONIC. The
 * library owns this. All are zero in a handle from dayfly_open. */
struct dayfly_timings {
    int64_t started, template_opened, keeper_started, restored, awake;
    int64_t parent_paused_for; /* a duration */
};

const struct dayfly_timings *dayfly_timings(const dayfly_sandbox *sandbox);

/* ---- Forks, snapshots and hibernation. docs/snapshots.md says what a copy inherits. ---- */

#define DAYFLY_FORK_MAX 256

/* As for a create. `labels` and `egress` change those of the parent. */
struct dayfly_fork_options {
    size_t size;
    uint64_t flags;
    uint64_t ttl_ms;
    const char *const *labels;
    const struct dayfly_egress *egress;
    dayfly_berth *const *berths; /* one for each child, or NULL */
};

/* Fills `children` with `count` handles, of copies from one instant. Either all are made or none.
 * The parent goes on as it was. */
int dayfly_fork(dayfly_sandbox *parent, const struct dayfly_fork_options *options,
                dayfly_sandbox **children, size_t count);

/* The snapshot is durable on return. Fails with EEXIST if the name is taken. */
int dayfly_snapshot_create(dayfly_sandbox *sandbox, const char *name);
/* Sandboxes that came from it run on. */
int dayfly_snapshot_remove(const char *name);

/* The library owns this. All but the name is empty or zero if the manifest cannot be read. */
struct dayfly_snapshot_info {
    const char *name, *template_name;
    const char *source; /* the id of the sandbox that it is of */
    uint64_t taken;     /* seconds since 1970 */
    uint64_t cpus, memory_mib, disk_mib;
    uint64_t layer_bytes; /* on the host, over the template's images; others may share them */
};

typedef int dayfly_snapshot_fn(void *context, const struct dayfly_snapshot_info *info);

int dayfly_snapshot_list(dayfly_snapshot_fn *report, void *context);

/* Stores the sandbox durably, and ends it for all its handles, which can still kill it. A handle
 * that is opened from then on can also inspect it. After a failure it goes on as it was. One that
 * is attached is refused with EBUSY. */
int dayfly_hibernate(dayfly_sandbox *sandbox);

/* As dayfly_open, but a sandbox that is hibernated, or on its way there, is brought back first, and
 * one that is stopped is booted from its disk. */
dayfly_sandbox *dayfly_wake(const char *id);

enum {
    /* A hibernated sandbox is booted from its disk too, and loses its processes. */
    DAYFLY_WAKE_COLD = 1 << 0,
};

struct dayfly_wake_options {
    size_t size;
    uint64_t flags;
    dayfly_progress_fn *progress;
    void *context;
    const dayfly_ceiling *ceiling; /* which its policy is cut down to */
    dayfly_berth *berth;           /* which must have the sandbox's id */
};

dayfly_sandbox *dayfly_wake_with(const char *id, const struct dayfly_wake_options *options);

/* ---- Berths. A scheduler runs a placeholder process in each allocation. That process starts the
 * keeper for whoever makes the sandbox, so the sandbox counts against the allocation, while its
 * files, its policy and its errors never pass through the scheduler. ---- */

/* For the placeholder: waits for the maker, and returns a handle once the sandbox has been made.
 * `name` is "dayfly-" and the first 18 characters of the id. Fails with ETIMEDOUT if no maker comes
 * in 90 seconds, or if `cancel_fd` becomes readable before one does. */
dayfly_sandbox *dayfly_berth_serve(const char *name, int cancel_fd);

/* For the maker: connects to the berth for that id. Fails with EAGAIN if it does not start in time.
 */
dayfly_berth *dayfly_berth_open(const char *id, uint64_t timeout_ms);
/* Returns once the placeholder watches its sandbox. If none was made, the placeholder exits. */
void dayfly_berth_close(dayfly_berth *berth);

/* ---- Commands ---- */

/* The most bytes that Linux takes in one argument, or in one NAME=VALUE. */
#define DAYFLY_ARGUMENT_MAX (128 * 1024 - 1)

enum {
    DAYFLY_EXEC_INPUT_FD = 1 << 0, /* stdin comes from `input_fd` */
    DAYFLY_EXEC_TERMINAL = 1 << 1, /* on a terminal; all its output is stdout */
    DAYFLY_EXEC_DETACH = 1 << 2,   /* do not wait for it, and drop its output */
};

struct dayfly_exec_options {
    size_t size;
    uint64_t flags;
    const char *const *argv; /* ending with NULL; no shell is involved */
    const char *const *env;  /* "NAME=VALUE", ending with NULL */
    const char *cwd;         /* default /workspace */
    const char *user;        /* a name or a number; default root */
    uint64_t timeout_ms;     /* then it is killed, with all that it started; default none */
    const void *input;       /* stdin; default empty */
    size_t input_size;
    dayfly_data_fn *on_stdout, *on_stderr; /* NULL drops it */
    void *context;
    int input_fd;
    uint16_t rows, columns;
};

struct dayfly_exec_result {
    size_t size;
    int status; /* as a shell gives it: 126, 127, or 128 plus a signal; 124 if it timed out */
    int signal; /* that ended it, or 0 */
    int timed_out;
    int pid; /* in the guest, of a command that was detached */
    uint64_t duration_us;
};

/* Runs a command to its end. A command that fails is no failure of this call. */
int dayfly_exec(dayfly_sandbox *sandbox, const struct dayfly_exec_options *options,
                struct dayfly_exec_result *result);

/* The same in steps, for callers that signal or resize. `options->input` and the sandbox must last
 * until the command is closed. */
typedef struct dayfly_command dayfly_command;

dayfly_command *dayfly_command_start(dayfly_sandbox *sandbox,
                                     const struct dayfly_exec_options *options);
/* Moves the streams until the command ends. Call it once. */
int dayfly_command_wait(dayfly_command *command, struct dayfly_exec_result *result);
/* These two are safe in a signal handler. They take effect during dayfly_command_wait. */
void dayfly_command_signal(dayfly_command *command, int signal);
void dayfly_command_resize(dayfly_command *command, uint16_t rows, uint16_t columns);
/* Kills the command and all that it started, unless it has ended or is detached. */
void dayfly_command_close(dayfly_command *command);

/* ---- Files. A relative path in the guest starts at /workspace. ---- */

/* Copies a file or a tree: into the destination if that is a directory or ends in a slash, and
 * else under that name. Missing parents are made, and each file appears whole or not at all.
 * A file that is replaced keeps its owner and its extended attributes, and takes the source's mode.
 * A copy in of a single file is written through a link that is in its place.
 * A copy out writes nothing outside its destination, and stops with EFBIG once it has taken more
 * than the sandbox's disk and memory could hold. It refuses a destination that is itself a link,
 * unless that ends in a slash. It applies the caller's umask, and leaves out every link that could
 * lead out of the copied tree. */
int dayfly_copy_in(dayfly_sandbox *sandbox, const char *host_path, const char *guest_path);
int dayfly_copy_out(dayfly_sandbox *sandbox, const char *guest_path, const char *host_path);

enum {
    DAYFLY_COPY_ALL_LINKS = 1 << 0, /* makes every link, wherever the guest has pointed it */
};

struct dayfly_copy_options {
    size_t size;
    uint64_t flags;
    dayfly_progress_fn *progress; /* is told of each link that is left out */
    void *context;
};

int dayfly_copy_out_with(dayfly_sandbox *sandbox, const char *guest_path, const char *host_path,
                         const struct dayfly_copy_options *options);

/* Points `*data` at the next piece, which must last until the next call, and returns its size: 0 at
 * the end, or negative to stop the work. */
typedef int64_t dayfly_source_fn(void *context, const void **data);

enum {
    DAYFLY_WRITE_MODE = 1 << 0, /* `mode` is given */
};

struct dayfly_write_options {
    size_t size;
    uint64_t flags;
    const void *data; /* the contents; default empty */
    size_t data_size;
    dayfly_source_fn *next; /* gives the contents in pieces, in place of `data` */
    void *context;
    /* A name or a number. It then owns the file, and the folders that are made for it. */
    const char *user;
    uint64_t mode; /* up to 0777 */
};

/* Writes one file, which appears whole or not at all, and makes missing parents. If `path` is a
 * symbolic link, it writes the file at the end of the chain. A file that is replaced keeps its
 * extended attributes, and its mode and owner unless they are given. A new file is root's, with
 * mode 0644. Fails with ENOTSUP for what the agent of an old snapshot cannot do. */
int dayfly_write(dayfly_sandbox *sandbox, const char *path,
                 const struct dayfly_write_options *options);
/* Short forms of dayfly_write, with a mode and no user. */
int dayfly_write_file(dayfly_sandbox *sandbox, const char *path, const void *data, size_t size,
                      uint32_t mode);
int dayfly_write_stream(dayfly_sandbox *sandbox, const char *path, dayfly_source_fn *next,
                        void *context, uint32_t mode);
int dayfly_read_file(dayfly_sandbox *sandbox, const char *path, dayfly_data_fn *take,
                     void *context);

/* Gets the size that the guest reports for the open file. The bytes may still be more or fewer. */
typedef int dayfly_size_fn(void *context, uint64_t size);

/* Does what dayfly_read_file does, and calls `note_size` before the first bytes. */
int dayfly_read_sized_file(dayfly_sandbox *sandbox, const char *path, dayfly_size_fn *note_size,
                           dayfly_data_fn *take, void *context);

/* The library owns this. A link is described itself, not its target. */
struct dayfly_entry {
    const char *name;
    uint64_t size;
    int64_t modified_ns; /* since 1970 */
    uint32_t mode;       /* as st_mode */
};

typedef int dayfly_entry_fn(void *context, const struct dayfly_entry *entry);

int dayfly_stat(dayfly_sandbox *sandbox, const char *path, dayfly_entry_fn *report, void *context);
int dayfly_list_directory(dayfly_sandbox *sandbox, const char *path, dayfly_entry_fn *report,
                          void *context);

enum {
    DAYFLY_REMOVE_RECURSIVE = 1 << 0,
};

int dayfly_remove(dayfly_sandbox *sandbox, const char *path, uint64_t flags);

/* ---- The network. docs/network.md has the rules' forms and what they mean. ---- */

enum {
    DAYFLY_EGRESS_UNCHANGED, /* public for a new sandbox; ALLOWED if there are rules that allow */
    DAYFLY_EGRESS_PUBLIC,
    DAYFLY_EGRESS_NONE,
    DAYFLY_EGRESS_ALLOWED, /* only what a rule allows */
};

#define DAYFLY_UNLIMITED UINT64_MAX

/* A mode replaces the rules that allow. Denials stay until they are removed, and `deny` adds to
 * those that are left. Whatever else is zero stays as it is. The lists end with NULL. */
struct dayfly_egress {
    size_t size;
    uint64_t mode;
    const char *const *allow;
    const char *const *allow_files;
    const char *const *deny;
    const char *proxy; /* a URL; empty for none */
    uint64_t rate;     /* bytes each second, or DAYFLY_UNLIMITED */
    uint64_t quota;    /* bytes in all, or DAYFLY_UNLIMITED */
    /* Denials to remove. One that the policy does not have fails with EINVAL. */
    const char *const *remove_deny;
    uint64_t clear_deny; /* not zero to remove them all */
    /* Asking for more than this allows fails with EACCES. What is inherited is cut down to it. */
    const dayfly_ceiling *ceiling;
};

enum {
    DAYFLY_CEILING_ALLOW_PROXIES = 1 << 0, /* a policy may name a proxy */
};

/* Makes a limit for other policies. `widest` is the most that they may allow, and also the default.
 * `private_rules` ends with NULL, and has the private addresses that they may allow besides. */
dayfly_ceiling *dayfly_ceiling_make(const struct dayfly_egress *widest,
                                    const char *const *private_rules, uint64_t flags);
void dayfly_ceiling_free(dayfly_ceiling *ceiling);
/* Cuts the present policy of a live sandbox down to the ceiling. */
int dayfly_ceiling_apply(const dayfly_ceiling *ceiling, dayfly_sandbox *sandbox);

/* Returns once the policy is in force. A bad one changes nothing. */
int dayfly_egress_set(dayfly_sandbox *sandbox, const struct dayfly_egress *egress);

/* The library owns this. */
struct dayfly_egress_info {
    const char *mode; /* "public", "none" or "allow" */
    const char *const *allow;
    const char *const *deny;
    const char *proxy;    /* without its password; may be empty */
    uint64_t rate, quota; /* 0 for none */
    const char *address;  /* that the guest is translated to */
    uint64_t sent_bytes, received_bytes;
    uint64_t gateway_pid; /* 0 until the guest's first packet */
    int cut_off;          /* its gateway has ended, and all is refused until a policy is set */
};

typedef int dayfly_egress_fn(void *context, const struct dayfly_egress_info *info);

int dayfly_egress_inspect(dayfly_sandbox *sandbox, dayfly_egress_fn *report, void *context);

/* The library owns this. What an event lacks is empty or zero. */
struct dayfly_event {
    uint64_t time_ms; /* since 1970 */
    const char *kind; /* "lookup", "connect", "close" or "notice" */
    const char *protocol, *name, *address, *reason;
    uint64_t port;
    uint64_t sent, received;
    int denied;
};

typedef int dayfly_event_fn(void *context, const struct dayfly_event *event);

enum {
    DAYFLY_LOG_FOLLOW = 1 << 0, /* go on until the sandbox ends */
};

int dayfly_egress_log(dayfly_sandbox *sandbox, uint64_t flags, dayfly_event_fn *report,
                      void *context);

/* Leads a port of the host's 127.0.0.1 to a TCP port of the guest, while the sandbox lives.
 * A `host_port` of 0 takes a free one. Returns the host's port. */
int dayfly_port_open(dayfly_sandbox *sandbox, uint16_t guest_port, uint16_t host_port);
int dayfly_port_close(dayfly_sandbox *sandbox, uint16_t guest_port);

/* Returns a socket, which does not block, that is connected to a TCP port of the guest. */
int dayfly_connect(dayfly_sandbox *sandbox, uint16_t guest_port);
/* Connects only to a server that listens on the guest's outward address, and not to one on its
 * loopback. Fails with ENOTSUP if the guest's agent is too old to tell them apart. */
int dayfly_connect_outward(dayfly_sandbox *sandbox, uint16_t guest_port);

/* ---- Templates ---- */

enum {
    DAYFLY_BUILD_NO_BAKE = 1 << 0, /* leave the bake, which needs KVM, to the first use */
    DAYFLY_BUILD_REFRESH = 1 << 1, /* fetch the packages even if a template has them already */
};

/* With no recipe, a name that Dayfly ships gets its own recipe, and any other starts as "base".
 * The other options override the recipe. */
struct dayfly_build_options {
    size_t size;
    uint64_t flags;
    const char *recipe; /* a file; see docs/templates.md */
    const char *image;  /* an OCI image, in place of Debian */
    const char *rootfs; /* a tarball, in place of Debian */
    uint64_t cpus, memory_mib, disk_mib;
    dayfly_progress_fn *progress;
    void *context;
    const char *cpu;         /* "host", or a baseline: "x86-64-v2", "x86-64-v3" or "x86-64-v4" */
    const char *recipe_text; /* in place of a file; its paths on the host must be absolute */
};

/* Sandboxes of a template that is replaced or removed run on. A failed build changes nothing. */
int dayfly_template_build(const char *name, const struct dayfly_build_options *options);
/* Builds it again as it was, with today's packages, image and downloads. `flags` is 0 or
 * DAYFLY_BUILD_NO_BAKE. */
int dayfly_template_update(const char *name, uint64_t flags, dayfly_progress_fn *progress,
                           void *context);
int dayfly_template_bake(const char *name, dayfly_progress_fn *progress, void *context);
/* Does ahead of time what a template's first use would do: builds it if Dayfly ships it and it is
 * missing, and bakes it unless it has a bake that fits. */
int dayfly_template_prepare(const char *name, dayfly_progress_fn *progress, void *context);
int dayfly_template_remove(const char *name);

/* The library owns this. */
struct dayfly_template_info {
    const char *name;
    uint64_t built; /* seconds since 1970 */
    uint64_t cpus, memory_mib, disk_mib;
    int baked;        /* for this build and this CPU */
    uint64_t fetched; /* when its packages were; earlier than `built` if it has borrowed them */
};

typedef int dayfly_template_fn(void *context, const struct dayfly_template_info *info);

int dayfly_template_list(dayfly_template_fn *report, void *context);

/* ---- Moving them between hosts. docs/transfer.md has the URLs and the variables. ---- */

enum {
    DAYFLY_TRANSFER_REPAIR = 1 << 0, /* a push also sends what the store seems to have */
    /* A snapshot that arrives keeps its rules for private addresses, its proxy and the service's
     * labels. Otherwise they are dropped, and `progress` is told. */
    DAYFLY_TRANSFER_TRUST = 1 << 1,
};

struct dayfly_transfer_options {
    size_t size;
    uint64_t flags;
    dayfly_progress_fn *progress;
    void *context;
    /* A file of 64 hexadecimal digits. What leaves is encrypted with that key, and what arrives
     * must have been. A key that does not fit, or the lack of one, fails with EKEYREJECTED. */
    const char *key_file;
    /* An existing file in which transfers share the S3 credentials that they have looked up. All
     * that use it must have the same environment. It holds secrets, so a memfd suits it best. */
    const char *credentials_cache;
};

struct dayfly_transfer_result {
    size_t size;
    uint64_t bytes_moved, chunks_moved;
    uint64_t chunks_skipped; /* that the other side had, of files that it did not have whole */
    char name[64];           /* on this host */
    char url[1024];          /* empty for a stream */
};

/* What arrives is checked and durable on return, and a failure publishes nothing. With a NULL
 * `name` it keeps the one that it has. A snapshot's must be free, while a template replaces one.
 * `result` may be NULL. */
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
 * not or there is none. A template that was pulled follows the store. One that was built here gives
 * way only to one that was pushed later. Fails within seconds if the store does not answer. */
int dayfly_template_is_stale(const char *url, const char *name,
                             const struct dayfly_transfer_options *options);
/* Pulls the template if this host lacks it or its copy is stale. That is decided under the
 * template's lock, so a build that ends meanwhile is kept. It succeeds if the store has none. */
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
/* Starts children, as dayfly_fork does. Call it once, since `options` changes the snapshot. */
int dayfly_snapshot_start(dayfly_snapshot *snapshot, const struct dayfly_fork_options *options,
                          dayfly_sandbox **children, size_t count);
/* Pushes the snapshot with its whole policy, for other hosts to open. That needs a key. All but the
 * template's files leave the store again when the snapshot is closed or this process ends. `source`
 * is the id that its manifest gets. Call it once. */
int dayfly_snapshot_lend(dayfly_snapshot *snapshot, const char *source, const char *url,
                         const struct dayfly_transfer_options *options);
/* Sandboxes that came from it run on. `snapshot` may be NULL. */
void dayfly_snapshot_close(dayfly_snapshot *snapshot);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
