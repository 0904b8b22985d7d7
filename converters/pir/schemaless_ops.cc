// Ops that Oarlock has no schema for, so each rule gives the kinds of its attributes. They convert
// for other readers, and do not run here.
#include "converters/pir/counterparts.h"

namespace oarlock::pir {
namespace {

constexpr std::string_view kDiagonal = "offset:int axis1:int axis2:int";
constexpr std::string_view kDeformable =
    "strides:ints paddings:ints dilations:ints deformable_groups:int groups:int im2col_step:int";
constexpr std::string_view kLogScan = "axis:int flatten:bool exclusive:bool reverse:bool";
constexpr std::string_view kRoiPool =
    "pooled_height:int pooled_width:int spatial_scale:float output_channels:int";
constexpr std::string_view kShift = "seg_num:int shift_ratio:float data_format:string";
constexpr std::string_view kSpectral = "dim:int power_iters:int eps:float";

// Without a mask, Paddle 2.6 has another op.
void AdjustDeformable(Translation& op) {
  if (op.In("Mask")) return;
  const bool gradient = op.to.type != "deformable_conv";
  op.to.type = gradient ? "deformable_conv_v1_grad" : "deformable_conv_v1";
  op.DropSlot("Mask");
  op.DropSlot("Mask@GRAD");
}

// clang-format off
constexpr Counterpart kCounterparts[] = {
    // Element by element.
    {"digamma erfinv lgamma poisson angle as_complex as_real conj imag real", "X", "Out"},
    {"digamma_grad lgamma_grad", "X Out@GRAD", "X@GRAD"},
    {"erfinv_grad", "Out Out@GRAD", "X@GRAD"},
    {"i0 i0e i1 i1e", "x", "out"},
    {"complex kron solve", "X Y", "Out"},
    {"kron_grad", "X Y Out@GRAD", "X@GRAD Y@GRAD"},
    {"rrelu", "X", "Out Noise", "lower:float upper:float is_test:bool"},
    {"rrelu_grad", "X Noise Out@GRAD", "X@GRAD"},
    {"exponential", "X", "Out", "lam>lambda lambda:float"},

    // Scans and order.
    {"cumprod_grad", "X Out Out@GRAD", "X@GRAD", "exclusive==0 reverse==0"},
    {"cummax cummin", "x", "out indices", "axis:int dtype:int"},
    {"cummax_grad cummin_grad", "x indices out@GRAD", "x@GRAD", "axis:int dtype:int"},
    {"logcumsumexp", "X", "Out", kLogScan},
    {"logcumsumexp_grad", "X Out Out@GRAD", "X@GRAD", kLogScan},
    {"kthvalue mode", "X", "Out Indices", "k:int axis:int keepdim:bool"},
    {"kthvalue_grad mode_grad", "X Indices Out@GRAD", "X@GRAD", "k:int axis:int keepdim:bool"},
    {"bincount", "X Weights minlength/@", "Out", "minlength:int"},
    {"multinomial", "X num_samples/@", "Out", "num_samples:int replacement:bool"},
    {"unique_consecutive", "X", "Out Index Counts",
     "return_inverse:bool return_counts:bool axis:ints dtype:int"},

    // Matrices.
    {"diag_grad=diag_v2_grad", "X Out@GRAD", "X@GRAD"},
    {"diag_embed", "Input", "Out", "offset:int dim1:int dim2:int"},
    {"diagonal trace", "Input", "Out", kDiagonal},
    {"diagonal_grad trace_grad", "Input Out@GRAD", "Input@GRAD", kDiagonal},
    {"fill_diagonal", "X", "Out", "value:float offset:int wrap:bool"},
    {"tril_indices triu_indices", "", "out", "rows:int cols:int row:int col:int offset:int dtype:int"},
    {"cross", "X Y", "Out", "axis>dim dim:int"},
    {"cross_grad", "X Y Out@GRAD", "X@GRAD Y@GRAD", "axis>dim dim:int"},
    {"dist", "X Y", "Out", "p:float"},
    {"dist_grad", "X Y Out Out@GRAD", "X@GRAD Y@GRAD", "p:float"},
    {"det=determinant", "Input", "Out"},
    {"det_grad=determinant_grad", "Input Out Out@GRAD", "Input@GRAD"},
    {"cholesky matrix_power multi_dot", "X", "Out", "upper:bool n:int"},
    {"triangular_solve", "X Y", "Out", "upper:bool transpose:bool unitriangular:bool"},
    {"bilinear=bilinear_tensor_product", "X Y Weight Bias", "Out"},
    {"bilinear_grad=bilinear_tensor_product_grad", "X Y Weight Out@GRAD",
     "X@GRAD Y@GRAD Weight@GRAD Bias@GRAD"},
    {"spectral_norm", "Weight U V", "Out", kSpectral},
    {"spectral_norm_grad", "Weight U V Out@GRAD", "Weight@GRAD", kSpectral},

    // Images.
    {"affine_grid_grad", "Theta Output@GRAD output_shape/OutputShape", "Theta@GRAD"},
    {"crop=crop_tensor", "X shape/Shape:i32/ShapeTensor:i32 offsets/Offsets:i32/OffsetsTensor:i32",
     "Out", "shape:ints offsets:ints"},
    {"deformable_conv", "Input Offset Filter Mask", "Output", kDeformable, AdjustDeformable},
    {"deformable_conv_grad", "Input Offset Filter Mask Output@GRAD",
     "Input@GRAD Offset@GRAD Filter@GRAD Mask@GRAD", kDeformable, AdjustDeformable},
    {"maxout", "X", "Out", "groups:int axis:int"},
    {"maxout_grad", "X Out Out@GRAD", "X@GRAD", "groups:int axis:int"},
    {"roi_pool", "X ROIs RoisNum", "Out Argmax", kRoiPool},
    {"roi_pool_grad", "X ROIs RoisNum Argmax Out@GRAD", "X@GRAD", kRoiPool},
    {"psroi_pool", "X ROIs RoisNum", "Out", kRoiPool},
    {"temporal_shift", "X", "Out", kShift},
    {"temporal_shift_grad", "Out@GRAD", "X@GRAD", kShift},

    // Signals.
    {"fft_c2c fft_c2r fft_r2c", "X", "Out",
     "axes:longs normalization:string forward:bool onesided:bool last_dim_size:long"},
    {"frame overlap_add", "X", "Out", "frame_length:int hop_length:int axis:int"},
};
// clang-format on

}  // namespace

std::span<const Counterpart> SchemalessCounterparts() { return kCounterparts; }

}  // namespace oarlock::pir
