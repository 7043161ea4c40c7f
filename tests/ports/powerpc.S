/* PowerPC idioms, in either ABI. Each function takes no argument, and exercise_shapes calls them all. */
#if _CALL_ELF == 2
    .abiversion 2
#define FUNCTION(name) .balign 16; .type name, @function; name: .L.##name:
#define WITH_TOC(name) addis 2, 12, .TOC. - name@ha; addi 2, 2, .TOC. - name@l; .localentry name, . - name
#define CALL_POINTER mtctr 12; std 2, 24(1); bctrl; ld 2, 24(1)
#else
#define FUNCTION(name)                                                                              \
    .section ".opd", "aw"; .balign 8; name: .quad .L.##name, .TOC.@tocbase, 0; .text; .balign 16; \
    .type name, @function; .L.##name:
#define WITH_TOC(name)
#define CALL_POINTER ld 0, 0(12); mtctr 0; std 2, 40(1); ld 2, 8(12); bctrl; ld 2, 40(1)
#endif
#define END(name) .long 0; .byte 0, 0, 0, 1, 128, 2, 0, 0; .size name, . - .L.##name

    .text
FUNCTION(leaf)
    addi 3, 3, 1
    cmpdi 3, 0
    beqlr
    blr
END(leaf)

/* The back chain here is the caller's, and the LR slot holds an older return address. */
FUNCTION(leaf_in_red_zone)
    std 31, -8(1)
    li 31, 5
    mtctr 31
1:  addi 31, 31, 1
    bdnz 1b
    ld 31, -8(1)
    blr
END(leaf_in_red_zone)

/* A frame, and yet LR is never saved. */
FUNCTION(leaf_with_frame)
    stdu 1, -400(1)
    std 3, 200(1)
    addi 1, 1, 400
    blr
END(leaf_with_frame)

/* The frame is made before LR is saved, and LR comes back before the frame goes. */
FUNCTION(half_built)
    stdu 1, -128(1)
    mflr 0
    std 0, 144(1)
    bl leaf_in_red_zone
    ld 0, 144(1)
    mtlr 0
    li 0, 0
    ld 1, 0(1)
    b leaf
END(half_built)

FUNCTION(reads_the_pc)
    mflr 0
    bcl 20, 31, 1f
1:  mflr 11
    mtlr 0
    blr
END(reads_the_pc)

/* What -Os makes: the linker's helpers save and restore the registers and LR. */
FUNCTION(saves_by_helper)
    mflr 0
    bl _savegpr0_27
    stdu 1, -160(1)
    li 27, 1
    li 31, 2
    bl half_built
    addi 1, 1, 160
    b _restgpr0_27
END(saves_by_helper)

FUNCTION(saves_both_kinds_by_helper)
    mflr 0
    addi 12, 1, -32
    bl _savegpr1_26
    bl _savefpr_28
    stdu 1, -208(1)
    bl saves_by_helper
    addi 1, 1, 208
    addi 12, 1, -32
    bl _restgpr1_26
    b _restfpr_28
END(saves_both_kinds_by_helper)

FUNCTION(large_frame)
    WITH_TOC(large_frame)
    mflr 0
    std 0, 16(1)
    lis 0, -2
    ori 0, 0, 0x7f00
    stdux 1, 1, 0
    bl leaf_with_frame
    ld 1, 0(1)
    ld 0, 16(1)
    mtlr 0
    blr
END(large_frame)

    .globl exercise_shapes
FUNCTION(exercise_shapes)
    WITH_TOC(exercise_shapes)
    mflr 0
    std 0, 16(1)
    stdu 1, -112(1)
    bl saves_both_kinds_by_helper
    bl reads_the_pc
    bl large_frame /* at its local entry point */
    nop
    addis 12, 2, large_frame@toc@ha
    addi 12, 12, large_frame@toc@l
    CALL_POINTER /* at its global one, or through its descriptor */
    bl getpid    /* through a stub that saves the TOC pointer */
    nop
    li 3, 0
    addi 1, 1, 112
    ld 0, 16(1)
    mtlr 0
    blr
END(exercise_shapes)

    .section .note.GNU-stack, "", @progbits
