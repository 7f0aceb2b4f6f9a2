# Hand-written frames. Each release of gas describes some, drops some and gets some wrong.
	.macro function name
	.globl \name
	.type \name, @function
\name:	.cfi_startproc
	.endm
	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

	.text
function outermost
	.cfi_undefined rip
	hlt
end outermost

function cfa_from_rbx
	push %rbx
	.cfi_def_cfa_offset 16
	mov %rsp, %rbx
	.cfi_def_cfa rbx, 16
	and $-64, %rsp
	mov %rbx, %rsp
	.cfi_def_cfa rsp, 16
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
end cfa_from_rbx

function ra_in_rdi
	pop %rdi
	.cfi_def_cfa_offset 0
	.cfi_register rip, rdi
	syscall
	push %rdi
	.cfi_def_cfa_offset 8
	.cfi_offset rip, -8
	ret
end ra_in_rdi

function signal_frame
	.cfi_signal_frame
	nop
	ret
end signal_frame

	.section .note.GNU-stack, "", @progbits
