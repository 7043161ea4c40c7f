/* Starts as musl does on MIPS: a call jumps over the words that the code then reads through the link register. */
    .set noreorder
    .text
    .globl __start
__start:
    bal 1f
    move $fp, $0
    .word 0, begins
1:  lw $25, 4($ra)
    jalr $25
    subu $sp, $sp, 16
    break

    .type begins, @function
begins:
    lw $2, 0($0)
    jr $ra
    nop
    .size begins, . - begins
