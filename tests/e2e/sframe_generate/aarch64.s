// The comments are as in x86_64.s.
	.arch armv8.3-a

signed_with_key_b:
	.cfi_startproc
	.cfi_b_key_frame
	pacibsp				// sp+0 u u
	.cfi_negate_ra_state
	stp x29, x30, [sp, -32]!	// sp+0 u u[s]
	.cfi_def_cfa_offset 32
	.cfi_offset x29, -32
	.cfi_offset x30, -24
	ldp x29, x30, [sp], 32		// sp+32 c-32 c-24[s]
	.cfi_def_cfa_offset 0
	.cfi_restore x29
	.cfi_restore x30
	autibsp				// sp+0 u u[s]
	.cfi_negate_ra_state
	ret				// sp+0 u u
	.cfi_endproc

saves_only_x30:
	.cfi_startproc
	str x30, [sp, -16]!		// sp+0 u u
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -16
	brk 0				// sp+16 u c-16
	.cfi_endproc

flexible:
	.cfi_startproc
	str x29, [sp, -16]!		// sp+0 u u
	.cfi_def_cfa_offset 16
	.cfi_offset x29, -16
	mov x15, x30			// sp+16 c-16 U
	.cfi_register x30, x15
	mov x19, sp			// sp+16 c-16 r15+0
	.cfi_def_cfa_register x19
	brk 0				// r19+16 c-16 r15+0
	.cfi_endproc
