# Functions whose sizes and frames are plain to see. The sizes are in test_audit.py.
	.macro function name
	.p2align 6
	.globl \name
	.protected \name
	.type \name, @function
\name:
	.endm

	.macro work bytes
	.fill \bytes, 1, 0xf8		# clc
	.endm

	.text
function framed
	.cfi_startproc
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
	call leaf
	pop %rbp
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc

# As Go writes it: the frame is there, and the CFI does not mention it.
function quietly_framed
	.cfi_startproc
	sub $24, %rsp
	.cfi_def_cfa_offset 32
	mov %rbp, 16(%rsp)
	lea 16(%rsp), %rbp
	call leaf
	mov 16(%rsp), %rbp
	add $24, %rsp
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc

# It starts like a frame, but rbp points at a buffer.
function buffer_in_rbp
	.cfi_startproc
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset %rbp, -16
	sub $16, %rsp
	.cfi_def_cfa_offset 32
	mov %rsp, %rbp
	add $16, %rsp
	.cfi_def_cfa_offset 16
	pop %rbp
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc

function leaf
	.cfi_startproc
	work 49
	ret
	.cfi_endproc

function bare_caller
	push %rbx
	work 20
	call leaf
	pop %rbx
	ret

function bare_data
	push %rbp
	xor %ebp, %ebp
	work 30
	pop %rbp
	ret

# No instruction of 64-bit code starts with this byte.
	.p2align 6
	.fill 100, 1, 0x06

	.section .note.GNU-stack, "", @progbits
