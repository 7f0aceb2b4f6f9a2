/* A little of everything that is read from an ELF file. ARM64 is defined for that architecture. */
	.cfi_sections .eh_frame, .debug_frame
	.text
	.globl _start, exported
	.type exported, %function
_start:
	.cfi_startproc
.ifdef ARM64
	.cfi_undefined x30
	bl exported
	brk 0
.else
	.cfi_undefined rip
	call exported@PLT
	hlt
.endif
	.cfi_endproc
exported:
	.cfi_startproc
.ifdef ARM64
	stp x29, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
	.cfi_remember_state
	bl bare
	ldp x29, x30, [sp], 16
	.cfi_def_cfa_offset 0
	.cfi_restore x29
	.cfi_restore x30
.else
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset rbp, -16
	.cfi_remember_state
	call bare
	pop %rbp
	.cfi_def_cfa_offset 8
.endif
	ret
	.cfi_restore_state
probe:	nop
	.cfi_endproc
	.size exported, . - exported
bare:	ret

	.data
semaphore:
	.quad 0

	.section .note.stapsdt, "", %note
	.long 8, 2f - 1f, 3
	.asciz "stapsdt"
1:	.quad probe, 0, semaphore
	.asciz "app", "start", ""
2:	.balign 4

	.section .debug_str, "", %progbits
	.fill 200, 1, 'a'
