#include "guest/agent/modules.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <linux/major.h>
#include <linux/module.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"

#define INDEX_MAX (16 * MIB)

static const struct {
    const char *path;
    unsigned minor;
    mode_t mode;
} misc_devices[] = {
    {"/dev/net/tun", 200, 0666},
    {"/dev/fuse", 229, 0666},
    {"/dev/loop-control", 237, 0660},
};

static int load_file(int dir, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    int flags = strstr(path, ".ko.") ? MODULE_INIT_COMPRESSED_FILE : 0;

    if (fd < 0 || (syscall(SYS_finit_module, fd, "", flags) < 0 && errno != EEXIST))
        return error_errno(err, "cannot load %s", path);
    return 0;
}

/* The modules' file names sort in dependency order. */
int modules_load_early(struct error *err)
{
    AUTO(globfree) glob_t found = {0};

    glob("/modules/*.ko", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        TRY(load_file(AT_FDCWD, found.gl_pathv[i], err));
    return folder_remove(AT_FDCWD, "/modules", err);
}

int modules_enable_loading(struct error *err)
{
    mkdir("/dev/net", 0755);
    for (size_t i = 0; i < ARRAY_LEN(misc_devices); i++) {
        mknod(misc_devices[i].path, S_IFCHR, makedev(MISC_MAJOR, misc_devices[i].minor));
        if (chmod(misc_devices[i].path, misc_devices[i].mode) < 0)
            return error_errno(err, "cannot make %s", misc_devices[i].path);
    }
    return file_set(AT_FDCWD, "/proc/sys/kernel/modprobe", "/proc/1/exe", err);
}

struct name {
    char text[64];
};

/* Returns a module's name as the kernel writes it. `word` is that name or its file's path, and ends
 * at a colon or a space. */
static struct name name_of(const char *word)
{
    const char *slash = memrchr(word, '/', strcspn(word, ": \n"));
    const char *start = slash ? slash + 1 : word;
    struct name name;

    text_format(name.text, sizeof name.text, "%.*s", (int)strcspn(start, ".: \n"), start);
    for (char *dash; (dash = strchr(name.text, '-'));)
        *dash = '_';
    return name;
}

/* This spares the kernel unpacking a module only to find that it has it. */
static int load_unless_loaded(int tree, const char *path, struct error *err)
{
    char state[PATH_MAX];

    text_format(state, sizeof state, "/sys/module/%s/initstate", name_of(path).text);
    return access(state, F_OK) == 0 ? 0 : load_file(tree, path, err);
}

/* A line of modules.dep has a module's file, a colon, and the files that it needs. Each file needs
 * only those to its right. */
static int load_line(int tree, const char *line, struct error *err)
{
    AUTO_FREE char *files = strndup(line, strcspn(line, "\n"));

    if (!files)
        return error_errno(err, "cannot read modules.dep");
    for (char *space; (space = strrchr(files, ' ')); *space = '\0')
        TRY(load_unless_loaded(tree, space + 1, err));
    files[strcspn(files, ":")] = '\0';
    return load_unless_loaded(tree, files, err);
}

static const char *find_line(const struct blob *dependencies, const char *module)
{
    struct name wanted = name_of(module);

    for (const char *line = (char *)dependencies->data, *end; (end = strchr(line, '\n'));
         line = end + 1) {
        if (strcmp(name_of(line).text, wanted.text) == 0)
            return line;
    }
    return NULL;
}

/* A line of modules.alias is "alias PATTERN MODULE". */
static int load_aliased(int tree, const struct blob *dependencies, const char *wanted,
                        struct error *err)
{
    AUTO(blob_free) struct blob aliases = {0};
    bool found = false;

    TRY(file_read(tree, "modules.alias", INDEX_MAX, &aliases, err));
    for (char *words, *rest = (char *)aliases.data; (words = strsep(&rest, "\n"));) {
        const char *keyword = strsep(&words, " ");
        const char *pattern = strsep(&words, " ");
        bool matches = words && strcmp(keyword, "alias") == 0 && fnmatch(pattern, wanted, 0) == 0;
        const char *line = matches ? find_line(dependencies, words) : NULL;

        TRY(line ? load_line(tree, line, err) : 0);
        found |= line != NULL;
    }
    return found ? 0 : error_set(err, ENOENT, "there is no module %s", wanted);
}

int modules_probe(const char *wanted, struct error *err)
{
    AUTO(blob_free) struct blob dependencies = {0};
    char path[PATH_MAX];
    struct utsname kernel;

    uname(&kernel);
    text_format(path, sizeof path, "/lib/modules/%s", kernel.release);

    AUTO_CLOSE int tree = folder_open(AT_FDCWD, path);
    TRY(file_read(tree, "modules.dep", INDEX_MAX, &dependencies, err));

    const char *line = strpbrk(wanted, ":./") ? NULL : find_line(&dependencies, wanted);
    return line ? load_line(tree, line, err) : load_aliased(tree, &dependencies, wanted, err);
}
