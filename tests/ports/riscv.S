/* RISC-V idioms. Each function takes no argument, and exercise_shapes calls them all. */
#define FUNCTION(name) .balign 4; .type name, @function; name:
#define END(name) .size name, . - name

    .text
FUNCTION(leaf)
    addi a0, a0, 1
    ret
END(leaf)

/* What -msave-restore makes: libgcc's helpers build and remove the frame. */
FUNCTION(saves_by_helper)
    jal t0, __riscv_save_2
    li s0, 1
    li s1, 2
    call leaf
    add a0, s0, s1
    tail __riscv_restore_2
END(saves_by_helper)

/* This helper moves SP by an amount that it holds in a register. */
FUNCTION(saves_many_by_helper)
    jal t0, __riscv_save_10
    addi sp, sp, -32
    li s8, 1
    li s9, 2
    call saves_by_helper
    addi sp, sp, 32
    tail __riscv_restore_10
END(saves_many_by_helper)

/* What an outliner makes: a fragment that is linked through t0, and runs while its caller's ra is live. */
FUNCTION(fragment)
    addi a1, a1, 1
    addi a2, a2, 1
    jr t0
END(fragment)

FUNCTION(outlined_leaf)
    li a1, 0
    jal t0, fragment
    addi a1, a1, 2
    jal t0, fragment
    ret
END(outlined_leaf)

FUNCTION(full_sized)
    .option push
    .option norvc
    .option norelax
    addi sp, sp, -2032
    sd ra, 2024(sp)
    lui t0, 0xffffe
    add sp, sp, t0
    call outlined_leaf
    lui t0, 2
    add sp, sp, t0
    ld ra, 2024(sp)
    addi sp, sp, 2032
    tail leaf
    .option pop
END(full_sized)

    .globl exercise_shapes
FUNCTION(exercise_shapes)
    c.addi16sp sp, -32
    c.sdsp ra, 24(sp)
    c.sdsp s0, 16(sp)
    c.addi4spn s0, sp, 32
    call saves_many_by_helper
    lla a5, full_sized
    c.jalr a5
    c.li a0, 0
    c.ldsp ra, 24(sp)
    c.ldsp s0, 16(sp)
    c.addi16sp sp, 32
    c.jr ra
END(exercise_shapes)

    .section .note.GNU-stack, "", @progbits
