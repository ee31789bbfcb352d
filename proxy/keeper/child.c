#include "proxy/keeper/child.h"

#include "common/file.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

void *child_share(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void child_close_descriptors(void)
{
    descriptors_let_go_of_stdio();
    dup2(STDOUT_FILENO, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
}

bool child_has_ended(pid_t pid, int *status)
{
    return pid && waitpid(pid, status, WNOHANG) == pid;
}

void child_kill_and_reap(pid_t pid)
{
    if (pid && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
}
