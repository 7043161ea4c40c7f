/* PA-RISC idioms. Each function takes no argument, and exercise_shapes calls them all. "!" separates statements. */
#define FUNCTION(name, ...) .balign 4 ! .type name, @function ! name: ! .proc ! .callinfo __VA_ARGS__ ! .entry
#define END(name) .exit ! .procend ! .size name, . - name

    .text
FUNCTION(leaf, frame=0, no_calls)
    bv %r0(%rp)
    ldo 1(%ret0), %ret0
END(leaf)

/* Millicode returns through r31, so its caller can be a leaf whose own return address stays in rp. */
FUNCTION(own_millicode, frame=0, millicode)
    ldo 1(%r26), %ret1
    bv,n %r0(%r31)
END(own_millicode)

FUNCTION(divides, frame=0, no_calls)
    ldi 1000, %r26
    b,l $$divI, %r31
    ldi 7, %r25
    ldi 1000, %r26
    b,l $$remU, %r31
    ldi 77, %r25
    b,l own_millicode, %r31
    nop
    bv,n %r0(%rp)
END(divides)

/* What is nullified here would wreck the frame. */
FUNCTION(nullifies, frame=64, calls, save_rp, entry_gr=3)
    stw %rp, -20(%sp)
    stw,ma %r3, 64(%sp)
    add,tr %r0, %r0, %r0
    ldo 64(%sp), %sp
    b,n 1f
    ldo -64(%sp), %sp
1:  ldi 2, %r3
    cmpiclr,= 2, %r3, %r0
    b,l,n leaf, %rp /* no call */
    b,l,n divides, %rp
    ldo 64(%sp), %sp
2:  addib,>,n -1, %r3, 2b
    ldo 1(%ret0), %ret0
    cmpib,=,n 0, %r3, 3f
    break 0, 0
3:  ldw -84(%sp), %rp
    bv %r0(%rp)
    ldw,mb -64(%sp), %r3
END(nullifies)

FUNCTION(large_frame, frame=20032, calls, save_rp)
    stw %rp, -20(%sp)
    addil L%20032, %sp
    ldo R%20032(%r1), %sp
    b,l 1f, %r1 /* reads the pc, and the privilege level with it */
    depwi 0, 31, 2, %r1
1:  b,l nullifies, %rp
    nop
    addil L%-20032, %sp
    ldo R%-20032(%r1), %sp
    b leaf
    ldw -20(%sp), %rp
END(large_frame)

    .globl exercise_shapes
FUNCTION(exercise_shapes, frame=64, calls, save_rp)
    stw %rp, -20(%sp)
    ldo 64(%sp), %sp
    ldil L%large_frame, %r22
    ldo R%large_frame(%r22), %r22
    b,l $$dyncall, %r31
    copy %r31, %rp
    ldil L%leaf, %r1
    be,l R%leaf(%sr4, %r1), %sr0, %r31
    copy %r31, %rp
    ldw -84(%sp), %rp
    ldi 0, %ret0
    bv %r0(%rp)
    ldo -64(%sp), %sp
END(exercise_shapes)
