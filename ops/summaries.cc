#include "ops/summaries.h"

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "llvm/ADT/StringMap.h"

namespace oarlock {
namespace {

// Each line has some op types, and what they give.
constexpr std::string_view kSummaries = R"(
abs: The absolute value of each element
accuracy: The share of rows whose label is among their Indices
acos: The inverse cosine of each element
acosh: The inverse hyperbolic cosine of each element
adadelta: One step of Adadelta
adagrad: One step of Adagrad
adam: One step of Adam
adamax: One step of Adamax
adamw: One step of Adam, with decoupled weight decay
add_position_encoding: alpha * X + beta * the sinusoidal encoding of each position
addmm: Beta * Input + Alpha * (X @ Y)
affine_channel: X * Scale + Bias, with one factor and one term for each channel
affine_grid: The sampling grid of a batch of affine transforms
allclose: Whether all elements of two tensors agree within rtol and atol
anchor_generator: Anchor boxes for each position of a feature map
angle: The argument of each complex number
arg_max: The position of the first maximum along an axis
arg_min: The position of the first minimum along an axis
argsort: The elements in order along an axis, and where they came from
as_complex: Pairs along the last axis as complex numbers
as_real: Complex numbers as pairs along a new last axis
asin: The inverse sine of each element
asinh: The inverse hyperbolic sine of each element
assert: Fails the run unless Cond holds
assign: A copy
assign_value: A tensor with the listed elements
atan: The inverse tangent of each element
atan2: The angle of each point (X2, X1)
atanh: The inverse hyperbolic tangent of each element
batch_fc: Input @ W + Bias, with a matrix for each slice of the first axis
batch_norm sync_batch_norm: Normalises each channel, by the batch's or by running statistics
batch_norm_relu: batch_norm, a residual and relu
batch_norm_relu_gradients: The gradients of batch_norm_relu
bce_loss: The binary cross entropy of probabilities
bernoulli: 1 with the probability in each element, and otherwise 0
bicubic_interp bicubic_interp_v2: Resizes images by bicubic interpolation
bilinear_interp bilinear_interp_v2: Resizes images by bilinear interpolation
bilinear_tensor_product: x @ Weight[k] @ y + Bias[k] for each row and each k
bincount: How often each integer occurs, or the sum of its Weights
bitwise_and: X & Y
bitwise_not: ~X
bitwise_or: X | Y
bitwise_xor: X ^ Y
bmm: The products of two batches of matrices
box_clip: Boxes, cut to the bounds of their images
box_coder: Encodes boxes as offsets from priors, or decodes them
bpr_loss: The Bayesian personalised ranking loss
brelu: Each element, clamped to t_min and t_max
broadcast_tensors: The operands, broadcast to one shape
cast transfer_dtype: Each element in another type
memcpy: A copy
ceil: Each element, rounded up
celu: max(0, x) + min(0, alpha * (exp(x / alpha) - 1))
channel_shuffle shuffle_channel shuffle_channels: Interleaves groups of channels
check_finite_and_unscale: Divides by Scale, and tells whether any element is not finite
cholesky: The Cholesky factor of each matrix
cholesky_solve: Solves a linear system, given its Cholesky factor
clip: Each element, clamped to min and max
clip_by_norm: X, scaled down until its L2 norm is at most max_norm
coalesce_tensor: Lays tensors side by side in one buffer, which they then share
collect_fpn_proposals: The best boxes of all levels of a feature pyramid
complex: X + Y * i
concat: Joins tensors along an axis
conditional_block conditional_block_infer: Runs its region if the condition holds
conj: The complex conjugate of each element
constant_like: One number, in the element type of X
conv2d depthwise_conv2d: A convolution of images
conv2d_transpose depthwise_conv2d_transpose: A transposed convolution of images
conv3d: A convolution of volumes
conv3d_transpose: A transposed convolution of volumes
cos: The cosine of each element
cos_sim: The cosine similarity of rows
cosh: The hyperbolic cosine of each element
crf_decoding: The likeliest tags under a linear-chain CRF
crop crop_tensor: The part with a given shape at given offsets
cross: The cross product along an axis of length 3
cross_entropy cross_entropy2: The cross entropy of probabilities and labels
cross_entropy_grad2: The gradient of cross_entropy2
ctc_align: Merges repeated tokens, and drops blanks
cummax: The running maximum along an axis, and its positions
cummin: The running minimum along an axis, and its positions
cumprod: The running product along an axis
cumsum: The running sum along an axis
data_norm: Normalises by accumulated sums
decayed_adagrad: One step of Adagrad with a decaying sum
deformable_conv deformable_conv_v1: A convolution whose taps are moved by learnt offsets
density_prior_box: Prior boxes at several densities for each position of a feature map
depend: X, once Dep has been computed
dequantize_abs_max dequantize_linear fake_dequantize_max_abs: Integers back as real numbers
dequantize_log: Integers as the entries of a table, with their signs
determinant: The determinant of each matrix
diag_embed: Matrices with the given diagonals
diag_v2: The matrix with a given diagonal, or the diagonal of a matrix
diagonal: The diagonals of two axes
digamma: The derivative of lgamma at each element
dist: The p-norm of X - Y
distribute_fpn_proposals: Sorts boxes into the levels of a feature pyramid by their sizes
dot: The inner product along the last axis
dropout dropout_nd: Sets random elements to zero in training
edit_distance: The Levenshtein distance of sequences
eigh: The eigenvalues and eigenvectors of each Hermitian matrix
eigvalsh: The eigenvalues of each Hermitian matrix
einsum: The sum of products that an equation describes
elementwise_add grad_add: X + Y
elementwise_div: X / Y
elementwise_floordiv: X / Y as a whole number
elementwise_fmax: The larger of X and Y, or the one that is not NaN
elementwise_fmin: The smaller of X and Y, or the one that is not NaN
elementwise_heaviside: 0 where X is negative, 1 where it is positive, and Y where it is 0
elementwise_max: The larger of X and Y
elementwise_min: The smaller of X and Y
elementwise_mod: The remainder of X / Y, with the sign of Y
elementwise_mul: X * Y
elementwise_pow: X to the power Y
elementwise_sub minus: X - Y
elu: x where it is positive, and otherwise alpha * (exp(x) - 1)
empty: A tensor whose elements are not specified
equal: X == Y
equal_all: Whether two tensors have one shape and the same elements
erf: The error function of each element
erfinv: The inverse error function of each element
exp: e to the power of each element
expand tile: Repeats a tensor along each axis
expand_as_v2 expand_v2: Broadcasts to a shape
expm1: exp(x) - 1
exponential: Random numbers from an exponential distribution
eye: An identity matrix
fake_channel_wise_dequantize_max_abs: Integers back as real numbers, with a scale for each channel
fake_channel_wise_quantize_abs_max: Rounds to integers, scaled by the largest of each channel
fake_channel_wise_quantize_dequantize_abs_max: Rounds as integers would, channel by channel
fake_quantize_abs_max: Rounds to integers, scaled by the largest element
fake_quantize_dequantize_abs_max: Rounds as integers would, scaled by the largest element
fake_quantize_dequantize_moving_average_abs_max: Rounds as integers would, by a running scale
fake_quantize_moving_average_abs_max: Rounds to integers, by a running scale
fake_quantize_range_abs_max: Rounds to integers, by the largest scale of recent steps
fc: Input @ W + Bias, and an activation
feed: An input of the program
fetch: An output of the program
fft_c2c: The Fourier transform of complex numbers
fft_c2r: The real signal of half a spectrum
fft_r2c: The Fourier transform of real numbers
fill_any fill_any_like: One value, in the shape of X
fill_constant: One value, in a given shape
fill_constant_batch_size_like: One value, in a shape that takes one length from Input
fill_diagonal: X with one value on a diagonal
fill_diagonal_tensor: X with Y on a diagonal
fill_zeros_like fill_zeros_like2: Zeros in the shape of X
flash_attn fused_attention_qkv: Scaled dot-product attention
flatten flatten2: A matrix of the axes before and from `axis`
flatten_contiguous_range: Merges a range of axes into one
flip reverse: Reverses along some axes
floor: Each element, rounded down
fold: Sums sliding blocks into images
frame: Overlapping frames of a signal
frobenius_norm: The root of the sum of squares along some axes
fsp: The mean product of each two channels of two feature maps
ftrl: One step of Follow the Regularised Leader
full_int_array: A vector of the listed integers
fused_elementwise: A chain of element-wise ops in an older form, which `upgrade` converts
fused_elemwise_activation fused_elemwise_add_activation: A binary and a unary function in one op
fused_rms_norm_quant rms_norm: Divides by the root mean square, and scales by a weight
fused_rotary_position_embedding: Turns pairs of features by the angles of their positions
fused_softmax_mask: softmax(X + Mask)
fused_softmax_mask_upper_triangle: The softmax of each row, up to its diagonal
fusion: The ops of its region, as one kernel
fusion_repeated_fc_relu: Several layers of fc and relu
fusion_squared_mat_sub: scalar * (square(X @ Y) - square(X) @ square(Y))
gather index_select: The slices at given positions of an axis
gather_nd: The elements or slices at given coordinates
gather_tree: The whole sequences of a beam search, from each step's parents
gaussian_inplace gaussian_random gaussian_random_batch_size_like: Normal random numbers
gelu: x times the normal distribution function at x
generate_proposals generate_proposals_v2: The boxes that a region proposal network selects
get_tensor_from_selected_rows: The rows that a SelectedRows holds
graph_send_recv: Combines the features of nodes along edges
graph_send_ue_recv: Combines the features of nodes and edges along edges
graph_send_uv: Combines the features of the two ends of each edge
greater_equal: X >= Y
greater_than: X > Y
grid_sampler: Samples images at the points of a grid
group_norm: Normalises each group of channels of each sample
gru: A GRU over sequences
gru_unit: One step of a GRU
gumbel_softmax: The softmax of X with Gumbel noise
hard_shrink: x where |x| is above the threshold, and otherwise 0
hard_sigmoid: slope * x + offset, clamped to 0 and 1
hard_swish: x * clip(x + offset, 0, threshold) / scale
hinge_loss: max(0, 1 - Logits * (2 * Labels - 1))
histogram: How many elements fall into each bin
huber_loss: The loss that is quadratic up to delta, and linear beyond
i0 i0e: The modified Bessel function of order 0; i0e scales it by exp(-|x|)
i1 i1e: The modified Bessel function of order 1; i1e scales it by exp(-|x|)
identity_loss: X, its sum or its mean, marked as a loss
im2sequence: The patches of images, as sequences
imag: The imaginary part of each element
increment: X + step
index_add: X with AddValue added at given positions of an axis
index_put: x with values written or added at given coordinates
index_sample: The elements at given positions of each row
instance_norm: Normalises each channel of each sample
inverse: The inverse of each matrix
iou_similarity: The intersection over union of each two boxes
is_empty: Whether X has no elements
isclose: Where two tensors agree within rtol and atol
isfinite: Whether all elements are finite
isfinite_v2: Which elements are finite
isinf: Whether any element is infinite
isinf_v2: Which elements are infinite
isnan: Whether any element is NaN
isnan_v2: Which elements are NaN
kldiv_loss: The Kullback-Leibler divergence, from logarithms of probabilities
kron: The Kronecker product
kthvalue: The k-th smallest along an axis, and its position
l1_norm: The sum of absolute values
label_smooth: Mixes labels with a prior distribution
lamb: One step of LAMB
lars_momentum: One step of momentum with layer-wise rates
layer_norm: Normalises over the axes from begin_norm_axis on
leaky_relu: x where it is positive, and otherwise alpha * x
lerp: X + Weight * (Y - X)
less_equal: X <= Y
less_than: X < Y
lgamma: The logarithm of the absolute gamma function of each element
linear_interp linear_interp_v2: Resizes signals by linear interpolation
linspace: Evenly spaced numbers from Start to Stop
lod_array_length: The length of a tensor array
lod_reset: X with other sequence offsets
log: The natural logarithm of each element
log10: The decimal logarithm of each element
log1p: log(1 + x)
log2: The binary logarithm of each element
log_loss: The negative log likelihood of binary labels
log_softmax: The logarithm of the softmax along an axis
logcumsumexp: The logarithm of the running sum of exponentials
logical_and: Where X and Y are both true
logical_not: Where X is false
logical_or: Where X or Y is true
logical_xor: Where just one of X and Y is true
logit: log(x / (1 - x))
logsigmoid: The logarithm of the sigmoid of each element
logspace: Powers of Base, with evenly spaced exponents
logsumexp: The logarithm of the sum of exponentials along some axes
lookup_table lookup_table_v2: The rows of W that Ids name
lookup_table_dequant: The rows of a quantised table that Ids name
lp_pool2d: The p-norm of each window of images
lrn: Normalises each element by the channels around it
lstm: An LSTM over sequences
lu: The LU factors of each matrix, with pivots
lu_unpack: The matrices P, L and U of a packed factorisation
margin_cross_entropy: Softmax cross entropy with an angular margin
masked_select: The elements where Mask is true
matmul matmul_v2: X @ Y, either of which may be transposed
matrix_nms: Selects boxes by decaying the scores of those that overlap
matrix_power: Each matrix to the power n
matrix_rank: The rank of each matrix
max_pool2d_with_index max_pool3d_with_index: The maximum of each window, and its position
maxout: The maximum of each group of channels
mean: The mean of all elements
merge_selected_rows: Sums the rows of a SelectedRows that have one id
merged_adam: One step of Adam for several parameters
merged_momentum: One step of momentum for several parameters
meshgrid: Coordinate grids from vectors
mish: x * tanh(softplus(x))
mode: The commonest value along an axis, and its position
modified_huber_loss: The modified Huber loss of binary labels
momentum: One step of gradient descent with momentum
moving_average_abs_max_scale: Keeps a running average of the largest absolute value
mul: X @ Y, each flattened to a matrix
multi_dot: The product of several matrices
multiclass_nms multiclass_nms2 multiclass_nms3: Non-maximum suppression for each class
multinomial: Random positions, drawn by the weights of each row
multiplex: Each row from the operand that Ids names
mv: A matrix times a vector
nanmedian: The median of the elements that are not NaN
nearest_interp nearest_interp_v2: Resizes by taking the nearest element
nextafter: The next float after x towards y
nll_loss: The negative log likelihood, from logarithms of probabilities
nms: The boxes that no earlier one overlaps too much
norm: X divided by its L2 norm along an axis
not_equal: X != Y
one_hot one_hot_v2: Rows of zeros with a one at each index
overlap_add: Sums overlapping frames into a signal
p_norm: The p-norm along an axis
packed_conv2d packed_conv2d_transpose packed_fc: A layer with its bias, residual and activation
pad: Pads each axis with a value
pad2d pad3d: Pads images or volumes, with a value, a reflection or their edges
partial_concat: Joins one range of columns of each operand
partial_sum: Sums one range of columns of each operand
pixel_shuffle: Moves channels into blocks of pixels
pixel_unshuffle: Moves blocks of pixels into channels
polygamma: The n-th derivative of digamma at each element
polygon_box_transform: Offsets of corners as coordinates
pool2d pool3d: The maximum or the mean of each window
pow: Each element to the power `factor`
prelu: x where it is positive, and otherwise Alpha * x
print: Prints a tensor, and hands it on
prior_box: Prior boxes for each position of a feature map
proximal_gd: One step of proximal gradient descent
psroi_pool: Position-sensitive means over regions of interest
put_along_axis: Input with Value put at given positions of an axis
pylayer: A function with a gradient of its own
qr: The QR factors of each matrix
quantize_linear: Real numbers as integers, by a scale
randint: Random integers from `low` up to `high`
randperm: The integers below n in a random order
range: The numbers from Start up to End, by Step
rank_loss: The pairwise loss of RankNet
read_from_array: One element of a tensor array
real: The real part of each element
reciprocal: 1 / x
reduce_all: Whether all are true along some axes
reduce_amax reduce_max: The maximum along some axes
reduce_amin reduce_min: The minimum along some axes
reduce_any: Whether any is true along some axes
reduce_mean: The mean along some axes
reduce_prod: The product along some axes
reduce_sum: The sum along some axes
relu: max(x, 0)
relu6: Each element, clamped to 0 and the threshold
renorm: Scales each slice of an axis down until its p-norm is at most max_norm
repeat_interleave: Repeats each slice of an axis
reshape reshape2: The same elements in another shape, in which 0 keeps a length and -1 is the rest
rmsprop: One step of RMSProp
rnn: Layers of LSTM, GRU or plain cells over a padded batch
roi_align: Samples regions of interest on a grid
roi_pool: The maxima over a grid on regions of interest
roll: Shifts elements round some axes
round: Each element, rounded to the nearest integer
rrelu: A leaky_relu whose slopes are random in training
rsqrt: 1 / sqrt(x)
scale: scale * x + bias, or scale * (x + bias)
fc_gradients: The gradients of a linear layer's operand, weights and bias
joint_adam joint_adamw joint_momentum joint_sgd: An optimizer's step on lists of parameters
joint_squared_l2_norm: The sum of squares of each tensor
scaled_adam scaled_adamw scaled_momentum scaled_sgd: An optimizer's step on a scaled gradient
scatter: X with Updates in the rows that Ids name
scatter_nd_add: X with Updates added at given coordinates
searchsorted: Where Values would go in a sorted sequence
seed: A seed for random ops
segment_pool: Combines the rows of each segment
select_input: The operand that Mask names
select_output: Hands X to the result that Mask names
selu: scale * elu(x, alpha)
sequence_concat: Joins sequences, one by one
sequence_conv: A convolution along sequences
sequence_expand sequence_expand_as: Repeats rows or sequences as the offsets of Y say
sequence_mask: Which positions lie within each length
sequence_pad: Sequences as a padded batch, and their lengths
sequence_pool: Combines the rows of each sequence
sequence_reshape: Sequences with another width
sequence_reverse: Reverses each sequence
sequence_softmax: The softmax of each sequence
sequence_unpad: A padded batch as sequences
set_value: Input with a slice overwritten
sgd: One step of gradient descent
shape: The dimensions, as a vector
shard_index: Indices within one shard, and ignore_value for the others
share_buffer share_data: Makes two variables share memory
sigmoid: 1 / (1 + exp(-x))
sigmoid_cross_entropy_with_logits: The binary cross entropy of logits
sign: -1, 0 or 1 for each element
silu swish: x * sigmoid(x)
sin: The sine of each element
sinh: The hyperbolic sine of each element
size: The number of elements
slice: The part from `starts` up to `ends` along some axes
slogdeterminant: The sign and the logarithm of the determinant of each matrix
smooth_l1_loss: The smooth L1 loss of each row
soft_relu: log(1 + exp(x)), with x clamped to the threshold
softmax: Exponentials that sum to 1 along an axis
softmax_with_cross_entropy: The softmax of logits, and its cross entropy with labels
softplus: log(1 + exp(beta * x)) / beta
softshrink: Moves each element towards 0 by lambda
softsign: x / (1 + |x|)
solve: Solves the linear systems X @ Out = Y
spectral_norm: A weight divided by an estimate of its largest singular value
split: Cuts along an axis, into `num` equal parts or into `sections`
split_lod_tensor: Sorts sequences into two tensors by a mask
spp: Pools images over a pyramid of grids
sqrt: The square root of each element
square: x * x
squared_l2_norm: The sum of squares
squeeze squeeze2: Drops axes of length 1
stack: Joins tensors along a new axis
stanh: scale_b * tanh(scale_a * x)
stft: The short-time Fourier transform
strided_slice: The part from `starts` up to `ends` by `strides` along some axes
sum: The sum of its operands
svd: The singular value decomposition of each matrix
swiglu: silu(x) * y, or the same of the two halves of x
take_along_axis: The elements at given positions of an axis
tan: The tangent of each element
tanh: The hyperbolic tangent of each element
tanh_shrink: x - tanh(x)
temporal_shift: Moves some channels to the frames before and after
tensor_array_to_tensor: Joins or stacks the elements of a tensor array
tensor_unfold: The sliding windows along an axis
thresholded_relu: x where it is above the threshold, and otherwise 0
to_device: A copy on the device
to_host: A copy on the host
top_k top_k_v2: The k largest along an axis, and their positions
trace: The sum of a diagonal
transpose transpose2: The axes in another order
triangular_solve: Solves triangular linear systems
tril_indices: The coordinates of the lower triangle of a matrix
tril_triu: The lower or the upper triangle of each matrix
trilinear_interp trilinear_interp_v2: Resizes volumes by trilinear interpolation
triu_indices: The coordinates of the upper triangle of a matrix
trunc: Each element, rounded towards zero
truncated_gaussian_random: Normal random numbers within two standard deviations
unbind unstack: The slices along an axis
undef: A variable before its first write
unfold: The sliding blocks of images, as columns
uniform_random uniform_random_batch_size_like uniform_random_inplace: Uniform random numbers
unique unique_with_counts: The distinct elements, with their positions and counts
unique_consecutive: Merges runs of equal elements
unpool unpool3d: Puts maxima back at their positions
unsqueeze unsqueeze2: Adds axes of length 1
update_loss_scaling: Adjusts the scale of the loss in mixed-precision training
var: The variance along some axes
viterbi_decode: The likeliest paths through transition scores
warpctc: The CTC loss of logits and label sequences
where: X where the condition holds, and otherwise Y
where_index: The coordinates of the elements that are not zero
while: Runs its region as long as the condition holds
write_to_array: Sets one element of a tensor array
yield: The end of a block
yolo_box: Boxes and scores from the output of a YOLO head)";

llvm::StringMap<std::string_view> ByType() {
  llvm::StringMap<std::string_view> summaries;
  for (const std::string_view line : absl::StrSplit(kSummaries, '\n', absl::SkipEmpty())) {
    const size_t colon = line.find(": ");
    for (const std::string_view type : absl::StrSplit(line.substr(0, colon), ' '))
      summaries[type] = line.substr(colon + 2);
  }
  return summaries;
}

}  // namespace

std::string SummaryOf(const Schema& schema) {
  static const auto& summaries = *new llvm::StringMap<std::string_view>(ByType());
  std::string_view type = schema.type.str();
  if (summaries.contains(type)) return absl::StrCat(summaries.lookup(type), ".");
  if (!schema.gradient_of.empty()) return absl::StrCat("The gradient of ", schema.gradient_of, ".");
  return absl::ConsumePrefix(&type, "prim.") ? absl::StrCat("The primitive ", type, ".") : "";
}

}  // namespace oarlock
