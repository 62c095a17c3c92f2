/* The messages between the host and the agent. docs/agent.md describes their order.
 *
 * Snapshots keep old agents running, so nothing here may change. Add a new frame type for a new
 * feature. */
#pragma once

#include "base/macros.h"

#define AGENT_PORT 1024
#define PROTOCOL_VERSION 1

/* The largest payload of an ordinary frame, and that of a FRAME_EXEC. */
#define FRAME_MAX (64 * KIB)
#define FRAME_EXEC_MAX (2 * MIB)

/* The most input bytes that the host may have sent but the command has not yet been given. */
#define INPUT_WINDOW (256 * KIB)
/* While a command runs, the agent sends a frame at least this often. */
#define HEARTBEAT_MS 5000

#define TREE_DEPTH_MAX 256

/* How much of a started process's output the agent keeps, and how much of its arguments. */
#define OUTPUT_KEPT MIB
#define PROCESS_COMMAND_MAX (4 * KIB)

/* Attributes are a file's extended attributes under "user.", without that prefix. These are the
 * most that one frame lists, and their size with each one's NUL. */
#define ATTRIBUTES_MAX 64
#define ATTRIBUTES_SIZE_MAX (4 * KIB)

/* The largest payload in the answer to a FRAME_CELL. */
#define FRAME_CELL_MAX (4 * MIB)

/* The directory of commands and relative paths, unless FRAME_DEFAULTS has named another. */
#define WORKSPACE "/workspace"

/* The header of every frame. Numbers are little-endian. Text has no terminating NUL, except in a
 * list of strings. */
struct frame_header {
    uint32_t size; /* the size of the payload that follows */
    uint16_t type;
    uint16_t version;
};

enum frame_type {
    FRAME_DONE = 1,   /* empty */
    FRAME_FAILED = 2, /* a uint32_t errno value, then text; the sender then closes */

    /* Requests from the host. Each comment describes the payload. */
    FRAME_WAKE = 10,        /* struct wake, then the host name if it is to change */
    FRAME_EXEC = 11,        /* struct exec, then strings */
    FRAME_ENVIRONMENT = 12, /* strings NAME=VALUE that all later commands get */
    FRAME_SYNC = 13,        /* empty */
    FRAME_PUT = 14,         /* a path; a tree follows */
    FRAME_GET = 15,         /* a path */
    FRAME_STAT = 16,        /* a path */
    FRAME_LIST = 17,        /* a path */
    FRAME_REMOVE = 18,      /* a path */
    FRAME_REMOVE_TREE = 19, /* a path */
    FRAME_CONNECT = 20,     /* a uint16_t TCP port; after FRAME_DONE, plain bytes both ways */
    FRAME_WAKE_COPY = 21,   /* as FRAME_WAKE, for a forked, stored or hibernated guest */
    FRAME_SEAL = 22,        /* empty; the last request of a bake */
    FRAME_WRITE = 23,       /* struct write, then strings; after FRAME_DONE, a tree follows */
    /* Works like FRAME_CONNECT, but never reaches a server that listens only on a loopback
     * address. */
    FRAME_CONNECT_OUTWARD = 24,
    FRAME_DEFAULTS = 25,      /* strings: the user, the directory, then NAME=VALUE variables */
    FRAME_STAT_DETAILED = 26, /* as FRAME_STAT, but FRAME_DETAILS precedes the entry */
    FRAME_LIST_DETAILED = 27, /* as FRAME_LIST, but FRAME_DETAILS precedes each entry */
    FRAME_GET_SPARSE = 28,    /* a file's path; the answer is a FRAME_EXTENT for each piece */

    /* From the host, while a command runs. */
    FRAME_INPUT = 30,     /* bytes */
    FRAME_INPUT_END = 31, /* empty */
    FRAME_SIGNAL = 32,    /* a uint32_t signal number, for the command's process group */
    FRAME_RESIZE = 33,    /* struct window */

    /* From the agent, while a command runs. */
    FRAME_STDOUT = 40,   /* bytes */
    FRAME_STDERR = 41,   /* bytes */
    FRAME_CREDIT = 42,   /* a uint32_t count of input bytes passed on; 0 is a heartbeat */
    FRAME_DETACHED = 43, /* the uint32_t process id */
    FRAME_EXIT = 44,     /* struct exit */

