#include "vmm/command_line.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "vmm/windows.h"

#define DEFAULT_ARGS                                                                   \
    "reboot=k panic=1 nomodule 8250.nr_uarts=0 i8042.noaux i8042.nomux i8042.dumbkbd " \
    "swiotlb=noforce"

/* Returns the length of the kernel's part of `args`. Whatever follows a lone "--" is for init. */
static size_t kernel_part(const char *args)
{
    bool quoted = false;
    size_t at = 0;

    for (; args[at]; at++) {
        quoted ^= args[at] == '"';
        if (!quoted && (at == 0 || args[at - 1] == ' ') && text_after(args + at, "--") &&
            (args[at + 2] == ' ' || !args[at + 2]))
            break;
    }
    return at;
}

/* Appends `length` bytes of `words`, after a space if needed. Returns false if they do not fit. */
static bool add(char *line, const char *words, size_t length)
{
    size_t used = strlen(line);
    bool apart = used == 0 || length == 0 || line[used - 1] == ' ';

    return text_append(line, COMMAND_LINE_SIZE, "%s%.*s", apart ? "" : " ", (int)length, words);
}

static bool add_root(char *line, const struct drive_config *drive)
{
    bool by_uuid = drive->partuuid && drive->partuuid[0];
    char words[128];

    text_format(words, sizeof words, "root=%s%s %s", by_uuid ? "PARTUUID=" : "/dev/vda",
                drive->partuuid ?: "", drive->read_only ? "ro" : "rw");
    return !drive->is_root || add(line, words, strlen(words));
}

static bool add_device(char *line, const struct config *config, unsigned index)
{
    char word[64];

    text_format(word, sizeof word, "virtio_mmio.device=%uK@%#x:%u",
                (unsigned)(MMIO_WINDOW_SIZE / KIB),
                (unsigned)window_address(windows_lay_out(config->split_windows), index),
                IRQ_VIRTIO + index);
    return add(line, word, strlen(word));
}

/* If two arguments conflict, the later one wins, so the VMM's arguments follow the user's. */
int command_line_compose(char line[COMMAND_LINE_SIZE], const struct config *config,
                         unsigned device_count, struct error *err)
{
    static const char no_pci[] = "pci=off";
    const char *args = config->boot_args ?: DEFAULT_ARGS;
    size_t split = kernel_part(args);

    line[0] = '\0';

    bool fits = add(line, args, split) && add(line, no_pci, strlen(no_pci)) &&
                add_root(line, &config->drives[0]);
    for (unsigned i = 0; i < device_count; i++)
        fits = fits && add_device(line, config, i);
    if (!fits || !add(line, args + split, strlen(args + split)))
        return error_set(err, E2BIG, "with the devices, the command line passes %d bytes",
                         BOOT_ARGS_MAX);
    return 0;
}
