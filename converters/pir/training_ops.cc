#include "converters/pir/counterparts.h"

namespace oarlock::pir {
namespace {

// clang-format off
constexpr Counterpart kCounterparts[] = {
    // Element by element.
    {"abs_grad acos_grad acosh_grad asin_grad asinh_grad atan_grad atanh_grad celu_grad cos_grad "
     "cosh_grad erf_grad gelu_grad hardshrink_grad=hard_shrink_grad hardswish_grad=hard_swish_grad "
     "hardtanh_grad=brelu_grad log10_grad log1p_grad log2_grad log_grad logit_grad logsigmoid_grad "
     "sin_grad sinh_grad softplus_grad softsign_grad square_grad stanh_grad swish_grad tan_grad "
     "tanh_shrink_grad", "X Out@GRAD", "X@GRAD"},
    {"exp_grad expm1_grad hardsigmoid_grad=hard_sigmoid_grad reciprocal_grad relu6_grad relu_grad "
     "rsqrt_grad selu_grad sigmoid_grad sqrt_grad tanh_grad", "Out Out@GRAD", "X@GRAD"},
    {"elu_grad silu_grad", "X Out Out@GRAD", "X@GRAD"},
    {"ceil_grad floor_grad round_grad rint_grad=round_grad trunc_grad shuffle_channel_grad", "Out@GRAD", "X@GRAD"},
    {"soft_relu_grad", "_ Out Out@GRAD", "X@GRAD"},
    {"leaky_relu_grad", "X Out@GRAD", "X@GRAD", "negative_slope>alpha"},
    {"mish_grad", "X Out@GRAD", "X@GRAD", "lambda>threshold"},
    {"pow_grad", "X Out@GRAD", "X@GRAD", "y>factor"},
    {"softshrink_grad", "X Out@GRAD", "X@GRAD", "threshold>lambda"},
    {"thresholded_relu_grad", "X Out@GRAD", "X@GRAD", "value==0"},
    {"clip_grad", "X Out@GRAD min/Min:out max/Max:out", "X@GRAD", "min:float max:float"},
    {"prelu_grad", "X Alpha Out@GRAD", "X@GRAD Alpha@GRAD"},
    {"add_grad=elementwise_add_grad subtract_grad=elementwise_sub_grad elementwise_pow_grad "
     "multiply_grad=elementwise_mul_grad maximum_grad=elementwise_max_grad "
     "minimum_grad=elementwise_min_grad fmax_grad=elementwise_fmax_grad "
     "fmin_grad=elementwise_fmin_grad heaviside_grad=elementwise_heaviside_grad",
     "X Y Out@GRAD", "X@GRAD Y@GRAD"},
    {"divide_grad=elementwise_div_grad", "X Y Out Out@GRAD", "X@GRAD Y@GRAD"},
    {"fused_elemwise_add_activation_grad", "X Y Out IntermediateOut Out@GRAD", "X@GRAD Y@GRAD",
     "", AdjustFusedGrad},
    {"atan2_grad", "X1 X2 Out@GRAD", "X1@GRAD X2@GRAD"},
    {"lerp_grad", "X Y Weight Out Out@GRAD", "X@GRAD Y@GRAD"},
    {"where_grad", "Condition X Y Out@GRAD", "X@GRAD Y@GRAD"},
    {"dropout_grad", "Mask Out@GRAD p>dropout_prob/@", "X@GRAD",
     "mode>dropout_implementation is_test==0"},

    // Reductions.
    {"sum_grad=reduce_sum_grad mean_grad=reduce_mean_grad", "X Out@GRAD axis>dim/@", "X@GRAD",
     "keepdim>keep_dim", AdjustReduction},
    {"max_grad=reduce_max_grad min_grad=reduce_min_grad prod_grad=reduce_prod_grad "
     "amax_grad=reduce_amax_grad amin_grad=reduce_amin_grad frobenius_norm_grad",
     "X Out Out@GRAD axis>dim/@", "X@GRAD", "keepdim>keep_dim", AdjustReduction},
    {"logsumexp_grad", "X Out Out@GRAD", "X@GRAD", "", AdjustReduction},
    {"mean_all_grad=mean_grad l1_norm_grad squared_l2_norm_grad", "X Out@GRAD", "X@GRAD"},
    {"softmax_grad log_softmax_grad", "Out Out@GRAD", "X@GRAD"},
    {"p_norm_grad", "X Out Out@GRAD", "X@GRAD"},
    {"norm_grad", "X Norm Out@GRAD", "X@GRAD"},
    {"cumsum_grad", "X Out@GRAD axis/@", "X@GRAD"},
    {"argsort_grad", "Indices X Out@GRAD", "X@GRAD", "-stable"},
    {"topk_grad=top_k_v2_grad", "X Indices Out@GRAD k/K:i32", "X@GRAD"},

    // Products, convolutions and normalisations.
    {"matmul_grad=matmul_v2_grad", "X Y Out@GRAD", "X@GRAD Y@GRAD",
     "transpose_x>trans_x transpose_y>trans_y"},
    {"legacy_matmul_grad=matmul_grad", "X Y Out@GRAD", "X@GRAD Y@GRAD",
     "transpose_x>transpose_X transpose_y>transpose_Y"},
    {"bmm_grad matmul_with_flatten_grad=mul_grad mv_grad=matmul_v2_grad", "X Y Out@GRAD",
     "X@GRAD Y@GRAD"},
    {"einsum_grad", "x_shape InnerCache Out@GRAD", "Operands@GRAD", "", AdjustEinsumGrad},
    {"inverse_grad", "Output Output@GRAD", "Input@GRAD"},
    {"conv2d_grad conv3d_grad conv3d_transpose_grad depthwise_conv2d_grad",
     "Input Filter Output@GRAD", "Input@GRAD Filter@GRAD"},
    {"conv2d_transpose_grad depthwise_conv2d_transpose_grad",
     "Input Filter Output@GRAD output_size/@", "Input@GRAD Filter@GRAD"},
    {"pool2d_grad", "X Out Out@GRAD kernel_size>ksize/@", "X@GRAD"},
    {"pool3d_grad", "X Out Out@GRAD", "X@GRAD", "kernel_size>ksize"},
    {"max_pool2d_with_index_grad max_pool3d_with_index_grad", "X Mask Out@GRAD", "X@GRAD",
     "kernel_size>ksize ceil_mode==0"},
    {"unpool_grad", "X Indices:i32 Out Out@GRAD output_size/@", "X@GRAD",
     "padding>paddings unpooling_type=max"},
    {"unpool3d_grad", "X Indices:i32 Out Out@GRAD", "X@GRAD"},
    {"lrn_grad", "X Out MidOut Out@GRAD", "X@GRAD"},
    {"affine_channel_grad", "X Scale _ Out@GRAD", "X@GRAD Scale@GRAD Bias@GRAD"},
    {"batch_norm_grad",
     "X Scale Bias Mean Variance SavedMean SavedVariance ReserveSpace Y@GRAD",
     "X@GRAD Scale@GRAD Bias@GRAD", "data_format>data_layout"},
    {"sync_batch_norm_grad", "X Scale Bias SavedMean SavedVariance ReserveSpace Y@GRAD",
     "X@GRAD Scale@GRAD Bias@GRAD", "data_format>data_layout"},
    {"layer_norm_grad", "X Scale Bias Mean Variance Y@GRAD", "X@GRAD Scale@GRAD Bias@GRAD"},
    {"group_norm_grad", "X Scale Bias Y Mean Variance Y@GRAD", "X@GRAD Scale@GRAD Bias@GRAD",
     "data_format>data_layout"},
    {"instance_norm_grad", "X Scale _ SavedMean SavedVariance Y@GRAD",
     "X@GRAD Scale@GRAD Bias@GRAD"},
    {"embedding_grad=lookup_table_v2_grad", "Ids W Out@GRAD", "W@GRAD"},
    {"embedding_sparse_grad=lookup_table_v2_grad", "Ids W Out@GRAD", "W@GRAD", "is_sparse=1"},
    {"lookup_table_grad", "W Ids Out@GRAD", "W@GRAD",
     kLookupTableAttrs},
    {"rnn_grad", "Input PreState WeightList SequenceLength Out DropoutState Reserve Out@GRAD "
     "State@GRAD", "Input@GRAD PreState@GRAD WeightList@GRAD"},
    {"lstm_grad", "Input H0 C0 Weight Bias Hidden Cell BatchGate BatchCellPreAct Hidden@GRAD",
     "Input@GRAD H0@GRAD C0@GRAD Weight@GRAD Bias@GRAD"},
    {"gru_grad", "Input H0 Weight Bias BatchGate BatchResetHiddenPrev BatchHidden Hidden "
     "Hidden@GRAD", "Input@GRAD H0@GRAD Weight@GRAD Bias@GRAD", "-is_test"},
    {"lp_pool2d_grad", "x _ out@GRAD kernel_size/KernelSizeTensor/KernelSizeTensorList", "x@GRAD"},
    {"flash_attn_grad", "q k v _ _ _ attn_mask out@GRAD", "q@GRAD k@GRAD v@GRAD"},
    {"fused_rotary_position_embedding_grad",
     "sin cos position_ids out_q@GRAD out_k@GRAD out_v@GRAD", "q@GRAD k@GRAD v@GRAD"},
    {"rms_norm_grad", "x scale _ y@GRAD", "x@GRAD scale@GRAD"},

    // Losses.
    {"cross_entropy_with_softmax_grad=softmax_with_cross_entropy_grad", "Label Softmax Loss@GRAD",
     "Logits@GRAD"},
    {"sigmoid_cross_entropy_with_logits_grad", "X Label ! Out@GRAD", "X@GRAD"},
    {"bce_loss_grad", "X Label Out@GRAD", "X@GRAD"},
    {"huber_loss_grad", "Residual Out@GRAD", "X@GRAD Y@GRAD"},
    {"kldiv_loss_grad", "X Target Loss@GRAD", "X@GRAD", "log_target==0"},
    {"label_smooth_grad", "Out@GRAD", "X@GRAD"},
    {"log_loss_grad", "Predicted Labels Loss@GRAD", "Predicted@GRAD"},
    {"nll_loss_grad", "X Label Weight Total_weight Out@GRAD", "X@GRAD"},
    {"warpctc_grad", "Logits LogitsLength WarpCTCGrad Loss@GRAD", "Logits@GRAD"},

    // Moving elements.
    {"reshape_grad=reshape2_grad legacy_reshape_grad=reshape2_grad "
     "flatten_grad=flatten_contiguous_range_grad", "XShape Out@GRAD", "X@GRAD", "", AdjustReshapeGrad},
    {"squeeze_grad=squeeze2_grad unsqueeze_grad=unsqueeze2_grad", "XShape Out@GRAD axis>axes/@",
     "X@GRAD", "", AdjustReshapeGrad},
    {"transpose_grad=transpose2", "X", "Out XShape", "perm>axis", AdjustTransposeGrad},
    {"concat_grad", "X Out@GRAD axis/AxisTensor", "X@GRAD"},
    {"split_grad=concat split_with_num_grad=concat", "X axis/AxisTensor", "Out"},
    {"stack_grad", "_ Y@GRAD", "X@GRAD"},
    {"unstack_grad", "Y@GRAD", "X@GRAD"},
    {"channel_shuffle_grad pixel_shuffle_grad pixel_unshuffle_grad", "Out@GRAD", "X@GRAD"},
    {"tril_grad=tril_triu_grad", "Out@GRAD", "X@GRAD", "lower=1"},
    {"triu_grad=tril_triu_grad", "Out@GRAD", "X@GRAD", "lower=0"},
    {"expand_grad=expand_v2_grad", "X Out@GRAD shape/Shape/expand_shapes_tensor", "X@GRAD"},
    {"expand_as_grad=expand_as_v2_grad", "X Out@GRAD", "X@GRAD"},
    {"tile_grad", "X Out@GRAD repeat_times/RepeatTimes/repeat_times_tensor", "X@GRAD"},
    {"roll_grad", "X Out@GRAD shifts/ShiftsTensor", "X@GRAD"},
    {"pad_grad", "_ Out@GRAD pad_value/@", "X@GRAD"},
    {"pad3d_grad", "X Out@GRAD paddings/Paddings:i32", "X@GRAD", "pad_value>value"},
    {"slice_grad", "Input Out@GRAD starts/StartsTensor/StartsTensorList "
     "ends/EndsTensor/EndsTensorList", "Input@GRAD", "", AdjustSlice},
    {"strided_slice_grad", "Input Out@GRAD starts/StartsTensor/StartsTensorList "
     "ends/EndsTensor/EndsTensorList strides/StridesTensor/StridesTensorList", "Input@GRAD", "",
     AdjustSlice},
    {"set_value_with_tensor_grad=set_value_grad", "ValueTensor Out@GRAD starts//StartsTensorList "
     "ends//EndsTensorList steps//StepsTensorList", "Input@GRAD ValueTensor@GRAD"},
    {"set_value_grad=set_value", "Input", "Out", "", AdjustSetValueGrad},
    {"gather_grad", "X Index Out@GRAD axis/Axis", "X@GRAD", "", AdjustGatherGrad},
    {"gather_nd_grad", "X Index Out@GRAD", "X@GRAD", "", AdjustIndexed},
    {"index_sample_grad", "X Index Out@GRAD", "X@GRAD"},
    {"index_select_grad", "X Index Out@GRAD", "X@GRAD", "axis>dim", AdjustIndexed},
    {"take_along_axis_grad", "Input Index Result@GRAD", "Input@GRAD", "axis>Axis", AdjustIndexed},
    {"put_along_axis_grad", "Input Index Value Result Result@GRAD", "Input@GRAD Value@GRAD",
     "axis>Axis reduce>Reduce include_self>Include_self", AdjustIndexed},
    {"index_add_grad", "Index AddValue Out@GRAD", "X@GRAD AddValue@GRAD", "", AdjustIndexed},
    {"index_put_grad", "x indices value out@GRAD", "x@GRAD value@GRAD"},
    {"repeat_interleave_grad", "X Out@GRAD", "X@GRAD", "repeats>Repeats axis>dim -output_size",
     AdjustRepeat},
    {"repeat_interleave_with_tensor_index_grad=repeat_interleave_grad", "X RepeatsTensor Out@GRAD",
     "X@GRAD", "axis>dim -output_size"},
    {"meshgrid_grad", "X outputs@GRAD", "X@GRAD"},
    {"masked_select_grad", "X Mask Y@GRAD", "X@GRAD"},
    {"fold_grad unfold_grad", "X Y@GRAD", "X@GRAD"},
    {"scatter_grad", "Ids Updates Out@GRAD", "X@GRAD Updates@GRAD", "", AdjustIndexed},
    {"scatter_nd_add_grad", "Index Updates Out@GRAD", "X@GRAD Updates@GRAD", "", AdjustIndexed},
    {"bicubic_interp_grad=bicubic_interp_v2_grad bilinear_interp_grad=bilinear_interp_v2_grad "
     "linear_interp_grad=linear_interp_v2_grad nearest_interp_grad=nearest_interp_v2_grad "
     "trilinear_interp_grad=trilinear_interp_v2_grad",
     "X OutSize:i32 SizeTensor:i32 Scale:f32 Out@GRAD", "X@GRAD", "data_format>data_layout",
     AdjustResize},
    {"grid_sample_grad=grid_sampler_grad", "X Grid Output@GRAD", "X@GRAD Grid@GRAD", "",
     AdjustGridSample},
    {"im2sequence_grad", "X ! Out@GRAD", "X@GRAD"},
    {"roi_align_grad", "X ROIs RoisNum Out@GRAD", "X@GRAD"},
    {"tensor_to_array=tensor_array_to_tensor_grad", "X Out@GRAD", "X@GRAD"},
    {"straight_through_estimator_grad=stright_throuth_estimator_grad "
     "fake_quantize_dequantize_abs_max_grad=stright_throuth_estimator_grad "
     "fake_channel_wise_quantize_dequantize_abs_max_grad=stright_throuth_estimator_grad "
     "fake_quantize_dequantize_moving_average_abs_max_grad=stright_throuth_estimator_grad",
     "Out@GRAD", "X@GRAD", "-bit_length -round_type -quant_axis -moving_rate -is_test"},

    // Sequences with LoD.
    {"lod_reset_grad", "X Out@GRAD", "X@GRAD"},
    {"sequence_expand_grad", "X Y Out@GRAD", "X@GRAD"},
    {"sequence_softmax_grad", "X Out Out@GRAD", "X@GRAD"},
    {"sequence_pool_grad", "X MaxIndex Out@GRAD", "X@GRAD", "is_test:bool"},
    {"sequence_conv_grad", "X ! Filter Out@GRAD", "X@GRAD _ Filter@GRAD", kSequenceConvAttrs},

    // Optimizers.
    {"sgd", "Param LearningRate Grad MasterParam", "ParamOut=Param MasterParamOut=MasterParam"},
    {"momentum merged_momentum", "Param Grad Velocity LearningRate MasterParam",
     "ParamOut=Param VelocityOut=Velocity MasterParamOut=MasterParam"},
    {"adam adamw", "Param Grad LearningRate Moment1 Moment2 ! Beta1Pow Beta2Pow MasterParam "
     "SkipUpdate beta1/Beta1Tensor beta2/Beta2Tensor epsilon/EpsilonTensor",
     "ParamOut=Param Moment1Out=Moment1 Moment2Out=Moment2 _ Beta1PowOut=Beta1Pow "
     "Beta2PowOut=Beta2Pow MasterParamOut=MasterParam", "amsgrad==0"},
    {"merged_adam", "Param Grad LearningRate Moment1 Moment2 ! Beta1Pow Beta2Pow MasterParam "
     "beta1/ beta2/ epsilon/",
     "ParamOut=Param Moment1Out=Moment1 Moment2Out=Moment2 _ Beta1PowOut=Beta1Pow "
     "Beta2PowOut=Beta2Pow MasterParamOut=MasterParam", "amsgrad==0"},
    {"lamb", "Param Grad LearningRate Moment1 Moment2 Beta1Pow Beta2Pow MasterParam SkipUpdate",
     "ParamOut=Param Moment1Out=Moment1 Moment2Out=Moment2 Beta1PowOut=Beta1Pow "
     "Beta2PowOut=Beta2Pow MasterParamOut=MasterParam"},
    {"adadelta", "Param Grad AvgSquaredGrad AvgSquaredUpdate LearningRate MasterParam",
     "ParamOut=Param AvgSquaredGradOut=AvgSquaredGrad AvgSquaredUpdateOut=AvgSquaredUpdate "
     "MasterParamOut=MasterParam"},
    {"adagrad", "Param Grad Moment LearningRate MasterParam",
     "ParamOut=Param MomentOut=Moment MasterParamOut=MasterParam"},
    {"adamax", "Param Grad LearningRate Moment InfNorm Beta1Pow MasterParam",
     "ParamOut=Param MomentOut=Moment InfNormOut=InfNorm MasterParamOut=MasterParam"},
    {"rmsprop", "Param MeanSquare Grad Moment LearningRate MeanGrad MasterParam",
     "ParamOut=Param MomentOut=Moment MeanSquareOut=MeanSquare MeanGradOut=MeanGrad "
     "MasterParamOut=MasterParam"},
    {"check_finite_and_unscale", "X Scale", "Out=X FoundInfinite"},
    {"update_loss_scaling", "X FoundInfinite PrevLossScaling InGoodSteps InBadSteps "
     "stop_update/StopUpdate", "Out=X LossScaling=PrevLossScaling OutGoodSteps=InGoodSteps "
     "OutBadSteps=InBadSteps"},
    {"merge_selected_rows get_tensor_from_selected_rows", "X", "Out"},
};
// clang-format on

}  // namespace

std::span<const Counterpart> TrainingCounterparts() { return kCounterparts; }

}  // namespace oarlock::pir
