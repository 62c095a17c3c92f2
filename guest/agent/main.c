/* dayfly-init: PID 1 of a guest, and the agent that the host talks to. */
#include <string.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <termios.h>

#include "base/log.h"
#include "guest/agent/boot.h"
#include "guest/agent/defaults.h"
#include "guest/agent/modules.h"
#include "guest/agent/process.h"
#include "guest/agent/reaper.h"
#include "guest/agent/server.h"
#include "guest/agent/wake.h"

/* The agent has the highest priority, because it must respond however busy the commands keep the
 * guest. */
#define AGENT_NICENESS (-20)

static int start(struct error *err)
{
    setpriority(PRIO_PROCESS, 0, AGENT_NICENESS);
    TRY(boot_system(err));
    defaults_load();
    TRY(reaper_open(err));
    TRY(groups_init(err));
    TRY(processes_init(err));
    TRY(wake_init(err));
    return server_start(err);
}

int main(int argc, char **argv)
{
    struct error err;

    log_init("dayfly-init", LOG_INFO);
    /* The kernel asks for a module as it would ask modprobe: with "-q -- NAME". */
    if (getpid() != 1 && argc == 4 && strcmp(argv[2], "--") == 0)
        return modules_probe(argv[3], &err) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    if (getpid() != 1) {
        log_error("this program runs only as the first process of a guest");
        return EXIT_FAILURE;
    }
    if (start(&err) == 0)
        reaper_run();
    log_failure(&err);
    tcdrain(STDERR_FILENO);
    return reboot(RB_POWER_OFF);
}
