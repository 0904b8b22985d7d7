"""Why no tested conversion makes an op that has a schema, though Paddle 3.3.1 has a PIR op for it.
A `_grad` shares its reason."""

# Their PIR op becomes the later form, which Paddle 2.6 saves.
SUPERSEDED = {
    **{
        f"{kind}_interp": f"{kind}_interp_v2"
        for kind in "bicubic bilinear linear nearest trilinear".split()
    },
    **{
        old: f"{old}_v2" for old in "expand generate_proposals isfinite isinf isnan one_hot".split()
    },
    **{old: f"{old}2" for old in "reshape squeeze transpose unsqueeze".split()},
    "flatten": "flatten_contiguous_range",
}

# Paddle 2.6 cannot run them on a CPU, so a file for it holds their bodies.
OPENED = """flash_attn flash_attn_grad fused_rms_norm_quant fused_rotary_position_embedding
    fused_rotary_position_embedding_grad lp_pool2d_grad rms_norm_grad""".split()

# The tables lack them, so a PIR program with one is refused.
NO_ROW = """add_position_encoding batch_fc ctc_align decayed_adagrad dequantize_abs_max
    dequantize_log eigvalsh_grad ftrl fused_softmax_mask fused_softmax_mask_upper_triangle
    fusion_repeated_fc_relu fusion_squared_mat_sub gaussian_inplace gru_unit gumbel_softmax
    hinge_loss identity_loss lars_momentum lookup_table_dequant lu_unpack margin_cross_entropy
    matrix_rank partial_concat partial_sum slogdeterminant_grad stft
    uniform_random_inplace""".split()

OTHERS = {
    "conditional_block_grad": "PIR's gradient of `if` is another `if`",
    "while_grad": "PIR's gradient of `while` is another `while`",
    "transpose2_grad": "transpose_grad becomes the inverse transpose",
    "pylayer": "the ops of its region take its place",
    **dict.fromkeys(
        "addmm broadcast_tensors dot lp_pool2d rms_norm swiglu var".split(), "it has a substitute"
    ),
    "memcpy": "only Paddle 2's mixed precision writes it",
    "mv": "it becomes matmul_v2",
    "full_int_array": "it becomes assign_value",
    "sync_batch_norm": "it has a row, but in training only a GPU build of Paddle runs it",
}
