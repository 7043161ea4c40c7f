/* deny_ptrace UID COMMAND...: runs the command as that user, with every ptrace call failing as Yama would fail it. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    uid_t user = argc > 2 ? (uid_t)strtoul(argv[1], NULL, 10) : 0;
    if (argc > 2 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 && setgid(user) == 0 && setuid(user) == 0)
        execv(argv[2], argv + 2);
    perror("deny_ptrace");
    return 127;
}
