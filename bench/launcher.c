/* usage: bench-launcher MODE JAILER VMM BASE ID FILES SUBJECT [ROUTE BODY]...
 *
 * Does for the peer, Firecracker, what the keeper does for dayfly-vmm, with the same code for the
 * network, the cgroup and the agent. It links every file in the directory FILES into the jail,
 * starts the VMM there, and makes the API calls. The modes "bake" and "bake-pci" then provision the
 * guest as the template SUBJECT. "wake" wakes the guest and runs SUBJECT, a JSON array of words.
 * "wake-online" first lets the guest's packets out, and "wake-twice" runs the command a second
 * time. It prints when each step ended, as JSON.
 *
 * It then reads NUL-terminated scripts from stdin, runs each in the guest, and prints the output as
 * a JSON string. At the end of stdin, it removes everything that it created. */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/text.h"
#include "jailer/cgroup.h"
#include "keeper/vmm_client.h"
#include "net/network.h"
#include "sandbox/agent.h"
#include "sandbox/template/initrd.h"
#include "sandbox/template/provision.h"

#define USER 65000
#define USER_TEXT "65000"
#define TIMEOUT_MS 120000
#define RETRY_US 50
#define COMMAND_WORDS_MAX 8

enum {
    MODE = 1,
    JAILER,
    VMM,
    BASE,
    ID,
    FILES,
    SUBJECT,
    CALLS
};

static char **words;
static char jail_path[PATH_MAX];
static struct network network;
static int host_namespace;
static struct cgroup cgroup;
static pid_t vmm;
static int vmm_pidfd;
static json_t *marks;

static void mark(const char *name)
{
    json_object_set_new(marks, name, json_integer(clock_now()));
}

static bool mode_is(const char *name)
{
    return strcmp(words[MODE], name) == 0;
}

static void print_line(json_t *value)
{
    json_dumpf(value, stdout, JSON_ENCODE_ANY);
    putchar('\n');
    fflush(stdout);
}

/* Creates the jail, links the files into it, and returns a descriptor of its root. The API socket
 * gets its own directory, which start_vmm watches with inotify. */
static int populate_jail(struct error *err)
{
    text_format(jail_path, sizeof jail_path, "%s/%s/%s", words[BASE], basename(words[VMM]),
                words[ID]);

    AUTO_CLOSE int jail = folder_make(AT_FDCWD, jail_path, 0755, err);
    TRY(jail);
    AUTO_CLOSE int root = folder_make(jail, "root", 0755, err);
    TRY(root);
    AUTO_CLOSE int api = folder_make(root, "api", 0755, err);
    TRY(api);

    DIR *files = opendir(words[FILES]);
    bool failed = !files || fchown(api, USER, USER) < 0;
    for (struct dirent *file; !failed && (file = readdir(files));)
        failed =
            file->d_name[0] != '.' && linkat(dirfd(files), file->d_name, root, file->d_name, 0) < 0;
    if (failed)
        error_record_errno(err, "cannot furnish the jail");
    if (files)
        closedir(files);
    return failed ? -1 : fd_take(&root);
}

/* Sets up the sandbox's network and enters its namespace, so that the jailer inherits it. The tap
 * is made persistent and closed, because the peer opens it by name. */
static int enter_network(struct error *err)
{
    AUTO(policy_free) struct policy policy = {0};
    AUTO_JSON *document = json_pack("{ss}", "mode", "public");

    TRY(policy_load(&policy, document, err));
    TRY(network_open(&network, &policy, err));

    AUTO_CLOSE int inside = ioctl(network.sockets[0], SIOCGSKNS);
    if (ioctl(network.tap, TUNSETOWNER, USER) < 0 || ioctl(network.tap, TUNSETPERSIST, 1) < 0 ||
        setns(inside, CLONE_NEWNET) < 0)
        return error_errno(err, "cannot hand the network over");
    fd_close(&network.tap);
    return 0;
}

/* Lets the guest's packets out. That changes the host's settings, so it leaves the sandbox's
 * namespace first. */
static int connect_network(struct error *err)
{
    if (setns(host_namespace, CLONE_NEWNET) < 0)
        return error_errno(err, "cannot return to the host's network");
    return network_connect(&network, err);
}

/* Starts the jailer directly in its cgroup and in a new PID namespace. That is faster than having
 * the jailer set them up through its own flags. */
static int start_jailer(struct error *err)
{
    char *pci = mode_is("bake-pci") ? "--enable-pci" : NULL;
    char *arguments[] = {words[JAILER], "--id",    words[ID],    "--exec-file", words[VMM],
                         "--uid",       USER_TEXT, "--gid",      USER_TEXT,     "--chroot-base-dir",
                         words[BASE],   "--",      "--api-sock", "api/socket",  "--level",
                         "Error",       pci,       NULL};
    bool is_child;

    TRY(cgroup_plan(&cgroup, words[ID], CGROUP_UNDER_DAYFLY, err));
    TRY(cgroup_create(&cgroup, &(struct cgroup_limits){150, 4 * GIB, 64}, err));
    vmm = cgroup_fork(&cgroup, CLONE_NEWPID, &vmm_pidfd, &is_child, err);
    if (is_child) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        if (vmm == 0)
            execv(arguments[0], arguments);
        _exit(EXIT_FAILURE);
    }
    return vmm;
}

