"""Why no tested conversion makes an op that has a schema. A `_grad` shares its reason."""

# Paddle 3.3.1 has no PIR op for these, which a test confirms.
NO_PIR_OP = """conditional_block_infer cos_sim cross_entropy cross_entropy2 cross_entropy_grad2
    data_norm density_prior_box fill_zeros_like fill_zeros_like2 flatten2 grad_add
    gaussian_random_batch_size_like multiclass_nms multiclass_nms2 pad2d sequence_concat
    sequence_expand_as sequence_pad sequence_reshape sequence_reverse sequence_unpad share_buffer
    smooth_l1_loss top_k""".split()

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

OWN = """fused_attention_qkv fused_elementwise fusion packed_conv2d packed_conv2d_transpose
    packed_fc scaled_adam scaled_adamw scaled_momentum scaled_sgd shuffle_channels to_device to_host
    undef yield""".split()

OTHERS = {
    "conditional_block_grad": "PIR's gradient of `if` is another `if`",
    "while_grad": "PIR's gradient of `while` is another `while`",
    "transpose2_grad": "transpose_grad becomes the inverse transpose",
    "var": "Paddle 2.6 lacks it, so it becomes a formula",
    "sync_batch_norm": "it has a rule, but in training only a GPU build of Paddle runs it",
}
