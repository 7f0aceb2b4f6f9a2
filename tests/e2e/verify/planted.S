/* 11 instructions. `planted` has true CFI only if OFFSET is 24. */
	.globl _start
	.type _start, @function
_start:
	.cfi_startproc
	.cfi_undefined rip
	call outer
	mov $60, %eax
	xor %edi, %edi
	syscall
	.cfi_endproc
	.size _start, . - _start

	.type outer, @function
outer:
	.cfi_startproc
	call planted
	ret
	.cfi_endproc
	.size outer, . - outer

	.type planted, @function
planted:
	.cfi_startproc
	push $42
	.cfi_def_cfa_offset 16
	push $43
	.cfi_def_cfa_offset OFFSET
	pop %rax
	.cfi_def_cfa_offset 16
	pop %rax
	.cfi_def_cfa_offset 8
	ret
	.cfi_endproc
	.size planted, . - planted

	.section .note.GNU-stack, "", @progbits