static int start_vmm(int root, struct error *err)
{
    /* The watcher is never closed, because closing it would wait for a kernel grace period. */
    int watcher = inotify_init1(IN_CLOEXEC);
    int64_t deadline = deadline_in_ms(TIMEOUT_MS);
    char path[PATH_MAX];
    int api;

    text_format(path, sizeof path, "%s/root/api", jail_path);
    if (inotify_add_watch(watcher, path, IN_CREATE) < 0)
        return error_errno(err, "cannot watch %s", path);
    TRY(start_jailer(err));

    struct pollfd events[] = {{watcher, POLLIN}, {vmm_pidfd, POLLIN}};
    if (poll(events, ARRAY_LEN(events), TIMEOUT_MS) <= 0 || events[1].revents)
        return error_set(err, EIO, "the jailer did not start the VMM");
    while ((api = socket_connect(root, "api/socket", SOCK_STREAM, err)) < 0 &&
           clock_now() < deadline)
        usleep(RETRY_US);
    return api;
}

static int make_calls(int api, struct error *err)
{
    for (char **call = words + CALLS; call[0] && call[1]; call += 2) {
        TRY(vmm_send(api, call[0], json_loads(call[1], 0, NULL), NULL, err));
        if (vmm_await(api, deadline_in_ms(TIMEOUT_MS), err) < 0)
            return error_wrap(err, "%s", call[0]);
    }
    return 0;
}

static int open_template(struct template *template, int root, struct error *err)
{
    AUTO(blob_free) struct blob bytes = {0};
    AUTO_CLOSE int store = home_open(HOME_TEMPLATES, err);

    TRY(store);
    TRY(template_open(template, store, words[SUBJECT], words[SUBJECT], err));

    AUTO_CLOSE int initrd = initrd_make(template, err);
    TRY(initrd);
    lseek(initrd, 0, SEEK_SET);
    TRY(file_read_fd(initrd, GIB, &bytes, err));
    TRY(file_replace(root, "initrd", bytes.data, bytes.size, err));
    return fchownat(root, "initrd", USER, USER, 0) < 0 ? error_errno(err, "initrd") : 0;
}

static int keep_output(void *stream, const void *data, size_t size)
{
    return fwrite(data, 1, size, stream) != size;
}

static int run(dayfly_sandbox *guest, const char *const *argv, FILE *output, struct error *err)
{
    struct dayfly_exec_options command = {sizeof command, .argv = argv, .on_stdout = keep_output,
                                          .on_stderr = keep_output, .context = output};
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);

    TRY(dayfly_exec(guest, &command, &result));
    return result.status ? error_set(err, EIO, "a command ended with status %d", result.status) : 0;
}

static int wake(dayfly_sandbox *guest, json_t *command, struct error *err)
{
    static char output[4 * KIB];
    FILE *unseen = fmemopen(output, sizeof output, "w");
    const char *argv[COMMAND_WORDS_MAX + 1] = {0};

    for (size_t i = 0; i < COMMAND_WORDS_MAX; i++)
        argv[i] = json_string_value(json_array_get(command, i));
    TRY(mode_is("wake-online") ? connect_network(err) : 0);
    TRY(agent_wake(guest, WAKE_FRESH, err));
    mark("awake");
    TRY(run(guest, argv, unseen, err));
    mark("finished");
    TRY(mode_is("wake-twice") ? run(guest, argv, unseen, err) : 0);
    mark("repeated");
    return 0;
}

static int serve_scripts(dayfly_sandbox *guest, struct error *err)
{
    AUTO_FREE char *script = NULL;
    size_t room = 0, size;

    for (bool first = true; getdelim(&script, &room, '\0', stdin) > 0; first = false) {
        AUTO_FREE char *printed = NULL;

        if (first)
            TRY(connect_network(err));

        FILE *output = open_memstream(&printed, &size);
        int result = run(guest, (const char *[]){"sh", "-ec", script, NULL}, output, err);
        fclose(output);
        if (result < 0)
            return error_wrap(err, "%s", printed);

        AUTO_JSON *text = json_string(printed);
        print_line(text);
    }
    return 0;
}

static int launch(struct error *err)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    AUTO_SANDBOX *guest = sandbox_allocate();
    bool baking = text_after(words[MODE], "bake") != NULL;
    AUTO_JSON *command = json_loads(words[SUBJECT], 0, NULL);
    int no_keeper[2];

    if (!guest || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, no_keeper) < 0)
        return error_errno(err, "cannot make a handle");
    guest->keeper = no_keeper[0];

    mark("started");
    TRY(guest->folder = populate_jail(err));
    if (baking)
        TRY(open_template(&template, guest->folder, err));
    TRY(enter_network(err));

    AUTO_CLOSE int api = start_vmm(guest->folder, err);
    TRY(api);
    TRY(make_calls(api, err));
    mark("restored");
    TRY(baking ? provision(guest, &template, &(struct progress){0}, err)
               : wake(guest, command, err));
    json_object_set_new(marks, "pid", json_integer(vmm));
    print_line(marks);
    return serve_scripts(guest, err);
}

int main(int argc, char **argv)
{
    struct error ignored;

    if (argc < CALLS)
        errx(EXIT_FAILURE,
             "usage: bench-launcher MODE JAILER VMM BASE ID FILES SUBJECT [ROUTE BODY]...");
    words = argv;
    marks = json_object();
    host_namespace = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    signal(SIGPIPE, SIG_IGN);

    int result = launch(last_error());
    if (vmm > 0 && kill(vmm, SIGKILL) == 0)
        waitpid(vmm, NULL, 0);
    network_release(&network);
    for (unsigned i = 0; i < cgroup.count; i++)
        cgroup_remove(cgroup.places[i].path, &ignored);
    folder_remove(AT_FDCWD, jail_path, &ignored);
    if (result < 0)
        errx(EXIT_FAILURE, "%s", dayfly_error_message());
    return EXIT_SUCCESS;
}
