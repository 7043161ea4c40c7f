/* FLASH and RAM are given with --defsym. The stacks lie in no segment, as they do in most firmware. */
ENTRY(reset)
SECTIONS {
    . = FLASH;
    .text : { KEEP(*(.start)) *(.text*) *(.rodata* .srodata*) }
    .ARM.extab : { *(.ARM.extab*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    . = RAM;
    .bss : { *(.sbss* .bss* .sdata* .data* COMMON) }
    process_stack_top = RAM + 0x1000;
    main_stack_top = RAM + 0x3000;
}
