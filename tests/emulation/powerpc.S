/* Shapes with true CFI, which emulation has to agree with. */
#define FUNCTION(name) .balign 16; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define SAVE_LINK(frame) mflr 0; .cfi_register 65, 0; std 0, frame + 16(1); .cfi_offset 65, 16

    .abiversion 2
    .text
FUNCTION(perhaps_fatal)
    cmpdi 3, 0
    beqlr
    trap
END(perhaps_fatal)

/* The function does not start where it takes its stack: it has already saved a register beyond SP. */
FUNCTION(saves_before_its_frame)
    std 31, -8(1)
    .cfi_offset 31, -8
    mr 31, 3
    stdu 1, -48(1)
    .cfi_def_cfa_offset 48
    SAVE_LINK(48)
1:  bl perhaps_fatal
    b 1b
END(saves_before_its_frame)

/* Each failure saves the link for itself, and the first would run on into the second if its call returned. */
FUNCTION(failures_in_a_row)
    stdu 1, -32(1)
    .cfi_def_cfa_offset 32
    cmpdi 3, 1
    blt 1f
    beq 2f
    addi 1, 1, 32
    .cfi_remember_state
    .cfi_def_cfa_offset 0
    blr
    .cfi_restore_state
1:  SAVE_LINK(32)
    bl perhaps_fatal
    ld 2, 24(1)
    .cfi_restore 65
2:  SAVE_LINK(32)
    bl perhaps_fatal
    trap
END(failures_in_a_row)

/* The link is still to be saved, by way of a frame pointer that the ABI does not name. */
FUNCTION(saves_through_any_base)
    std 31, -8(1)
    .cfi_offset 31, -8
    stdu 1, -48(1)
    .cfi_def_cfa_offset 48
    mr 31, 1
    .cfi_def_cfa_register 31
    mflr 0
    .cfi_register 65, 0
    std 0, 64(31)
    .cfi_offset 65, 16
    bl perhaps_fatal
    addi 1, 31, 48
    .cfi_def_cfa 1, 0
    ld 0, 16(1)
    ld 31, -8(1)
    .cfi_restore 31
    mtlr 0
    .cfi_restore 65
    blr
END(saves_through_any_base)

/* clang realigns by a store with update, and then takes the distance away again to find where to save a register. */
FUNCTION(realigns_and_looks_back)
    SAVE_LINK(0)
    clrldi 0, 1, 58
    subfic 0, 0, -128
    stdux 1, 1, 0
    .cfi_escape 0x0f, 3, 0x71, 0, 0x06
    sub 12, 1, 0
    std 30, -16(12)
    .cfi_offset 30, -16
    mr 30, 12
    .cfi_def_cfa 30, 0
1:  bl perhaps_fatal
    b 1b
END(realigns_and_looks_back)

/* r30 is saved only around the second call, so the landing pad of the first has yet to save it. */
FUNCTION(pad_saves_a_register)
    stdu 1, -48(1)
    .cfi_def_cfa_offset 48
    SAVE_LINK(48)
    .cfi_remember_state
    bl perhaps_fatal
    std 30, 32(1)
    .cfi_offset 30, -16
    mr 30, 3
    bl perhaps_fatal
    ld 30, 32(1)
    .cfi_restore 30
    addi 1, 1, 48
    .cfi_def_cfa_offset 0
    ld 0, 16(1)
    mtlr 0
    .cfi_restore 65
    blr
    .cfi_restore_state
    li 4, 0
    std 30, 32(1)
    .cfi_offset 30, -16
    mr 30, 3
    bl always_fatal
    ld 2, 24(1)
    .long 0, 0x01000900, 0x80
END(pad_saves_a_register)

FUNCTION(always_fatal)
    li 3, 0
    trap
END(always_fatal)