    /* Trees, in both directions. */
    FRAME_ENTRY = 50, /* struct entry, then its name */
    FRAME_DATA = 51,  /* a piece of a file, or all of a link's target */
    FRAME_END = 52,   /* empty; closes the latest open entry */

    /* From the agent, about a file. */
    /* struct details, then strings: the owner's name and a link's target. A newer agent goes on
     * with the group's name, the path that a link resolves to, and NAME=VALUE attributes. */
    FRAME_DETAILS = 53,
    FRAME_EXTENT = 54, /* a uint64_t offset, then the bytes there; the offsets only grow */

    /* Requests about started processes. All but the first hold a struct process_request. */
    FRAME_PROCESS_LIST = 60,
    FRAME_PROCESS_WAIT = 61,
    FRAME_PROCESS_READ = 62,
    FRAME_PROCESS_WRITE = 63, /* after FRAME_DONE, input follows */
    FRAME_PROCESS_SIGNAL = 64,
    FRAME_PROCESS_RESIZE = 65,

    /* More requests. */
    FRAME_PORTS = 66,       /* empty */
    FRAME_RENAME = 67,      /* strings: the old path and the new one */
    FRAME_LIST_TREE = 68,   /* a path */
    FRAME_GET_ARCHIVE = 69, /* a path */
    FRAME_WATCH = 70,       /* a path */
    FRAME_WATCH_TREE = 71,  /* a path */
    FRAME_CELL = 72,        /* struct cell, then strings: see there */

    /* Requests for diffs and merges. They see the root disk without what is mounted on it. */
    FRAME_HOLD = 73,          /* empty; stops every process but the agent */
    FRAME_RESOLVE = 74,       /* a path; a FRAME_DATA has it without links */
    FRAME_SURVEY = 75,        /* a path; the answer is FRAME_FILES */
    FRAME_DIGEST = 76,        /* strings: paths; a FRAME_DATA has each one's digest, or is empty */
    FRAME_GET_FROM_DISK = 77, /* as FRAME_GET_SPARSE */
    FRAME_APPLY = 78,         /* empty; after FRAME_DONE, steps follow, and then a FRAME_END */
    FRAME_STEP = 79, /* struct step, then strings: the path and a link's target; extents follow */

    /* From the agent, in answer to those requests. */
    FRAME_HEARTBEAT = 80, /* empty; is sent every HEARTBEAT_MS during a wait */
    FRAME_PROCESS = 81,   /* struct process_record, then strings: its arguments */
    FRAME_OUTPUT = 82,    /* struct output, then bytes */
    FRAME_LISTENER = 83,  /* struct listener */
    FRAME_CHANGE = 84,    /* struct change, then a path */
    FRAME_CELL_RESULT =
        85,              /* a uint32_t that is 1 for the cell's value; strings: type, data, ... */
    FRAME_CELL_END = 86, /* struct cell_end, then strings: an error's name, value and traceback */
    FRAME_CONTEXT = 87,  /* a name, and from a newer program a NUL and its directory */
    FRAME_FILES =
        88, /* for each file, struct file_facts and strings: its path and a link's target */

    /* More requests. */
    FRAME_HOME = 90,              /* a user, or nothing; a FRAME_DATA has the home directory */
    FRAME_WATCHER_OPEN = 91,      /* a path; a FRAME_DATA has the watcher's uint64_t id */
    FRAME_WATCHER_OPEN_TREE = 92, /* as FRAME_WATCHER_OPEN, with the directories below */
    FRAME_WATCHER_READ = 93,      /* an id; the answer is a FRAME_CHANGE for each new change */
    FRAME_WATCHER_CLOSE = 94,     /* an id */
};

struct wake {
    int64_t time_ns; /* nanoseconds since 1970 */
    uint8_t entropy[32];
};

struct window {
    uint16_t rows, columns;
};

enum {
    EXEC_INPUT = 1 << 0,
    EXEC_TERMINAL = 1 << 1,
    EXEC_DETACH = 1 << 2,
    /* Goes with EXEC_DETACH. An agent that would not keep the process's output refuses it. */
    EXEC_KEEP = 1 << 3,
    /* Goes with EXEC_DETACH. All the output and the exit follow FRAME_DETACHED, for as long as the
     * host listens. */
    EXEC_FOLLOW = 1 << 4,
};

