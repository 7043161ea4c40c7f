/* MIPS idioms, in either ABI. Each function takes no argument, and exercise_shapes calls them all. */
#if _MIPS_SIM == _ABI64
#define SAVE sd
#define LOAD ld
#define ADDI daddiu
#define ADD daddu
#define SUB dsubu
#else
#define SAVE sw
#define LOAD lw
#define ADDI addiu
#define ADD addu
#define SUB subu
#endif
#define FUNCTION(name) .balign 8; .ent name; .type name, @function; name:
#define END(name) .end name; .size name, . - name

    .text
    .set noreorder
FUNCTION(leaf)
    jr $ra
    addiu $v0, $v0, 1
END(leaf)

/* The frame is made in a branch's slot, and removed in the return's. */
FUNCTION(frame_in_slots)
    li $v1, 1
    beqz $v1, 1f
    ADDI $sp, $sp, -32
    SAVE $ra, 24($sp)
    SAVE $s0, 16($sp)
    bal leaf
    li $s0, 7
    LOAD $ra, 24($sp)
    LOAD $s0, 16($sp)
1:  jr $ra
    ADDI $sp, $sp, 32
END(frame_in_slots)

/* Each slot belongs to its branch's target alone, so the frame outlives the first two. */
FUNCTION(likely)
    ADDI $sp, $sp, -32
    SAVE $ra, 24($sp)
    bal frame_in_slots
    nop
    LOAD $ra, 24($sp)
    move $v1, $ra
    beql $v1, $zero, 1f
    ADDI $sp, $sp, 32
    beql $v1, $zero, 1f
    ADDI $sp, $sp, 32
    li $v0, 3
    bnel $v1, $zero, 1f
    ADDI $sp, $sp, 32
    break
1:  jr $ra
    nop
END(likely)

/* An offset has 16 bits, so a large frame is made in two steps. */
FUNCTION(two_steps)
    ADDI $sp, $sp, -32752
    lui $v1, 1
    ori $v1, $v1, 0x2340
    SAVE $ra, 32744($sp)
    SUB $sp, $sp, $v1
    bal likely
    nop
    lui $v1, 1
    ori $v1, $v1, 0x2340
    ADD $sp, $sp, $v1
    LOAD $ra, 32744($sp)
    jr $ra
    ADDI $sp, $sp, 32752
END(two_steps)

/* Reads the pc with its return address in another register, and leaves by a tail call through t9. */
FUNCTION(tail_through_t9)
    move $v1, $ra
    bal 1f
    nop
1:  ADDI $t9, $ra, two_steps - 1b
    jr $t9
    move $ra, $v1
END(tail_through_t9)

/* As MIPS16 code calls a floating-point function: with no frame, and the return address in s2. */
FUNCTION(float_stub)
    move $s2, $ra
    jalr $v0
    move $t9, $v0
    jr $s2
    mfc1 $v0, $f0
END(float_stub)

    .globl exercise_shapes
FUNCTION(exercise_shapes)
    ADDI $sp, $sp, -32
    SAVE $ra, 24($sp)
    bal 1f
    nop
1:  ADDI $t9, $ra, tail_through_t9 - 1b
    jalr $t9
    SAVE $s2, 16($sp)
    bal 2f
    nop
2:  ADDI $v0, $ra, two_steps - 2b
    ADDI $t9, $ra, float_stub - 2b
    jalr $t9
    nop
    LOAD $s2, 16($sp)
    LOAD $ra, 24($sp)
    move $v0, $zero
    jr $ra
    ADDI $sp, $sp, 32
END(exercise_shapes)

    .section .note.GNU-stack, "", @progbits
