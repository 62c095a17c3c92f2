#include "jailer/oom.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"

#define OWN_SCORE "/proc/self/oom_score_adj"

int oom_set_score(pid_t pid, int score, struct error *err)
{
    char path[48] = OWN_SCORE, text[16];

    if (pid != 0)
        text_format(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    text_format(text, sizeof text, "%d", score);
    return file_set(AT_FDCWD, path, text, err);
}

void oom_protect_self(void)
{
    AUTO(blob_free) struct blob score = {0};
    struct error ignored;

    if (file_read(AT_FDCWD, OWN_SCORE, KIB, &score, &ignored) == 0 &&
        strtol((char *)score.data, NULL, 10) > OOM_SCORE_LAST)
        oom_set_score(0, OOM_SCORE_LAST, &ignored);
}