/* The start of a FRAME_EXEC. These strings follow it: the directory and the user, which may each be
 * empty, then the arguments, then NAME=VALUE variables. */
struct exec {
    uint64_t timeout_ms; /* 0 means no timeout */
    uint32_t flags;
    uint32_t argument_count;
    struct window window;
    uint32_t reserved;
};

struct exit {
    uint8_t status; /* the exit status, as a shell reports it */
    uint8_t signal; /* the signal that killed the command, or 0 */
    uint8_t timed_out;
    uint8_t out_of_memory; /* an agent of release 0.1 always sends 0 */
};

enum {
    WRITE_KEEP_MODE = 1 << 0, /* an entry's mode applies only to a new file */
    /* A tar archive follows in place of a tree, and a third string names its top directory. */
    WRITE_ARCHIVE = 1 << 1,
    /* The third string is unused. Each further one sets the file's attribute NAME=VALUE, or else
     * removes those that start with it. */
    WRITE_ATTRIBUTES = 1 << 2,
};

/* The start of a FRAME_WRITE. Two strings follow it: the user, which may be empty, and the path. */
struct write {
    uint32_t flags;
    uint32_t reserved;
};

struct entry {
    uint64_t size;
    int64_t modified_ns;
    uint32_t mode; /* st_mode */
    uint32_t reserved;
};

struct details {
    uint32_t uid, gid;
};

enum {
    PROCESS_FOLLOW = 1 << 0, /* a read goes on until the process ends */
};

/* Each request uses the pid, and the members that its name suggests. */
struct process_request {
    uint32_t pid, flags;
    uint64_t offset;
    uint64_t timeout_ms; /* of a wait; 0 answers at once */
    uint32_t signal;
    struct window window;
};

enum {
    PROCESS_RUNNING = 1 << 0,
    PROCESS_TERMINAL = 1 << 1,
};

struct process_record {
    uint32_t pid, flags;
    struct exit exit;
    uint32_t reserved;
    int64_t started_ns; /* since 1970 */
    uint64_t duration_ms, cpu_ms;
    uint64_t output_start, output_end; /* the offsets of the output that is kept */
};

struct output {
    uint64_t offset; /* of the first byte; it skips ahead if output has been dropped */
    uint32_t is_stderr;
    uint32_t reserved;
};

struct listener {
    uint16_t family, port;
    uint8_t address[16];
};

enum change_kind {
    CHANGE_STARTED, /* comes first, once every later change will be seen */
    CHANGE_CREATED,
    CHANGE_MODIFIED,
    CHANGE_REMOVED,
    CHANGE_OVERFLOW, /* changes have been lost */
};

/* What more the agent knows of a creation or a removal. */
enum change_detail {
    DETAIL_NONE,
    DETAIL_RENAMED,
    DETAIL_WRITTEN,  /* the new file has contents already */
    DETAIL_REPLACED, /* the agent has written it in place of a file of that name */
};

struct change {
    uint32_t kind;
    uint16_t is_directory, detail;
};

enum cell_action {
    CELL_RUN,
    CELL_INTERRUPT,
    CELL_OPEN,
    CELL_CLOSE,
    CELL_LIST,
};

/* The start of a FRAME_CELL. Two strings follow it: the context and the code. They may be followed
 * by the directory of a new context, which may be empty, and by the cell's NAME=VALUE variables. */
struct cell {
    uint64_t timeout_ms; /* 0 means no timeout */
    uint32_t action;
    uint32_t reserved;
};

struct cell_end {
    uint32_t execution_count;
    uint8_t timed_out;
    uint8_t restarted; /* the context has lost its variables */
    uint16_t reserved;
};

#define FILE_DIGEST_SIZE 16

enum {
    FILE_NEEDS_DIGEST = 1 << 0, /* only the digest can tell whether the file has changed */
};

struct file_facts {
    uint64_t size; /* 0 for a directory, and a device's number for a device */
    uint64_t inode;
    int64_t changed_ns; /* its ctime */
    uint32_t mode;      /* st_mode, or 0 for a file that does not exist */
    uint32_t uid, gid, flags;
};

/* One change of a merge. */
struct step {
    struct file_facts before, after;
    uint64_t
        same_as; /* the number, from 1, of an earlier step whose file this is a link to; or 0 */
};
