#include "converters/pir/counterparts.h"

namespace oarlock::pir {
namespace {

// clang-format off
constexpr Counterpart kCounterparts[] = {
    // Element by element.
    {"abs acos acosh asin asinh assign atan atanh bernoulli bitwise_not celu cos cosh elu erf "
     "exp expm1 gelu hardshrink=hard_shrink hardsigmoid=hard_sigmoid hardswish=hard_swish "
     "hardtanh=brelu isfinite=isfinite_v2 isinf=isinf_v2 isnan=isnan_v2 log log10 log1p log2 "
     "logical_not logit logsigmoid reciprocal relu relu6 rsqrt selu sigmoid sign silu sin sinh "
     "soft_relu softplus softsign sqrt square stanh swish tan tanh tanh_shrink trunc", "X", "Out"},
    {"ceil floor", "X", "Out", "", AdjustRounding},
    {"leaky_relu", "X", "Out", "negative_slope>alpha"},
    {"mish", "X", "Out", "lambda>threshold"},
    {"pow", "X", "Out", "y>factor"},
    {"softshrink", "X", "Out", "threshold>lambda"},
    {"thresholded_relu", "X", "Out", "value==0"},
    {"cast", "X", "Out", "dtype>out_dtype"},
    {"clip", "X min/Min:out max/Max:out", "Out", "min:float max:float"},
    {"scale", "X scale/ScaleTensor", "Out"},
    {"increment", "X", "Out", "value>step"},
    {"prelu", "X Alpha", "Out"},
    {"add=elementwise_add subtract=elementwise_sub multiply=elementwise_mul divide=elementwise_div "
     "maximum=elementwise_max minimum=elementwise_min remainder=elementwise_mod elementwise_pow "
     "floor_divide=elementwise_floordiv fmax=elementwise_fmax fmin=elementwise_fmin "
     "heaviside=elementwise_heaviside", "X:out Y:out", "Out"},
    {"fused_elemwise_activation fused_elemwise_add_activation", "X Y", "Out IntermediateOut"},
    {"bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor equal equal_all "
     "not_equal greater_equal greater_than less_equal less_than", "X Y", "Out"},
    {"atan2", "X1 X2", "Out"},
    {"allclose isclose", "Input Other Rtol:f64 Atol:f64", "Out"},
    {"lerp", "X Y Weight", "Out"},
    {"where", "Condition X Y", "Out"},
    {"dropout", "X Seed p>dropout_prob/@", "Out Mask", "mode>dropout_implementation"},

    // Reductions.
    {"sum=reduce_sum", "X axis>dim/@", "Out", "keepdim>keep_dim -dtype", AdjustReduction},
    {"max=reduce_max min=reduce_min mean=reduce_mean prod=reduce_prod all=reduce_all any=reduce_any "
     "amax=reduce_amax amin=reduce_amin frobenius_norm",
     "X axis>dim/@", "Out", "keepdim>keep_dim", AdjustReduction},
    {"logsumexp", "X", "Out", "", AdjustReduction},
    {"add_n=sum clip_by_norm l1_norm log_softmax mean_all=mean p_norm softmax squared_l2_norm",
     "X", "Out"},
    {"norm", "X", "Out Norm"},
    {"argmax=arg_max argmin=arg_min cumsum", "X axis/@", "Out"},
    {"cumprod", "X", "Out", "exclusive==0 reverse==0"},
    {"argsort", "X", "Out Indices", "stable==0"},
    {"topk=top_k_v2", "X k/K:i32", "Out Indices"},
    {"searchsorted", "SortedSequence Values", "Out"},
    {"unique", "X", "Out Indices Index Counts"},

    // Products, convolutions and normalisations.
    {"matmul=matmul_v2", "X Y", "Out", "transpose_x>trans_x transpose_y>trans_y"},
    {"legacy_matmul=matmul", "X Y", "Out", "transpose_x>transpose_X transpose_y>transpose_Y"},
    {"bmm matmul_with_flatten=mul mv=matmul_v2", "X Y", "Out"},
    {"einsum", "Operands", "Out InnerCache XShape", "", AdjustEinsum},
    {"fc", "Input W Bias", "Out"},
    {"conv2d conv3d conv3d_transpose depthwise_conv2d", "Input Filter", "Output"},
    {"conv2d_transpose depthwise_conv2d_transpose", "Input Filter output_size/@", "Output"},
    {"pool2d", "X kernel_size>ksize/@", "Out"},
    {"pool3d", "X", "Out", "kernel_size>ksize"},
    {"max_pool2d_with_index max_pool3d_with_index", "X", "Out Mask", "kernel_size>ksize ceil_mode==0"},
    {"unpool", "X Indices:i32 output_size/@", "Out", "padding>paddings unpooling_type=max"},
    {"unpool3d", "X Indices:i32", "Out"},
    {"batch_norm sync_batch_norm",  "X Mean Variance Scale Bias",
     "Y MeanOut=Mean VarianceOut=Variance SavedMean SavedVariance ReserveSpace",
     "data_format>data_layout", AdjustBatchNorm},
    {"layer_norm", "X Scale Bias", "Y Mean Variance"},
    {"group_norm", "X Scale Bias", "Y Mean Variance", "data_format>data_layout"},
    {"instance_norm", "X Scale Bias", "Y SavedMean SavedVariance"},
    {"affine_channel", "X Scale Bias", "Out"},
    {"lrn", "X", "Out MidOut"},
    {"embedding=lookup_table_v2", "Ids W", "Out", "sparse>is_sparse"},
    {"lookup_table", "W Ids", "Out", kLookupTableAttrs},
    {"rnn", "Input PreState WeightList SequenceLength _", "Out DropoutState State Reserve"},
    {"lstm", "Input H0 C0 Weight Bias", "Hidden Cell BatchGate BatchCellPreAct"},
    {"gru", "Input H0 Weight Bias", "BatchGate BatchResetHiddenPrev BatchHidden Hidden", "-is_test"},
    {"crf_decoding", "Emission Transition Label Length", "ViterbiPath"},
    {"gather_tree", "Ids Parents", "Out"},
    {"inverse", "Input", "Output"},
    {"viterbi_decode", "Input Transition Length", "Scores Path"},

    // Paddle 2.6 cannot run these on a CPU, so a file for it gets their bodies.
    {"flash_attn", "q k v fixed_seed_offset attn_mask", "out softmax softmax_lse seed_offset"},
    {"fused_rotary_position_embedding", "q k v sin cos position_ids", "out_q out_k out_v"},
    {"fused_rms_norm_quant rms_norm", "x bias residual norm_weight norm_bias",
     "out residual_out inv_var"},

    // Losses.
    {"cross_entropy_with_softmax=softmax_with_cross_entropy", "Logits Label", "Softmax Loss"},
    {"sigmoid_cross_entropy_with_logits", "X Label !", "Out"},
    {"bce_loss", "X Label", "Out"},
    {"huber_loss", "X Y", "Out Residual"},
    {"kldiv_loss", "X Target", "Loss", "log_target==0"},
    {"label_smooth", "X PriorDist", "Out"},
    {"log_loss", "Predicted Labels", "Loss"},
    {"nll_loss", "X Label Weight", "Out Total_weight"},
    {"warpctc", "Logits Label LogitsLength LabelLength", "Loss WarpCTCGrad"},
    {"accuracy", "Out Indices Label", "Accuracy Correct Total"},

    // Making tensors.
    {"full=fill_constant", "", "Out", "-value", AdjustFill},
    {"full_with_tensor=fill_constant", "ValueTensor shape/ShapeTensor/ShapeTensorList", "Out", "",
     AdjustFill},
    {"full_batch_size_like=fill_constant_batch_size_like", "Input", "Out", "-value", AdjustFill},
    {"full_like=fill_any_like fill=fill_any", "X value/@", "Out"},
    {"empty_like=fill_any_like", "X", "Out"},
    {"full_int_array=assign_value", "", "Out", "-value", AdjustIntArray},
    {"assign_value", "?", "Out", "-values", AdjustAssignValue},
    {"assign_out=assign", "X ~Out", "Out=~Out"},
    {"arange=range", "Start:out End:out Step:out", "Out", "-dtype"},
    {"linspace", "Start Stop Num:i32", "Out"},
    {"eye", "num_rows/@ num_columns/@", "Out"},
    {"empty gaussian=gaussian_random randint", "shape/ShapeTensor/ShapeTensorList", "Out"},
    {"uniform=uniform_random", "shape/ShapeTensor/ShapeTensorList min/@ max/@", "Out"},
    {"truncated_gaussian_random", "", "Out", "a==-2 b==2"},
    {"uniform_random_batch_size_like", "Input", "Out"},
    {"randperm", "", "Out"},
    {"seed", "", "Out", "deterministic==0 -rng_name -force_cpu"},
    {"one_hot=one_hot_v2", "X num_classes>depth/depth_tensor:i32", "Out"},
    {"sequence_mask", "X max_len>maxlen/MaxLenTensor:i32", "Y"},
    {"shape", "Input", "Out"},
    {"shape64=shape", "Input", "Out", "", AdjustShape64},
    {"numel=size", "Input", "Out"},

    // Moving elements.
    {"reshape=reshape2 legacy_reshape=reshape2", "X shape/Shape:i32/ShapeTensor:i32", "Out XShape"},
    {"squeeze=squeeze2", "X axis>axes/@", "Out XShape"},
    {"unsqueeze=unsqueeze2", "X axis>axes/AxesTensor/AxesTensorList", "Out XShape"},
    {"flatten=flatten_contiguous_range", "X", "Out XShape"},
    {"transpose=transpose2", "X", "Out XShape", "perm>axis"},
    {"concat", "X axis/AxisTensor", "Out"},
    {"split", "X sections//SectionsTensorList axis/AxisTensor", "Out", "", AdjustSplit},
    {"split_with_num=split", "X axis/AxisTensor", "Out", "", AdjustSplit},
    {"fold stack unfold unstack", "X", "Y"},
    {"channel_shuffle diag=diag_v2 flip is_empty meshgrid pixel_shuffle pixel_unshuffle share_data "
     "shuffle_channel unbind", "X", "Out"},
    {"tril=tril_triu", "X", "Out", "lower=1"},
    {"triu=tril_triu", "X", "Out", "lower=0"},
    {"expand=expand_v2", "X shape/Shape/expand_shapes_tensor", "Out"},
    {"expand_as=expand_as_v2", "X Y", "Out"},
    {"tile", "X repeat_times/RepeatTimes/repeat_times_tensor", "Out"},
    {"reverse", "X axis/@", "Out"},
    {"roll", "X shifts/ShiftsTensor", "Out"},
    {"pad", "X pad_value/@", "Out"},
    {"pad3d", "X paddings/Paddings:i32", "Out", "pad_value>value"},
    {"slice", "Input starts/StartsTensor/StartsTensorList ends/EndsTensor/EndsTensorList", "Out",
     "", AdjustSlice},
    {"strided_slice", "Input starts/StartsTensor/StartsTensorList ends/EndsTensor/EndsTensorList "
     "strides/StridesTensor/StridesTensorList", "Out", "", AdjustSlice},
    {"set_value", "Input starts//StartsTensorList ends//EndsTensorList steps//StepsTensorList",
     "Out", "-values", AdjustSetValue},
    {"set_value_with_tensor=set_value", "Input ValueTensor starts//StartsTensorList "
     "ends//EndsTensorList steps//StepsTensorList", "Out", "", AdjustSetValue},
    {"repeat_interleave", "X", "Out", "repeats>Repeats axis>dim -output_size", AdjustRepeat},
    {"repeat_interleave_with_tensor_index=repeat_interleave", "X RepeatsTensor", "Out",
     "axis>dim -output_size"},
    {"gather", "X Index axis/Axis", "Out", "", AdjustIndexed},
    {"gather_nd", "X Index", "Out", "", AdjustIndexed},
    {"index_sample", "X Index", "Out"},
    {"index_select", "X Index", "Out", "axis>dim", AdjustIndexed},
    {"take_along_axis", "Input Index", "Result", "axis>Axis", AdjustIndexed},
    {"put_along_axis", "Input Index Value", "Result",
     "axis>Axis reduce>Reduce include_self>Include_self", AdjustPut},
    {"scatter", "X Ids Updates", "Out", "", AdjustIndexed},
    {"scatter_nd_add", "X Index Updates", "Out", "", AdjustIndexed},
    {"index_add", "X Index AddValue", "Out", "", AdjustIndexed},
    {"index_put", "x indices value", "out"},
    {"masked_select", "X Mask", "Y"},
    {"nonzero=where_index", "Condition", "Out"},

    // Images and detection.
    {"bicubic_interp=bicubic_interp_v2 bilinear_interp=bilinear_interp_v2 "
     "linear_interp=linear_interp_v2 nearest_interp=nearest_interp_v2 "
     "trilinear_interp=trilinear_interp_v2", "X OutSize:i32 SizeTensor:i32 Scale:f32", "Out",
     "data_format>data_layout", AdjustResize},
    {"im2sequence", "X Y", "Out"},
    {"affine_grid", "Theta output_shape/OutputShape", "Output"},
    {"grid_sample=grid_sampler", "X Grid", "Output", "", AdjustGridSample},
    {"anchor_generator", "Input", "Anchors Variances"},
    {"prior_box", "Input Image", "Boxes Variances"},
    {"box_clip", "Input ImInfo", "Output"},
    {"box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox"},
    {"yolo_box", "X ImgSize", "Boxes Scores"},
    {"nms", "Boxes", "KeepBoxesIdxs", "threshold>iou_threshold"},
    {"matrix_nms", "BBoxes Scores", "Out Index RoisNum"},
    {"multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"},
    {"roi_align", "X ROIs RoisNum", "Out"},
    {"generate_proposals=generate_proposals_v2", "Scores BboxDeltas ImShape Anchors Variances",
     "RpnRois RpnRoiProbs RpnRoisNum", "pre_nms_top_n>pre_nms_topN post_nms_top_n>post_nms_topN"},
    {"collect_fpn_proposals", "MultiLevelRois MultiLevelScores MultiLevelRoIsNum",
     "FpnRois RoisNum", "post_nms_topn>post_nms_topN"},
    {"distribute_fpn_proposals", "FpnRois RoisNum", "MultiFpnRois MultiLevelRoIsNum RestoreIndex"},

    // Quantisation.
    {"quantize_linear dequantize_linear", "X Scale ZeroPoint InAccum InState",
     "Y OutState OutAccum OutScale", "-qmin -qmax", AdjustQuantizeLinear},
    {"fake_channel_wise_quantize_abs_max fake_channel_wise_quantize_dequantize_abs_max "
     "fake_quantize_abs_max fake_quantize_dequantize_abs_max", "X", "Out OutScale"},
    {"fake_quantize_dequantize_moving_average_abs_max fake_quantize_moving_average_abs_max",
     "X InScale InAccum InState", "Out OutScale=InScale OutState=InState OutAccum=InAccum"},
    {"fake_quantize_range_abs_max", "X InScale Iter", "Out OutScale=InScale OutScales"},
    {"moving_average_abs_max_scale", "X InAccum InState",
     "Out OutScale OutState=InState OutAccum=InAccum"},
    {"fake_channel_wise_dequantize_max_abs", "X Scales", "Out"},
    {"fake_dequantize_max_abs", "X Scale", "Out"},

    // Sequences with LoD.
    {"lod_reset sequence_expand", "X Y", "Out"},
    {"sequence_softmax", "X", "Out"},
    {"sequence_pool", "X", "Out MaxIndex", "is_test:bool"},
    {"sequence_conv", "X PaddingData Filter", "Out", kSequenceConvAttrs},

    // Effects, and where a tensor lies.
    {"print", "In", "Out"},
    {"assert", "Cond Data", ""},
    {"depend", "X Dep", "Out=X"},
    {"memcpy=assign memcpy_d2h=assign memcpy_h2d=assign", "X", "Out", "-dst_place_type"},
    {"coalesce_tensor", "Input", "Output FusedOutput", "size_of_dtype>user_defined_size_of_dtype"},

    // Tensor arrays.
    {"array_length=lod_array_length lod_array_length assign_array=assign add_n_array=sum", "X", "Out"},
    {"array_read=read_from_array", "X I:i64", "Out"},
    {"array_write=write_to_array", "~Out X I:i64", "Out=~Out"},
    {"array_to_tensor=tensor_array_to_tensor", "X", "Out OutIndex"},
};
// clang-format on

}  // namespace

std::span<const Counterpart> ForwardCounterparts() { return kCounterparts; }

}  // namespace oarlock::pir
