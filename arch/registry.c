/* The build defines PORT_<folder> for each folder of arch/ that it includes; a board's server has only its own. */
#include "arch/xtensa/xtensa.h"

extern const struct unspool_arch arch_x86_64, arch_i386, arch_aarch64, arch_arm, arch_cortex_m, arch_riscv64,
    arch_riscv32, arch_ppc64le, arch_ppc64, arch_ppc, arch_mips64el, arch_mips64, arch_mipsel, arch_mips,
    arch_mipsn32el, arch_mipsn32, arch_hppa;

const struct unspool_arch *const arch_registry[] = {
#ifdef PORT_x86
    &arch_x86_64,   &arch_i386,
#endif
#ifdef PORT_aarch64
    &arch_aarch64,
#endif
#ifdef PORT_arm
    &arch_arm,      &arch_cortex_m,
#endif
#ifdef PORT_riscv
    &arch_riscv64,  &arch_riscv32,
#endif
#ifdef PORT_powerpc
    &arch_ppc64le,  &arch_ppc64,        &arch_ppc,
#endif
#ifdef PORT_mips
    &arch_mips64el, &arch_mips64,       &arch_mipsel, &arch_mips, &arch_mipsn32el, &arch_mipsn32,
#endif
#ifdef PORT_parisc
    &arch_hppa,
#endif
#ifdef PORT_xtensa
    &arch_xtensa,   &arch_xtensa_call0,
#endif
    NULL,
};

const struct register_windows *arch_windows(const struct unspool_arch *arch)
{
#ifdef PORT_xtensa
    if (arch == &arch_xtensa)
        return &xtensa_windows;
#endif
    (void)arch;
    return NULL;
}
