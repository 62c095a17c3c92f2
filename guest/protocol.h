/* What the host and the agent say to each other. docs/agent.md tells the order.
 *
 * Snapshots keep old agents alive, so nothing here may change: a new need gets a new frame. */
#pragma once

#include "base/macros.h"

#define AGENT_PORT 1024
#define PROTOCOL_VERSION 1

/* The largest payload of a frame, and of a FRAME_EXEC. */
#define FRAME_MAX (64 * KIB)
#define FRAME_EXEC_MAX (2 * MIB)

/* How much input the host may send that the command has not yet been given. */
#define INPUT_WINDOW (256 * KIB)
/* While a command runs, the agent is never silent for longer. */
#define HEARTBEAT_MS 5000

#define TREE_DEPTH_MAX 256

/* Numbers are little-endian. Text has no closing NUL, except in a list of strings. */
struct frame_header {
    uint32_t size; /* of the payload that follows */
    uint16_t type;
    uint16_t version;
};

enum frame_type {
    FRAME_DONE = 1,   /* empty */
    FRAME_FAILED = 2, /* a uint32_t errno value, then text; the sender then closes */

    /* Requests. */
    FRAME_WAKE = 10,        /* struct wake, then the host name; none keeps it */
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
    FRAME_WAKE_COPY = 21,   /* as FRAME_WAKE, for a guest that has served before */
    FRAME_SEAL = 22,        /* empty; the last request of a bake */
    FRAME_WRITE = 23,       /* struct write, then strings; after FRAME_DONE, a tree follows */
    /* As FRAME_CONNECT, but never to a server that listens only on a loopback. */
    FRAME_CONNECT_OUTWARD = 24,

    /* From the host, while a command runs. */
    FRAME_INPUT = 30,     /* bytes */
    FRAME_INPUT_END = 31, /* empty */
    FRAME_SIGNAL = 32,    /* a uint32_t, for the command's process group */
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
};

struct wake {
    int64_t time_ns; /* since 1970 */
    uint8_t entropy[32];
};

struct window {
    uint16_t rows, columns;
};

enum {
    EXEC_INPUT = 1 << 0,
    EXEC_TERMINAL = 1 << 1,
    EXEC_DETACH = 1 << 2,
};

/* Its strings: the directory, the user (each may be empty), the arguments, then NAME=VALUEs. */
struct exec {
    uint64_t timeout_ms; /* 0 for none */
    uint32_t flags;
    uint32_t argument_count;
    struct window window;
    uint32_t reserved;
};

struct exit {
    uint8_t status; /* as a shell gives it */
    uint8_t signal; /* that ended it, or 0 */
    uint8_t timed_out;
    uint8_t reserved;
};

enum {
    WRITE_KEEP_MODE = 1 << 0, /* an entry's mode is only for a new file */
};

/* Its strings: the user, which may be empty, and the path. */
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
