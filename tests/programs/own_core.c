/* For PA-RISC, of which qemu-user writes no core: faults, and writes one to standard output from its handler. The notes
 * are laid out by the target's own headers. The stack, which grows up, is all the memory that it holds. */
#ifdef __hppa__
#include <asm/ptrace.h>
#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/procfs.h>
#include <ucontext.h>
#include <unistd.h>

extern void *__libc_stack_end;

static struct {
    Elf32_Ehdr header;
    Elf32_Phdr segments[2];
    Elf32_Nhdr note;
    char name[8];
    struct elf_prstatus status;
} core = {
    .header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS32, ELFDATA2MSB, EV_CURRENT},
               .e_type = ET_CORE,
               .e_machine = EM_PARISC,
               .e_version = EV_CURRENT,
               .e_phoff = sizeof core.header,
               .e_phentsize = sizeof(Elf32_Phdr),
               .e_phnum = 2},
    .note = {sizeof "CORE", sizeof core.status, NT_PRSTATUS},
    .name = "CORE",
};

static void write_core(int signal_number, siginfo_t *info, void *context)
{
    const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    struct user_regs_struct registers = {0};
    memcpy(registers.gr, machine->sc_gr, sizeof registers.gr);
    memcpy(registers.iaoq, machine->sc_iaoq, sizeof registers.iaoq);
    memcpy(&core.status.pr_reg, &registers, sizeof registers);
    core.status.pr_cursig = (short)signal_number;
    core.status.pr_pid = getpid();

    char *stack = (char *)((Elf32_Addr)__libc_stack_end & -4096U);
    Elf32_Word size = (Elf32_Word)((char *)info - stack), notes = (Elf32_Word)((char *)&core.note - (char *)&core);
    core.segments[0] = (Elf32_Phdr){.p_type = PT_NOTE, .p_offset = notes, .p_filesz = sizeof core - notes};
    core.segments[1] = (Elf32_Phdr){PT_LOAD, sizeof core, (Elf32_Addr)stack, 0, size, size, PF_R | PF_W, 1};
    _exit(write(STDOUT_FILENO, &core, sizeof core) < 0 || write(STDOUT_FILENO, stack, size) < 0);
}

__attribute__((noinline)) static int inner(volatile int *wild)
{
    return *wild;
}

__attribute__((noinline)) static int outer(volatile int *wild)
{
    return inner(wild) + 1;
}

int main(int argc, char **argv)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = write_core, .sa_flags = SA_SIGINFO}, NULL);
    return outer((int *)argv[argc]) + 1;
}
#endif
