#include "base/filter_compiler.h"

#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <stdio.h>
#include <sys/mman.h>

static void check(int result, const char *step)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s failed with %d", step, result);
}

static void allow(scmp_filter_ctx filter, const struct call_list *list)
{
    for (const struct call *call = list->calls; call < list->calls + list->count; call++) {
        struct scmp_arg_cmp test = {call->argument, SCMP_CMP_MASKED_EQ, call->mask, call->value};
        uint32_t action = call->absent ? SCMP_ACT_ERRNO(ENOSYS) : SCMP_ACT_ALLOW;

        check(seccomp_rule_add_exact_array(filter, action, call->number, call->mask != 0, &test),
              "adding a rule");
    }
}

static void compile(const struct call_list *list)
{
    static const uint32_t binary_search = 2;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    int code = memfd_create("filter", 0);
    const char *name = list->filter;
    struct sock_filter step;
    size_t steps = 0;

    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "setting up");
    /* The kernel runs a new filter once for every system call number when it installs it, so a deep
     * filter makes each restore slower. */
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, binary_search), "setting up");
    allow(filter, list);
    check(seccomp_export_bpf(filter, code), "compiling");
    seccomp_release(filter);

    printf("\nstatic struct sock_filter %s_steps[] = {\n", name);
    for (; pread(code, &step, sizeof step, (off_t)(steps * sizeof step)) == sizeof step; steps++)
        printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    printf("};\nconst struct sock_fprog %s = {%zu, %s_steps};\n", name, steps, name);
    close(code);
}

int main(int argc, char **argv)
{
    if (argc != 2 || !freopen(argv[1], "w", stdout))
        errx(EXIT_FAILURE, "usage: %s OUTPUT", argv[0]);
    puts("#include <linux/filter.h>");
    for (const struct call_list *list = filter_lists; list->filter; list++)
        compile(list);
    return fclose(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
