#include "store/bake.h"

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/text.h"

#define BUILD_ID_SIZE 20
#define MICROCODE_VERSION "/sys/devices/system/cpu/cpu0/microcode/version"

const char *const bake_file_names[] = {"state", "memory", "disk"};

/* The linker puts the note that holds a program's hash right after the program headers. */
static int add_program(struct stamp *stamp, const char *label, const char *program,
                       struct error *err)
{
    static const struct {
        Elf64_Nhdr header;
        char owner[4];
    } note = {{sizeof note.owner, BUILD_ID_SIZE, NT_GNU_BUILD_ID}, "GNU"};
    AUTO_CLOSE int fd = installed_open(program, err);
    uint8_t start[2 * KIB] = {0};
    uint32_t id[BUILD_ID_SIZE / 4];

    TRY(fd);
    if (read(fd, start, sizeof start) < 0)
        return error_errno(err, "cannot read %s", program);

    const uint8_t *found = memmem(start, sizeof start - BUILD_ID_SIZE, &note, sizeof note);
    if (!found)
        return error_set(err, ENOEXEC, "%s has no build id", program);
    memcpy(id, found + sizeof note, sizeof id);
    text_append(stamp->text, sizeof stamp->text, "%s %08x%08x%08x%08x%08x\n", label,
                __builtin_bswap32(id[0]), __builtin_bswap32(id[1]), __builtin_bswap32(id[2]),
                __builtin_bswap32(id[3]), __builtin_bswap32(id[4]));
    return 0;
}

/* Adds the CPU's model and main features. The VMM makes the full comparison when it restores. */
static void add_cpu(struct stamp *stamp)
{
    unsigned model, features[4], unused;

    __cpuid(1, model, unused, features[0], features[1]);
    __cpuid_count(7, 0, unused, features[2], features[3], unused);
    text_append(stamp->text, sizeof stamp->text, "cpu %08x %08x %08x %08x %08x\n", model,
                features[0], features[1], features[2], features[3]);
}

/* A guest chooses its mitigations as it boots, from what the microcode and KVM offer at that time.
 * A host that is itself a VM has no microcode file, so there an update shows only in these CPUID
 * leaves. */
static void add_mitigations(struct stamp *stamp)
{
    unsigned intel[2], amd[3] = {0}, unused[3];
    AUTO(blob_free) struct blob microcode = {0};
    struct utsname host;
    struct error absent;

    /* __get_cpuid checks that a leaf exists, which costs a second trap on a nested host. Only the
     * last of these leaves can be absent. */
    __cpuid_count(7, 0, unused[0], unused[1], unused[2], intel[0]);
    __cpuid_count(7, 2, unused[0], unused[1], unused[2], intel[1]);
    __cpuid(0x80000008, unused[0], amd[0], unused[1], unused[2]);
    __get_cpuid(0x80000021, &amd[1], &unused[0], &amd[2], &unused[1]);
    uname(&host);
    text_append(stamp->text, sizeof stamp->text, "speculation %08x %08x %08x %08x %08x\nlinux %s\n",
                intel[0], intel[1], amd[0], amd[1], amd[2], host.release);
    if (file_read(AT_FDCWD, MICROCODE_VERSION, PAGE_BYTES, &microcode, &absent) == 0)
        text_append(stamp->text, sizeof stamp->text, "microcode %s", (char *)microcode.data);
}

static void add_baseline(struct stamp *stamp, enum cpu_level level)
{
    unsigned maker[3], unused;

    __cpuid(0, unused, maker[0], maker[2], maker[1]);
    text_append(stamp->text, sizeof stamp->text, "cpu %s %.*s\n", cpu_level_names[level],
                (int)sizeof maker, (const char *)maker);
}

int stamp_make(struct stamp *stamp, const struct template *template, struct error *err)
{
    stamp->text[0] = '\0';
    TRY(add_program(stamp, "vmm", INSTALLED_VMM, err));
    TRY(add_program(stamp, "agent", INSTALLED_HELPER("init"), err));
    TRY(add_program(stamp, "keeper", INSTALLED_HELPER("keeper"), err));
    if (template->cpu_level == CPU_HOST) {
        add_cpu(stamp);
        add_mitigations(stamp);
    } else {
        add_baseline(stamp, template->cpu_level);
    }
    /* A bake in which the start command is already running must not match this stamp. */
    if (template_defers_start(template))
        text_append(stamp->text, sizeof stamp->text, "start deferred\n");
    return 0;
}

static int stale(const struct template *template, struct error *err)
{
    return error_set(err, ESTALE, "template \"%s\" has no bake for this build and CPU",
                     template->spec.template_name);
}

int bake_open(const struct template *template, struct fd_list *files, struct error *err)
{
    AUTO(blob_free) struct blob stored = {0};
    struct stamp now;

    fd_list_close(files);
    TRY(stamp_make(&now, template, err));

    AUTO_CLOSE int folder = folder_open(template_bake_parent(template), TEMPLATE_BAKE);
    if (folder < 0)
        return errno == ENOENT ? stale(template, err) : error_errno(err, "cannot open the bake");
    if (file_read(folder, BAKE_STAMP, sizeof now.text, &stored, err) < 0)
        return err->code == ENOENT || err->code == EFBIG ? stale(template, err) : -1;
    if (strcmp((char *)stored.data, now.text) != 0)
        return stale(template, err);

    for (; files->count < BAKE_FILE_COUNT; files->count++) {
        files->fds[files->count] =
            openat(folder, bake_file_names[files->count], O_RDONLY | O_CLOEXEC);
        if (files->fds[files->count] < 0)
            return errno == ENOENT ? stale(template, err)
                                   : error_errno(err, "cannot open the bake");
    }
    return 0;
}

uint64_t bake_bytes(int folder)
{
    AUTO_CLOSE int bake = folder_open(folder, TEMPLATE_BAKE);
    uint64_t bytes = 0;

    for (size_t i = 0; i < BAKE_FILE_COUNT; i++)
        bytes += file_bytes_used(bake, bake_file_names[i]);
    return bytes;
}
