#include "tests/fuzz/support/scratch.h"

#include "common/file.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <unistd.h>

#define DEPTH_MAX 8

static char *folder;

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_one, DEPTH_MAX, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void)
{
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        folder = string_format("%s/eclusa-XXXXXX", parent ? parent : P_tmpdir);
        REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    return folder;
}

/* A file that is emptied and written again is sent to the disk at once; a new one is not. */
char *scratch_write(const char *name, struct slice contents)
{
    char *path = string_format("%s/%s", scratch_folder(), name);
    unlink(path);
    CLEANUP(descriptor_close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0 && file_write_all(fd, contents));
    return path;
}
