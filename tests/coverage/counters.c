/*
 * Linked into the instrumented programs, in place of clang's own start-up. Each process maps one
 * shared file of counters before `main`, so it is counted though it is later confined, changes its
 * user, calls _exit or is killed. One that cannot see the file, as inside a run, is left alone.
 */
#include <stdlib.h>
#include <unistd.h>

#ifndef COUNTERS_FOLDER
#define COUNTERS_FOLDER "counters"
#endif

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the names are clang's
int __llvm_profile_runtime;
void __llvm_profile_initialize_file(void);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

__attribute__((constructor)) static void map_counters(void)
{
    if (access(COUNTERS_FOLDER, X_OK) != 0)
        return;
    /* %c maps the file, and %m names it after the program. */
    setenv("LLVM_PROFILE_FILE", COUNTERS_FOLDER "/%c%m.profraw", 1);
    __llvm_profile_initialize_file();
    unsetenv("LLVM_PROFILE_FILE");
    unsetenv("__LLVM_PROFILE_RT_INIT_ONCE");
}
