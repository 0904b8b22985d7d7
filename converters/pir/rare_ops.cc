// The counterparts of the ops that few networks use, each beside that of its gradient.
#include <cmath>

#include "converters/pir/counterparts.h"

namespace oarlock::pir {
namespace {

// Without a mask, Paddle 2.6 has another op.
void AdjustDeformable(Translation& op) {
  if (op.In("Mask")) return;
  const bool gradient = op.to.type != "deformable_conv";
  op.to.type = gradient ? "deformable_conv_v1_grad" : "deformable_conv_v1";
  op.DropSlot("Mask");
  op.DropSlot("Mask@GRAD");
}

void AdjustHistogram(Translation& op) {
  for (const char* bound : {"min", "max"})
    Require(std::fmod(op.pir.Number(bound), 1) == 0, "its ", bound, " is no integer");
}

void AdjustMedian(Translation& op) {
  Require(op.pir.from.attrs().String("mode") != "min", "nanmedian has no mode but avg");
}

// clang-format off
constexpr Counterpart kCounterparts[] = {
    // Element by element.
    {"digamma erfinv lgamma poisson angle as_complex as_real conj imag real shard_index", "X", "Out"},
    {"digamma_grad lgamma_grad angle_grad", "X Out@GRAD", "X@GRAD"},
    {"imag_grad real_grad", "Out@GRAD", "X@GRAD"},
    {"erfinv_grad", "Out Out@GRAD", "X@GRAD"},
    {"i0 i0e i1 i1e polygamma", "x", "out"},
    {"i0_grad polygamma_grad", "x out@GRAD", "x@GRAD"},
    {"i0e_grad i1_grad i1e_grad", "x out out@GRAD", "x@GRAD"},
    {"nextafter", "x y", "out"},
    {"complex kron", "X Y", "Out"},
    {"complex_grad kron_grad", "X Y Out@GRAD", "X@GRAD Y@GRAD"},
    {"rrelu", "X", "Out Noise"},
    {"rrelu_grad", "X Noise Out@GRAD", "X@GRAD"},
    {"exponential", "X", "Out", "lam>lambda"},
    {"logspace", "Start Stop Num:i32 Base", "Out"},

    // Scans, order and counts.
    {"cumprod_grad", "X Out Out@GRAD", "X@GRAD", "exclusive==0 reverse==0"},
    {"cummax cummin", "x", "out indices"},
    {"cummax_grad cummin_grad", "x indices out@GRAD", "x@GRAD"},
    {"logcumsumexp", "X", "Out"},
    {"logcumsumexp_grad", "X Out Out@GRAD", "X@GRAD"},
    {"kthvalue mode", "X", "Out Indices"},
    {"kthvalue_grad mode_grad", "X Indices Out@GRAD", "X@GRAD"},
    {"nanmedian", "X", "Out MedianIndex", "-mode", AdjustMedian},
    {"nanmedian_grad", "X _ MedianIndex Out@GRAD", "X@GRAD", "-mode", AdjustMedian},
    {"bincount", "X Weights minlength/@", "Out"},
    {"histogram", "X !", "Out", "density==0", AdjustHistogram},
    {"multinomial", "X num_samples/@", "Out"},
    {"unique_consecutive", "X", "Out Index Counts"},

    // Matrices.
    {"diag_grad=diag_v2_grad multi_dot_grad renorm_grad", "X Out@GRAD", "X@GRAD"},
    {"diag_embed diagonal trace det=determinant slogdet=slogdeterminant", "Input", "Out"},
    {"diagonal_grad trace_grad", "Input Out@GRAD", "Input@GRAD"},
    {"det_grad=determinant_grad", "Input Out Out@GRAD", "Input@GRAD"},
    {"cholesky fill_diagonal matrix_power multi_dot renorm", "X", "Out"},
    {"cholesky_grad", "Out Out@GRAD", "X@GRAD"},
    {"fill_diagonal_grad fill_diagonal_tensor_grad", "Out@GRAD", "X@GRAD"},
    {"matrix_power_grad", "X Out Out@GRAD", "X@GRAD"},
    {"cholesky_solve dist fill_diagonal_tensor solve triangular_solve", "X Y", "Out"},
    {"cholesky_solve_grad dist_grad solve_grad triangular_solve_grad", "X Y Out Out@GRAD",
     "X@GRAD Y@GRAD"},
    {"tril_indices triu_indices", "", "out"},
    {"cross", "X Y", "Out", "axis>dim"},
    {"cross_grad", "X Y Out@GRAD", "X@GRAD Y@GRAD", "axis>dim"},
    {"eigh eigvalsh", "X", "Eigenvalues Eigenvectors", "uplo>UPLO"},
    {"lu", "X", "Out Pivots Infos", "pivot>pivots"},
    {"qr", "X", "Q R"},
    {"svd", "X", "U S VH"},
    {"bilinear=bilinear_tensor_product", "X Y Weight Bias", "Out"},
    {"bilinear_grad=bilinear_tensor_product_grad", "X Y Weight Out@GRAD",
     "X@GRAD Y@GRAD Weight@GRAD Bias@GRAD"},
    {"spectral_norm", "Weight U V", "Out"},
    {"spectral_norm_grad", "Weight U V Out@GRAD", "Weight@GRAD"},

    // Images.
    {"affine_grid_grad", "Theta Output@GRAD output_shape/OutputShape", "Theta@GRAD"},
    {"crop=crop_tensor", "X shape/Shape:i32/ShapeTensor:i32 offsets/Offsets:i32/OffsetsTensor:i32",
     "Out"},
    {"crop_grad=crop_tensor_grad", "X Out@GRAD offsets/Offsets:i32/OffsetsTensor:i32", "X@GRAD"},
    {"deformable_conv", "Input Offset Filter Mask", "Output", "", AdjustDeformable},
    {"deformable_conv_grad", "Input Offset Filter Mask Output@GRAD",
     "Input@GRAD Offset@GRAD Filter@GRAD Mask@GRAD", "", AdjustDeformable},
    {"maxout temporal_shift", "X", "Out"},
    {"maxout_grad", "X Out Out@GRAD", "X@GRAD"},
    {"temporal_shift_grad", "Out@GRAD", "X@GRAD"},
    {"roi_pool", "X ROIs RoisNum", "Out Argmax"},
    {"roi_pool_grad", "X ROIs RoisNum Argmax Out@GRAD", "X@GRAD"},
    {"psroi_pool", "X ROIs RoisNum", "Out"},
    {"psroi_pool_grad", "X ROIs RoisNum Out@GRAD", "X@GRAD"},

    // Signals and sequences.
    {"fft_c2c fft_c2r fft_r2c frame overlap_add", "X", "Out"},
    {"fft_c2c_grad fft_c2r_grad", "Out@GRAD", "X@GRAD"},
    {"fft_r2c_grad frame_grad overlap_add_grad", "X Out@GRAD", "X@GRAD"},
    {"edit_distance", "Hyps Refs HypsLength RefsLength", "SequenceNum Out"},

    // Graphs, and other selections of rows.
    {"send_u_recv=graph_send_recv", "X Src_index Dst_index out_size/Out_size:i32", "Out Dst_count"},
    {"send_u_recv_grad=graph_send_recv_grad", "X Src_index Dst_index Out Dst_count Out@GRAD",
     "X@GRAD"},
    {"send_ue_recv=graph_send_ue_recv", "X Y Src_index Dst_index out_size/Out_size:i32",
     "Out Dst_count"},
    {"send_ue_recv_grad=graph_send_ue_recv_grad", "X Y Src_index Dst_index Out Dst_count Out@GRAD",
     "X@GRAD Y@GRAD"},
    {"send_uv=graph_send_uv", "x y src_index dst_index", "out"},
    {"send_uv_grad=graph_send_uv_grad", "x y src_index dst_index out@GRAD", "x@GRAD y@GRAD"},
    {"segment_pool", "X SegmentIds", "Out SummedIds"},
    {"segment_pool_grad", "X SegmentIds Out SummedIds Out@GRAD", "X@GRAD"},
    {"multiplex", "X Ids", "Out"},
    {"multiplex_grad", "X Ids Out@GRAD", "X@GRAD"},
};
// clang-format on

}  // namespace

std::span<const Counterpart> RareCounterparts() { return kCounterparts; }

}  // namespace oarlock::pir
