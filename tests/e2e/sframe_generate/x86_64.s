# Frames whose SFrame is not a plain copy of their CFI. A comment after an instruction gives the
# CFA, frame pointer and return address before it runs, as readelf prints them, or says "none".
	.macro function name
	.type \name, @function
\name:	.cfi_startproc
	.endm
	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

function popped
	push %r12			# sp+8 u f
	.cfi_def_cfa_offset 16
	push %rbp			# sp+16 u f
	.cfi_def_cfa_offset 24
	.cfi_offset rbp, -24
	jz 1f				# sp+24 c-24 f
	.cfi_remember_state
	pop %rbp			# sp+24 c-24 f
	.cfi_def_cfa_offset 16
	pop %r12			# sp+16 u f
	.cfi_def_cfa_offset 8
	ret				# sp+8 u f
1:	.cfi_restore_state
	ud2				# sp+24 c-24 f
end popped

function left
	push %rbp			# sp+8 u f
	.cfi_def_cfa_offset 16
	.cfi_offset rbp, -16
	mov %rsp, %rbp			# sp+16 c-16 f
	.cfi_def_cfa_register rbp
	leave				# fp+16 c-16 f
	.cfi_def_cfa rsp, 8
	ret				# sp+8 u f
end left

function red_zone
	push %rbp			# sp+8 u f
	.cfi_def_cfa_offset 16
	.cfi_offset rbp, -16
	add $8, %rsp			# sp+16 c-16 f
	.cfi_def_cfa_offset 8
	xor %ebp, %ebp			# sp+8 c-16 f
	mov -8(%rsp), %rbp		# sp+8 c-16 f
	ret				# sp+8 c-16 f
end red_zone

# As gcc 7 has it: rbp's rule starts one instruction early, and never ends.
function realigned
	push %r13			# sp+8 u f
	.cfi_def_cfa_offset 16
	lea 16(%rsp), %r13		# sp+16 u f
	.cfi_def_cfa r13, 0
	and $-64, %rsp			# r13+0 u f
	push -8(%r13)			# r13+0 u f
	push %rbp			# r13+0 u f
	.cfi_escape 0x10, 6, 2, 0x76, 0
	mov %rsp, %rbp			# r13+0 u f
	push %r13			# r13+0 (fp+0) U
	.cfi_escape 0x0f, 3, 0x76, 0x78, 6
	jz 1f				# (fp-8) (fp+0) U
	.cfi_remember_state
	pop %r13			# (fp-8) (fp+0) U
	.cfi_def_cfa r13, 0
	pop %rbp			# r13+0 (fp+0) U
	lea -16(%r13), %rsp		# r13+0 u f
	.cfi_def_cfa rsp, 16
	pop %r13			# sp+16 u f
	.cfi_def_cfa_offset 8
	ret				# sp+8 u f
1:	.cfi_restore_state
	ud2				# (fp-8) (fp+0) U
end realigned

function like_vfork
	pop %r8				# sp+8 u f
	.cfi_def_cfa_offset 0
	.cfi_register rip, r8
	push %r8			# sp+0 u r8+0
	.cfi_def_cfa_offset 8
	.cfi_offset rip, -8
	ret				# sp+8 u f
end like_vfork

function like_openssl
	mov %rsp, %rax			# sp+8 u f
	.cfi_def_cfa_register rax
	and $-64, %rsp			# r0+8 u f
	push %rax			# r0+8 u f
	.cfi_escape 0x0f, 5, 0x77, 0, 6, 0x23, 8
	pop %rsp			# none
	.cfi_def_cfa rsp, 8
	ret				# sp+8 u f
end like_openssl
