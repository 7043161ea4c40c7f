/* old_kernel PROGRAM [ARGS...]: runs an x86-64 program without the system calls and ptrace requests that came after
 * Linux 4.4, and without those that a small kernel's configuration leaves out. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL_IF(test, value, error) \
    BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))

int main(int argc, char **argv)
{
    struct sock_filter rules[] = {
        LOAD(nr),
        FAIL_IF(BPF_JGT, SYS_mlock2, ENOSYS),
        FAIL_IF(BPF_JEQ, SYS_process_vm_readv, ENOSYS),
        FAIL_IF(BPF_JEQ, SYS_process_vm_writev, ENOSYS),
        FAIL_IF(BPF_JEQ, SYS_kcmp, ENOSYS),
        FAIL_IF(BPF_JEQ, SYS_memfd_create, ENOSYS),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 3),
        LOAD(args[0]),
        FAIL_IF(BPF_JGT, PTRACE_SECCOMP_GET_FILTER, EIO),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};
    if (argc > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execv(argv[1], argv + 1);
    perror("old_kernel");
    return 1;
}
