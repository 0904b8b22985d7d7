#include "verify/generator/hints.h"

namespace oarlock {
namespace {

constexpr Hint kOps[] = {
    // Primitives.
    {"prim.constant", "shape=N,2 elements={0.5|2.0} type={f32|i64|f64}"},
    {"prim.iota", "shape=N,C axis={0|1} type={f32|i64}"},
    {"prim.random", "shape=N,C type=f32"},
    {"prim.convert", "X:[..] type={f32|f64|f16|i32|bool|c64}"},
    {"prim.real prim.imag", "X:c64[..]"},
    {"prim.fft", "X:c64[..] axis=A"},
    {"prim.compare", "X:[..] Y:[..] relation={==|!=|<|<=}"},
    {"prim.broadcast", "X:[{1|N},C] {shape=N,P,C axes=0,2|shape=P,N,C axes=1,2}"},
    {"prim.reshape", "X:[N,C] shape={N*C|C,N|1,N,C}"},
    {"prim.transpose", "X:[N,C,H] order={2,0,1|0,2,1|1,0,2}"},
    {"prim.reverse", "X:[..] axes=A"},
    {"prim.slice", "X:[N,2*C] starts=0,{0|1} shape=N,C {steps=1,2|}"},
    {"prim.pad", "X:[N,C] Value:[] before=0,1 after=2,{0|1} {between=0,1|}"},
    {"prim.gather",
     "X:[N,C,H] {Indices:i64[I]<C axis=1|Indices:i32[N,I]<C Indices:i64[N,I]<H axis=1 batch=1}"},
    {"prim.scatter", "X:[N,C] Updates:[N,I] Indices:i64[I]<C axis=1 combine={add|mul|max|min|set}"},
    {"prim.nonzero", "X:bool[N]"},
    {"prim.reduce", "X:[..] axes=A combine={add|mul|max|min}"},
    {"prim.scan", "X:[..] axis=A combine={add|mul|max|min}"},
    {"prim.window", "X:[N,H,W] sizes=2,{1|2} strides=1,{1|2} dilations=1,1 combine={add|max}"},
    {"prim.dot", "X:[..,N,K] Y:[..,K,M]"},
    {"prim.conv",
     "G={1|2} X:[N,G*C,H,W] Filter:[G*M,C,1,2] strides=1,{1|2} dilations=1,1 groups=G"},

    // Windows.
    {"conv2d",
     "G={1|1|1|2} K={1|2|3|3} {|||M=17} Input:{[N,G*C,H,W]|[N,G*C,H,W]|[N,G*C,H,W]|[N,H,W,G*C] "
     "data_format=NHWC} Filter:[G*M,C,K,K]{!|!|!|} groups=G paddings={0,0|1,1|1,1|0,1,2,1}"},
    {"depthwise_conv2d",
     "K={1|3|5} Input:[N,C,H,W] Filter:[C*{1|1|2},1,K,K]{!|!|} groups=C paddings={1,1|2,2}"},
    {"conv2d_transpose", "K={1|2|3} Input:[N,C,H,W] Filter:[C,M,K,K]{!|!|} strides={K,K|K,K|2,1}"},
    {"depthwise_conv2d_transpose", "Input:[N,C,H,W] Filter:[C,1,2,2]{!|} groups=C"},
    {"conv3d conv3d_transpose", "Input:[N,C,D,H,W] Filter:[C,C,1,2,{1|2}]{!|}"},
    {"packed_conv2d",
     "K={1|3} Input:[N,H,W,C] Filter:[M,C,K,K]! {Bias:[M]!|} paddings=1,1 data_format=NHWC "
     "winograd=0"},
    {"packed_conv2d_transpose", "Input:[N,H,W,C] Filter:[C,M,2,2]! strides=2,2 data_format=NHWC"},
    {"deformable_conv",
     "G={1|2} Input:[N,G*C,H,W] Filter:[G*M,C,3,1]{!|} Offset:[N,6*G,H,W] Mask:[N,3*G,H,W] "
     "groups=G "
     "deformable_groups=G paddings=1,0 strides=1,1 dilations=1,1"},
    {"deformable_conv_v1", "Input:[N,C,H+1,W] Filter:[M,C,2,1]{!|} Offset:[N,4,H,W]"},
    {"lp_pool2d",
     "x:[N,C,H,W]+ kernel_size={1,1|2,2|2,1} norm_type={1|2|3} adaptive=0 global_pooling=0"},
    {"spp", "X:[N,C,2*H,2*W] pyramid_height={1|2}"},
    {"pool2d max_pool2d_with_index", "X:[N,C,H,W] ksize={1,1|2,2|2,1|3,3}"},
    {"pool3d max_pool3d_with_index", "X:[N,C,D,H,W] ksize={1,2,1|2,2,2}"},
    {"unpool", "X:[N,C,H,W] Indices:i32[N,C,H,W]<H*W*4 ksize=2,2 output_size=2*H,2*W"},
    {"unpool3d", "X:[N,C,D,H,W] Indices:i32[N,C,D,H,W]<D*H*W ksize=1,1,1 output_size=D,H,W"},
    {"unfold", "X:[N,C,H,W] kernel_sizes=2,{1|2} strides=1,{1|2} paddings=0,1,1,0 dilations=1,1"},
    {"fold",
     "X:[N,2*C,H*W] output_sizes=H+1,W kernel_sizes=2,1 strides=1,1 paddings=0,0,0,0 "
     "dilations=1,1"},
    {"im2sequence", "X:[N,C,H,W] kernels=1,{1|2}"},
    {"linear_interp linear_interp_v2", "X:[N,C,W] interp_method=linear {out_w=P|scale=2}"},
    {"trilinear_interp trilinear_interp_v2", "X:[N,C,D,H,W] interp_method=trilinear scale=1.5"},
    {"bicubic_interp bicubic_interp_v2", "X:[N,C,H,W] interp_method=bicubic out_h=P out_w=Q"},
    {"bilinear_interp bilinear_interp_v2 nearest_interp nearest_interp_v2",
     "X:[N,C,H,W] interp_method={bilinear|nearest} "
     "{out_h=P out_w=Q|scale={2|1.5|0.5}|OutSize:i32[2]=P,Q}"},
    {"grid_sampler",
     "X:{[N,C,H,W] Grid:[N,P,Q,2]|[N,C,D,H,W] Grid:[N,P,1,Q,3]} mode={bilinear|nearest} "
     "padding_mode={zeros|border|reflection}"},
    {"affine_grid", "Theta:[N,2,3] {output_shape=N,C,H,W|OutputShape:i32[4]=N,C,H,W}"},

    // Products and normalisations.
    {"matmul matmul_v2",
     "X:{[..,K] Y:[K,M]{!|}|[..,N,K] Y:[..,K,M]|[..,K] Y:[K]|[N] Y:[1,M]|[N,K] Y:[..,K,M]}"},
    {"mul", "X:{[N,K]|[N,P,K] x_num_col_dims=2} Y:[K,M]{!|}"},
    {"bmm", "X:[B,N,K] Y:[B,K,M]"},
    {"fc packed_fc", "Input:{[N,K]|[N,P,K] in_num_col_dims=2} W:[K,M]! {Bias:[M]!|}"},
    {"fused_attention_qkv", "Q:[B,H,P,D] K:[B,H,S,D] V:[B,H,S,E] {Mask:[B,1,1,S]|}"},
    {"flash_attn", "q:[B,P,H*{1|2},D] k:[B,S,H,D] v:[B,S,H,E] {attn_mask:[B,1,P,S]|} dropout=0"},
    {"fused_rotary_position_embedding",
     "q:[B,S,H,2*D] {k:[B,S,1,2*D]|} {sin:[S,2*D] cos:[S,2*D] {position_ids:i64[B,S]<S|} "
     "time_major=0|}"},
    {"rms_norm fused_rms_norm_quant", "x:[..,C] {norm_weight:[C]! {residual:[..,C]|}|scale:[C]!|}"},
    {"swiglu", "x:{[..,2*C]|[..] y:[..]}"},
    {"add_position_encoding", "X:[B,S,2*D]"},
    {"fused_softmax_mask", "X:[B,H,P,S] Mask:[B,1,P,S]"},
    {"fused_softmax_mask_grad", "Softmax:[B,H,P,S]+ Out@GRAD:[B,H,P,S]"},
    {"fused_softmax_mask_upper_triangle", "X:[B,H,S,S]"},
    {"fsp", "X:[N,C,H,W] Y:[N,M,H,W]"},
    {"batch_fc", "Input:[B,N,K] W:[B,K,M]! Bias:[B,M]!"},
    {"fusion_squared_mat_sub", "X:[N,K]+ Y:[K,M]+"},  // It cancels, so no huge numbers.
    {"fusion_repeated_fc_relu", "X:[N,K] W:[K,M]! W:[M,P]! Bias:[M]! Bias:[1,P]! ReluOut#1"},
    {"gru_unit", "Input:[N,3*H] HiddenPrev:[N,H] Weight:[H,3*H]! {Bias:[1,3*H]!|}"},
    {"einsum",
     "Operands:{[I,J] Operands:[{J|1},K] equation=ij,jk->ik|[..,J] Operands:[..,J] "
     "equation=...j,...j->...|[I,J,K] equation=ijk->ki}"},
    {"inverse determinant slogdeterminant", "Input:[..,N,N]"},
    {"cholesky", "X:[..,2,2]=4,1,1,3"},
    {"eigh eigvalsh", "X:[..,N,N]"},
    {"solve triangular_solve", "X:[..,N,N] Y:{[..,N,K]|[N,K]}"},
    {"cholesky_solve", "X:[..,N,K] Y:[..,N,N]+"},
    {"lu_unpack", "X:[..,N,N] Pivots:i32[..,N]=N,1"},
    {"lu_unpack_grad", "X:[N,N] Pivots:i32[N]=N,1 L@GRAD:[N,N] U@GRAD:[N,N]"},
    {"spectral_norm", "Weight:[N,C] U:[N] V:[C]"},
    {"batch_norm",
     "X:{[N,C,..]|[N,C,..]|[N,..,C] data_layout=NHWC} Scale:[C]! Bias:[C]! Mean:[C] Variance:[C]"},
    {"batch_norm_relu", "X:[N,C,H] Scale:[C]! Bias:[C]! Mean:[C] Variance:[C] {Residual:[N,C,H]|}"},
    {"batch_norm_relu_gradients",
     "X:[N,C,H] Scale:[C] Y:[N,C,H] Y@GRAD:[N,C,H] {Addend:[N,C,H]|} SavedMean:[C] "
     "SavedVariance:[C] is_test=0 use_global_stats=0"},
    {"group_norm", "G={1|2} X:[N,G*C,..] groups=G {Scale:[G*C]! Bias:[G*C]!|}"},
    {"instance_norm affine_channel", "X:[N,C,..] Scale:[C]! Bias:[C]!"},
    {"layer_norm", "X:[..,C] {begin_norm_axis=R+-1 Scale:[C]! {Bias:[C]!|}|begin_norm_axis=A}"},
    {"data_norm", "X:[N,C] BatchSize:[C]+ BatchSum:[C] BatchSquareSum:[C]+"},
    {"lrn", "X:[N,C,H,W] n={1|3|5}"},
    {"prelu", "X:[N,C,..] {Alpha:[1]|Alpha:[C]! mode=channel|Alpha:[1,C,..] mode=element}"},

    // Elements.
    {"where", "X:[..] Y:[..] Condition:bool[..]"},
    {"clip", "X:[..] min={-1.0|0.0} max={0.5|6.0}"},
    {"complex", "X:[..] Y:[..]"},
    {"as_complex", "X:[..,2]"},
    {"real imag as_real", "X:c64[..]"},
    {"fft_r2c",
     "X:[..] axes=A normalization={forward|backward|ortho} forward={0|1} onesided={0|1}"},
    {"fft_c2c fft_c2r", "X:c64[..] axes=A normalization={forward|backward|ortho} forward={0|1}"},
    {"fft_c2c_grad", "Out@GRAD:c64[..] axes=A normalization={backward|ortho} forward={0|1}"},
    {"fft_c2r_grad", "Out@GRAD:[..] axes=A normalization={backward|ortho} forward={0|1}"},
    {"real_grad imag_grad", "Out@GRAD:[..]"},
    {"frame", "X:[..] frame_length={1|2} hop_length={1|2} axis={0|-1}"},
    {"overlap_add", "X:[N,..,K] hop_length={1|2} axis={0|-1}"},
    {"stft", "X:[N,T+2] Window:[2] n_fft=2 hop_length={1|2} normalized={0|1} onesided={0|1}"},
    {"cross", "X:[..,3] Y:[..,3] dim={-1|9}"},
    {"mv", "X:[N,K] Vec:[K]"},
    {"multi_dot", "X:{[K]|[N,K]} X:[K,M] X:{[M]|[M,P]}"},
    {"matrix_power", "X:[..,N,N] n={0|1|3}"},
    {"bilinear_tensor_product", "X:[B,M] Y:[B,N] Weight:[K,M,N] {Bias:[1,K]|}"},
    {"maxout", "X:[N,2*C,H,W] groups=2 axis=1"},
    {"bincount", "X:i64[N]<5 {Weights:[N]|}"},
    {"histogram", "bins={1|5} {min=0 max=0|min=-1 max=2}"},
    {"segment_pool", "X:[N,..] SegmentIds:i64[N]<3 pooltype={SUM|MEAN|MAX|MIN}"},
    {"cast", "out_dtype={0|2|3|4|5|5|6}"},
    {"fused_elementwise", "A:[..] B:[..] steps=mul(A,B)&{relu(%0)|add(%0,A)}"},
    {"fused_elemwise_activation fused_elemwise_add_activation",
     "functor_list={relu&elementwise_add|elementwise_add&scale|tanh&elementwise_add}"},
    {"assert", "Cond:bool[1]=1"},
    {"print", "message=hidden print_phase=BACKWARD is_forward=1"},
    {"fake_channel_wise_dequantize_max_abs", "X:[C,..] Scales:[C]+"},
    {"fake_quantize_range_abs_max", "is_test=1"},
    {"dequantize_abs_max", "X:i32[..] Scale:[1] max_range=127"},
    {"dequantize_log", "X:i32[..]<4 Dict:[4]"},
    {"lookup_table_dequant", "W:[V,D+2] Ids:i64[..,1]<V"},
    {"multinomial", "X:[N,C]+"},
    {"quantize_linear dequantize_linear", "X:[C,..] Scale:[C]+ ZeroPoint:[C]=0"},

    // Shapes and indices.
    {"reshape reshape2", "X:[..] shape={-1|0,-1|-1,1|0,0,-1|L,-1|-1,L|1,-1,L,1}"},
    {"squeeze squeeze2", "X:{[..]|[N,1,..]} axes={|0|1|A|-1|0,-1}"},
    {"split", "X:[..] axis=A {num=L Out#L|num=2 Out#2|sections=1,-1 Out#2}"},
    {"unbind", "X:[..] axis=A Out#L"},
    {"unstack", "X:[..] axis=A Y#L"},
    {"shuffle_channels", "X:[..,2*C] groups=2 Out#{1|2}"},
    {"slice",
     "Input:[..] axes=A {starts={0|0|1|-2} ends={1|L|-1|2147483647}|starts=0 ends=1 "
     "decrease_axis=A|StartsTensor:i32[1]<2 ends=L}"},
    {"strided_slice",
     "Input:[..] axes=A {starts={0|1} ends=L strides={1|2}|starts=-1 ends=-9 strides=-1}"},
    {"set_value", "Input:[..] axes=A starts=0 ends={1|L} steps={1|2} ValueTensor:[1] dtype=5"},
    {"expand_v2", "X:[..,{1|K}] shape={-1,K|P,K|P,-1,K|-1,-1,-1,K}"},
    {"expand_as_v2", "X:[{1|N},{1|K}] Y:[..,N,K]"},
    {"meshgrid", "X:[N] X:[M]"},
    {"meshgrid_grad", "X:[N] X:[M] outputs@GRAD:[N,M] outputs@GRAD:[N,M]"},
    {"pixel_shuffle", "X:[N,4*C,H,W] upscale_factor=2"},
    {"pixel_unshuffle", "X:[N,C,2*H,2*W] downscale_factor=2"},
    {"pad", "X:{[N] paddings=1,2|[N,C] paddings=0,1,2,0|[N,C,H,W] paddings=0,0,0,1,1,0,0,2}"},
    {"pad2d", "X:[N,C,H,W] paddings=1,0,0,1 mode={constant|reflect|edge}"},
    {"pad3d", "X:[N,C,D,H,W] paddings=1,0,0,1,0,0 mode={constant|reflect|replicate|circular}"},
    {"roll", "X:[..] axis=A shifts={1|-2}"},
    {"gather", "X:[..] Index:i64[{I|I,1|}]<L {axis=A|Axis:i32[1]=A}"},
    {"index_select", "X:[..] Index:i32[I]<L dim=A"},
    {"gather_nd", "X:[N,..] Index:i64[I,1]<N"},
    {"index_sample", "X:[N,C] Index:i64[N,I]<C"},
    {"take_along_axis", "Input:[..] Index:i64[..]<L Axis=A"},
    {"put_along_axis",
     "Input:[..] Index:i64[..]<L Value:[..] Axis=A Reduce={assign|add|mul|mean|amax|amin}"},
    {"scatter", "X:[N,..] Ids:i64[I]<N Updates:[I,..]"},
    {"scatter_nd_add", "X:[N,..] Index:i64[I,1]<N Updates:[I,..]"},
    {"index_add", "X:[N,..] Index:i64[I]<N AddValue:[I,..] axis=0"},
    {"index_put", "x:[N,..] indices:i64[I]<N value:[I,..]"},
    {"crop crop_tensor", "X:[N+1,C+2] offsets=1,{0|2} shape={N|-1},C"},
    {"diagonal", "Input:[N,C,..] axis1=0 axis2={1|-1} offset={0|1|-2}"},
    {"diag_embed", "Input:[N,..] dim1={0|-2} dim2=-1 offset={0|1|-2}"},
    {"fill_diagonal_tensor", "X:[N,N,C] Y:[C,N] dim1=0 dim2=1 offset=0"},
    {"broadcast_tensors", "X:[N,1] X:[..,C] Out#2"},
    {"multiplex", "X:[N,C] X:[N,C] Ids:i32[N,1]<2"},
    {"shard_index", "X:i64[N,1]<9 index_num=9 nshards=2 shard_id={0|1}"},
    {"temporal_shift", "X:[2*N,C,H,W] seg_num=2 shift_ratio={0.25|0.5}"},
    {"tensor_unfold", "input:[..] axis=A size={1|2} step={1|2}"},
    {"partial_concat partial_sum", "X:[N,C+1] X:[N,C+1] start_index={0|1|-1} length={-1|1}"},
    {"graph_send_recv",
     "X:[N,..] Src_index:i64[E]<N Dst_index:i64[E]<N reduce_op={SUM|MEAN|MAX|MIN} out_size=0"},
    {"graph_send_ue_recv",
     "X:[N,C] Y:[E,{1|C}] Src_index:i64[E]<N Dst_index:i64[E]<N message_op={ADD|MUL} "
     "reduce_op={SUM|MEAN|MAX|MIN} out_size=0"},
    {"graph_send_uv",
     "x:[N,C] y:[N,{1|C}] src_index:i64[E]<N dst_index:i64[E]<N message_op={ADD|MUL}"},
    {"transfer_dtype", "out_dtype={0|2|3|5|6}"},
    {"masked_select", "X:[..] Mask:bool[..]"},
    {"lookup_table", "W:[V,D] Ids:i64[..,1]<V is_sparse=0"},
    {"lookup_table_v2", "W:[V,D] Ids:i64[..]<V is_sparse=0"},
    {"one_hot one_hot_v2", "X:i64[..,1]<D depth=D"},
    {"searchsorted", "SortedSequence:[3]=-1,0,1.5 Values:[..]"},

    // New tensors.
    {"fill_constant uniform_random gaussian_random truncated_gaussian_random",
     "shape=N{|,C|,C,H,W}"},
    {"empty", "shape=N,0"},  // Any element would be undefined.
    {"randint", "shape=N,C low=0 high=5 dtype={2|3}"},
    {"assign_value", "shape=2 dtype=5 fp32_values=0.5,-3"},
    {"range", "{Start:[1]=0.5 End:[1]=N Step:[1]=0.5|Start:i64[1]=0 End:i64[1]=N Step:i64[1]=1}"},
    {"linspace", "Start:[1] Stop:[1] Num:i32[1]=N"},
    {"logspace", "Start:[1] Stop:[1] Num:i32[1]=N Base:[1]=2"},

    // Losses.
    {"softmax_with_cross_entropy", "Logits:[..,C] Label:{i64[..,1]<C|[..,C]+ soft_label=1}"},
    {"margin_cross_entropy", "Logits:[N,C]=0.5,-0.25,0 Label:i64[N]<C"},
    {"cross_entropy cross_entropy2 bpr_loss", "X:[..,C]+ Label:i64[..,1]<C"},
    {"cross_entropy_grad2", "Label:i64[N,1]<C MatchX:[N,1]+ XShape:[N,C,0] Y@GRAD:[N,1]"},
    {"nll_loss", "X:[N,C] Label:i64[N]<C {Weight:[C]+|}"},
    {"identity_loss", "reduction={0|1|2}"},
    {"bce_loss", "X:[..]=0.25 Label:[..]"},
    {"huber_loss_grad", "Residual:[..] Out@GRAD:[..]"},
    {"label_smooth_grad", "Out@GRAD:[..]"},
    {"log_loss", "Predicted:[..]=0.25 Labels:[..]"},
    {"accuracy", "Out:[N,K] Indices:i64[N,K]<3 Label:i64[N,1]<3"},
    {"warpctc", "Logits:[T+2,N,C+2] Label:i32[N,1]=1 LogitsLength:i64[N]=T+2 LabelLength:i64[N]=1"},
    {"check_finite_and_unscale", "X:[..] {X:[N]|} Scale:[1]+"},
    {"update_loss_scaling",
     "X:[..] FoundInfinite:bool[1] PrevLossScaling:[1] InGoodSteps:i32[1]<3 InBadSteps:i32[1]<3"},
    {"merged_momentum lars_momentum",
     "Param:[..] Param:[N] Grad:[..] Grad:[N] Velocity:[..] Velocity:[N] LearningRate:[1]+"},
    {"merged_adam",
     "Param:[..] Grad:[..] Moment1:[..] Moment2:[..] LearningRate:[1]+ Beta1Pow:[1]=0.5 "
     "Beta2Pow:[1]=0.75"},

    // Sequences.
    {"sequence_pool", "X:[N,C]~ pooltype={AVERAGE|SUM|SQRT|MAX|FIRST|LAST}"},
    {"sequence_softmax", "X:[N,1]~"},
    {"sequence_reverse", "X:[N,..]~"},
    {"sequence_concat", "X:[N,C]~ X:[M,C]~"},
    {"sequence_reshape", "X:[N,2*C]~ new_dim=C"},
    {"sequence_conv", "X:[N,C]~ Filter:[K*C,M]! contextLength=K"},
    {"sequence_expand sequence_expand_as", "X:[S,C] Y:[N,1]~"},
    {"sequence_pad", "X:[N,C]~ PadValue:[1]"},
    {"sequence_unpad", "X:[S,T,..] Length:i64[S]<T+1"},
    {"sequence_mask", "X:i64[..]<4 maxlen={-1|4} out_dtype={3|5}"},
    {"split_lod_tensor", "X:[N,C]~ Mask:bool[S,1] level=0"},
    {"ctc_align", "Input:i64[N,T]<3 InputLength:i64[N,1]<T+1"},
    {"edit_distance", "Hyps:i64[N,T]<3 Refs:i64[N,U]<3 HypsLength:i64[N]<T+1 RefsLength:i64[N]=U"},
    {"lod_reset", "X:[N,..] target_lod=0,{0|1},N"},
    {"lstm",
     "Input:[N,4*H]~ Weight:[H,4*H]! Bias:{[1,7*H] use_peepholes=1|[1,4*H] use_peepholes=0}"},
    {"gru", "Input:[N,3*H]~ Weight:[H,3*H]! {Bias:[1,3*H]!|}"},
    {"rnn",
     "Input:[T,B,I] hidden_size=H {mode=LSTM G=4 PreState:[1,B,H] State#2|"
     "{mode=GRU G=3|mode=RNN_TANH G=1} State#1} PreState:[1,B,H] WeightList:[G*H,I]! "
     "WeightList:[G*H,H]! WeightList:[G*H]! WeightList:[G*H]!"},
    {"crf_decoding", "Emission:[N,T]~ Transition:[T+2,T]"},
    {"viterbi_decode", "Input:[B,S,T+2] Transition:[T+2,T+2] Length:i64[B]=S"},
    {"gather_tree", "Ids:i64[T,B,W] Parents:i64[T,B,W]<W"},

    // Boxes.
    {"prior_box", "Input:[N,C,H,W] Image:[N,3,8,8] min_sizes=2 aspect_ratios=2"},
    {"density_prior_box",
     "Input:[N,C,H,W] Image:[N,3,8,8] densities=2 fixed_sizes=2 fixed_ratios=1"},
    {"anchor_generator", "Input:[N,C,H,W] anchor_sizes=4 aspect_ratios=1,2"},
    {"box_coder", "PriorBox:[P,4] TargetBox:{[N,4]|[N,P,4] code_type=decode_center_size}"},
    {"box_clip", "S=1 Input:[N,4]~ ImInfo:[1,3]=4,4,1"},
    {"yolo_box", "X:[N,6,H,W] ImgSize:i32[N,2]=64 anchors=4,6"},
    {"roi_align roi_pool", "X:[N,C,H,W] ROIs:[N,4]+ RoisNum:i32[N]=1"},
    {"psroi_pool", "X:[N,2*C,H,W] ROIs:[N,4]+ RoisNum:i32[N]=1 output_channels=C pooled_height=2"},
    {"iou_similarity", "X:[N,4]+ Y:[M,4]+"},
    {"polygon_box_transform", "Input:[N,2*C,H,W]"},
    {"nms", "Boxes:[N,4]+"},
    {"multiclass_nms multiclass_nms2 multiclass_nms3 matrix_nms",
     "BBoxes:[N,M,4]+ Scores:[N,C,M] score_threshold=0.1"},
    {"generate_proposals generate_proposals_v2",
     "Scores:[N,1,H,W] BboxDeltas:[N,4,H,W]+ Anchors:[H,W,1,4]+ Variances:[H,W,1,4]=1 "
     "pre_nms_topN=6 post_nms_topN=3 min_size=0.1 eta=1"},
    {"collect_fpn_proposals",
     "MultiLevelRois:[N,4] MultiLevelScores:[N,1] MultiLevelRoIsNum:i32[1]=N post_nms_topN=2"},
    {"distribute_fpn_proposals",
     "FpnRois:[N,4]+ RoisNum:i32[1]=N min_level=2 max_level=3 refer_level=2 refer_scale=1 "
     "MultiFpnRois#2 MultiLevelRoIsNum#2"},
};

constexpr std::string_view kCommon[] = {
    "LearningRate:[1]+",
    "GradScale:[1]+",
    "Beta1Pow:[1]=0.5",
    "Beta2Pow:[1]=0.75",
    "InScale:[1]+",
    "InState:[1]+",
    "InAccum:[1]+",
    "ImInfo:[N,3]=8",
    "ImShape:[N,2]=8",
    "SkipUpdate:bool[1]",
    "activation_type={||relu|relu6|hard_swish}",
    "data_format={NCHW|NCHW|NCHW|NHWC}",
    "data_layout={NCHW|NCHW|NCHW|NHWC}",
    "dropout_implementation={downgrade_in_infer|upscale_in_train}",
    "dtype={2|3|5|5|5|6}",
    "in_dtype=-1",
    "out_dtype=-1",
    "padding_algorithm={EXPLICIT|EXPLICIT|EXPLICIT|EXPLICIT|SAME|VALID}",
    "pooling_type={max|avg}",
    "reduction={none|mean|sum}",
    "variances=0.1,0.1,0.2,0.2",
    "dropout_prob={0|0.25|0.5}",
    "seed=7",
    "fix_seed=1",  // So that an op draws the same numbers wherever it runs.
};

// NOLINTBEGIN(bugprone-suspicious-missing-comma): most take several lines.
constexpr std::string_view kMotifs[] = {
    // Convolutions with what folds into them, and with what follows them to another layout.
    "{conv2d|conv2d|depthwise_conv2d|conv2d_transpose} data_format=NCHW"
    "{|; elementwise_add X:%[N,C,H,W] Y:{[C]! axis=1|[1,C,1,1]!|[W]!}}"
    "{|; batch_norm X:% is_test={1|1|0}|; affine_channel X:%|; scale X:% scale=0.3 bias={0|2}|"
    "; elementwise_mul X:%[N,C,H,W] Y:[C,1,1]!}{||; elementwise_add X:%[..] Y:[..]}"
    "{|; {relu|relu|relu6|hard_swish|hard_sigmoid|prelu} X:%}",
    "conv2d Input:[N,C,H,W] Filter:[2*M,C,1,1]! paddings=0,0 groups=1 data_format=NCHW >y; "
    "relu X:%{|; concat X:% X:%y axis=1} >x; reshape2 X:%[N,2*C,H,W] shape=N,2,C,H,W; "
    "transpose2 X:% axis=0,2,1,3,4; reshape2 X:% :%x[N,C,H,W] shape=N,C,H,W"
    "{|; split X:% axis=1 num=2 Out#2}",
    // Wide enough for Winograd's algorithm, which is costly, so it comes with a cheap choice.
    "{conv2d Input:[1,32,{12,16|11,15}] Filter:[16,32,3,3]! paddings=1,1 groups=1 "
    "data_format=NCHW padding_algorithm=EXPLICIT{|; relu X:%}|conv2d|conv2d}",

    "{matmul_v2|matmul|mul} X:[N,K] Y:[K,M]!{|; scale X:% scale=0.3}"
    "{|; elementwise_add X:%[N,M] Y:{[M]!|[M]!|[N,1]!}}{||; batch_norm X:% is_test=1}"
    "{||; elementwise_add X:%[..] Y:[..]}{|; {relu|relu|relu6} X:%}",
    "scale X:[..,N,K] scale=0.7; matmul_v2 X:%[..,N,K] Y:[..,K,M]",
    "transpose2 X:%x[B,S,H,D] axis=0,2,1,3 >q; transpose2 :%x[..] X:[..] axis=0,2,1,3 >k; "
    "transpose2 :%x[..] X:[..] axis=0,2,1,3 >v; matmul_v2 X:%q Y:%k trans_y=1"
    "{|; scale X:% scale=0.35}{|; elementwise_add X:%[B,H,S,S] Y:[{B|1},1,{S|1},S]}; "
    "softmax X:% axis={-1|-1|3|2}; matmul_v2 X:% Y:%v{|; transpose2 X:% axis=0,2,1,3}",

    // Layer norm and activations from their parts.
    "{squeeze2 X:[N,C,H] axes={0|1|}|tanh X:[N,..]|assign X:[N,C]^} >x; "
    "reduce_mean X:%x dim=-1 keep_dim=1; elementwise_sub X:%x Y:% >d; {square X:%|pow X:% "
    "factor=2}; "
    "reduce_mean X:% dim={-1|-1|1} keep_dim=1; scale X:% bias=0.00001; "
    "{sqrt X:%; elementwise_div|rsqrt X:%; elementwise_mul} X:%d Y:%"
    "{|; elementwise_mul X:%[..,C] Y:[C]!; elementwise_add X:%[..,C] Y:[C]!}",
    "{sigmoid X:%x[..]|hard_sigmoid X:%x[..] slope=0.166666667}; elementwise_mul X:%x Y:%",
    "{elementwise_add X:%x[..] Y:[{|1}]=3|scale X:%x[..] bias=3}; {relu6 X:%|clip X:% min=0.0 "
    "max=6.0}; "
    "elementwise_mul X:%x Y:%; elementwise_div X:% Y:[1]=6",
    "scale X:%x[..] scale=0.707106781; erf X:%; scale X:% bias=1; elementwise_mul X:%x Y:%; "
    "scale X:% scale=0.5",

    // Chains that canonicalize shortens.
    "scale X:{[..]^ bias=-2020|[..] scale={1|0.3|1000} bias={0|1|4096}}; "
    "scale X:% scale={1|0.142857149|-3} bias={0|0|-4096}{||; floor X:%}",
    "{elementwise_add|elementwise_sub|elementwise_mul|elementwise_div} X:[..,C] "
    "Y:[{1|C|1,1}]={0|1}",
    "cast; cast X:%",
    "transpose2; transpose2 X:%",
    "{reshape2|squeeze2|unsqueeze2|flatten_contiguous_range}; "
    "{reshape2|squeeze2|unsqueeze2|flatten2|transpose2|reduce_sum|softmax|concat} X:%",
    "{tanh X:%x[..]; tanh X:%x|relu X:[..]; relu X:%}",

    // Arithmetic on shapes, and sizes that depend on data.
    "{tanh|squeeze2} X:[N,..] >x; shape Input:%; slice Input:% axes=0 starts=0 ends=1 >n; "
    "{reshape2 X:{%x|[..]} ShapeTensor:%n ShapeTensor:i32[1]=-1|fill_constant ShapeTensorList:%n|"
    "expand_v2 X:[1] Shape:%n|tile X:%x RepeatTimes:%n|range Start:i32[1]=0 End:%n Step:i32[1]=1|"
    "slice Input:[..] axes=0 starts=0 EndsTensor:%n}",
    "shape Input:%x[..]; reshape2 X:{%x|[..]} Shape:%",
    "{masked_select|where_index}; {squeeze2|reshape2|sum|reduce_max} X:%",
    "{sum X:[..] X:[{0|0,1|..}]|sum X:[{0|0,1}] X:[..]}",

    "lookup_table_v2_grad W:[V,D] Ids:i64[N]<V Out@GRAD:[N,D] is_sparse=1; "
    "merge_selected_rows X:%; get_tensor_from_selected_rows X:%",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

}  // namespace

std::span<const Hint> OpHints() { return kOps; }

std::span<const std::string_view> CommonHints() { return kCommon; }

std::span<const std::string_view> Motifs() { return kMotifs; }

std::string_view ImageMotif() {
  return "conv2d {Input:[N,C,C,C] Filter:[C,C,1,1]|Input:[N,C,H,W] Filter:[M,C,1,1]}{!|} "
         "data_format=NCHW >y; "
         "{{pool2d|softmax|concat|split|sum|batch_norm|group_norm|instance_norm|affine_channel|"
         "prelu|"
         "nearest_interp_v2|bilinear_interp_v2} X:%|"
         "{elementwise_add|elementwise_mul|elementwise_max|less_than|clip|scale|pow|gelu|cast} X:%|"
         "{reduce_mean|reduce_max|reduce_sum} X:% dim={1|2|3|2,3} keep_dim={0|1}|slice Input:%|"
         "{|greater_than X:%y; }where X:%y}";
}

std::string_view UpdateMotif() {
  return "{|elementwise_mul X:%gradient Y:[1]+ >gradient; }{sgd|momentum|adam|adamw|rmsprop} "
         "Param:%weight Grad:%gradient";
}

}  // namespace oarlock
