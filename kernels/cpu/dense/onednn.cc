#include "kernels/cpu/dense/onednn.h"

#include <array>
#include <bit>
#include <map>
#include <memory>
#include <span>

#include "oneapi/dnnl/dnnl.hpp"
#include "support/threads.h"

namespace oarlock {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
constexpr auto kF32 = dnnl::memory::data_type::f32;

const dnnl::engine& Engine() {
  static const auto& engine = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

dnnl::primitive_attr WithOurScratchpad() {
  dnnl::primitive_attr attr;
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attr;
}

dnnl::memory Unbound(const Layout& layout) { return {layout, Engine(), DNNL_MEMORY_NONE}; }

// An array of a primitive, which goes through a reordered copy if its layout is not ours.
struct Argument {
  int id;
  Layout ours;
  bool constant = false;
  WeightCache* cache = nullptr;
  Layout theirs;
  int64_t offset = -1;  // Of the copy in the scratch memory.
  dnnl::memory outer;
  dnnl::memory inner;
  dnnl::primitive reorder;
  std::shared_ptr<std::byte> kept;  // The copy of a constant.
};

class Primitive {
 public:
  // The last argument is the result.
  Primitive(dnnl::primitive_desc description, std::array<Argument, 3> arguments)
      : description_(std::move(description)), arguments_(std::move(arguments)) {
    Take(description_.scratchpad_desc());
    for (Argument& argument : arguments_) {
      argument.theirs = description_.query_md(dnnl::query::exec_arg_md, argument.id);
      if (argument.theirs != argument.ours && !argument.constant) {
        argument.offset = Take(argument.theirs);
      }
    }
  }

  int64_t scratch_bytes() const { return scratch_bytes_; }

  void Run(std::array<const std::byte*, 3> arrays, std::byte* scratch) {
    if (!primitive_) Generate();
    scratchpad_.set_data_handle(scratch);
    std::array<dnnl_exec_arg_t, 4> bound = {{{DNNL_ARG_SCRATCHPAD, scratchpad_.get()}}};
    for (int i = 0; i < 3; ++i) {
      Argument& argument = arguments_[i];
      argument.outer.set_data_handle(const_cast<std::byte*>(arrays[i]));
      if (argument.offset >= 0) argument.inner.set_data_handle(scratch + argument.offset);
      if (i < 2 && argument.reorder && !argument.kept) ReorderOperand(argument, arrays[i]);
      bound[i + 1] = {argument.id, argument.inner.get()};
    }
    Execute(primitive_, bound);
    const Argument& result = arguments_.back();
    if (result.reorder) Reorder(result.reorder, result.inner, result.outer);
  }

 private:
  int64_t Take(const Layout& layout) {
    const size_t bytes = (layout.get_size() + kAlignment - 1) / kAlignment * kAlignment;
    return std::exchange(scratch_bytes_, scratch_bytes_ + static_cast<int64_t>(bytes));
  }

  void Generate() {
    stream_ = dnnl::stream(Engine());
    scratchpad_ = Unbound(description_.scratchpad_desc());
    for (Argument& argument : arguments_) {
      argument.inner = argument.outer = Unbound(argument.ours);
      if (argument.theirs == argument.ours) continue;
      argument.inner = Unbound(argument.theirs);
      argument.reorder = &argument == &arguments_.back()
                             ? dnnl::reorder(argument.inner, argument.outer)
                             : dnnl::reorder(argument.outer, argument.inner);
    }
    primitive_ = dnnl::primitive(description_);
  }

  void ReorderOperand(Argument& argument, const std::byte* array) {
    if (!argument.constant) return Reorder(argument.reorder, argument.outer, argument.inner);
    const std::vector<uint8_t> layout = argument.theirs.get_blob();
    std::shared_ptr<std::byte>& kept =
        argument.cache ? argument.cache->At({layout.begin(), layout.end()}, array) : argument.kept;
    const std::shared_ptr<std::byte> copy = kept ? kept : AllocateBytes(argument.theirs.get_size());
    argument.inner.set_data_handle(copy.get());
    if (!kept) Reorder(argument.reorder, argument.outer, argument.inner);
    argument.kept = kept = copy;
  }

  void Reorder(const dnnl::primitive& reorder, const dnnl::memory& from, const dnnl::memory& to) {
    const std::array<dnnl_exec_arg_t, 2> bound = {
        {{DNNL_ARG_FROM, from.get()}, {DNNL_ARG_TO, to.get()}}};
    Execute(reorder, bound);
  }

  // The C++ call would build a map of its arguments each time.
  void Execute(const dnnl::primitive& primitive, std::span<const dnnl_exec_arg_t> bound) {
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive.get(), stream_.get(),
                                                   static_cast<int>(bound.size()), bound.data()),
                            "could not execute a primitive");
  }

  dnnl::primitive_desc description_;
  std::array<Argument, 3> arguments_;
  int64_t scratch_bytes_ = 0;
  dnnl::stream stream_;
  dnnl::memory scratchpad_;
  dnnl::primitive primitive_;
};

Routine RoutineOf(const dnnl::primitive_desc& description, std::array<Argument, 3> arguments) {
  const auto primitive = std::make_shared<Primitive>(description, std::move(arguments));
  const auto run = [primitive](const std::byte* a, const std::byte* b, std::byte* out,
                               std::byte* scratch) {
    try {
      primitive->Run({a, b, out}, scratch);
      return absl::OkStatus();
    } catch (const dnnl::error& error) {
      if (error.status == dnnl_out_of_memory) throw std::bad_alloc();
      return Internal("oneDNN ", error.what());
    }
  };
  return {run, primitive->scratch_bytes()};
}

// `order` lists the axes from the innermost outwards; by default they are row-major.
Layout Dense(const Dims& dims, Dims order = {}) {
  for (auto axis = std::ssize(dims) - std::ssize(order); axis-- > 0;) order.push_back(axis);
  Dims strides(dims.size());
  int64_t stride = 1;
  for (int64_t axis : order) strides[axis] = std::exchange(stride, stride * dims[axis]);
  return {dims, kF32, strides};
}

Layout Matrices(Dims batch, int64_t rows, int64_t columns, bool transposed) {
  const auto rank = std::ssize(batch);
  batch.insert(batch.end(), {rows, columns});
  // oneDNN's cache takes a transposed vector for a plain one, and would hand out a primitive that
  // needs more scratch memory than the description has asked for.
  const bool vector = rows == 1 || columns == 1;
  return transposed && !vector ? Dense(batch, {rank, rank + 1}) : Dense(batch);
}

Routine Conv(const Window& window, ConvResult result, bool constant_filter, WeightCache* cache) {
  Window channels_first = window;
  channels_first.channels_last = false;
  Dims filter_dims = {window.output_channels / window.groups,
                      window.input_channels / window.groups};
  if (window.groups > 1) filter_dims.insert(filter_dims.begin(), window.groups);
  Dims strides;
  Dims gaps;
  Dims before;
  Dims after;
  for (const WindowAxis& axis : std::span(window.axes).last(window.rank)) {
    filter_dims.push_back(axis.kernel);
    strides.push_back(axis.stride);
    gaps.push_back(axis.dilation - 1);
    before.push_back(axis.pad_before);
    after.push_back(axis.pad_after);
  }
  // oneDNN's fast convolutions are channels-last.
  const Tag last = window.rank == 2 ? Tag::nhwc : Tag::ndhwc;
  const Layout input(channels_first.InputDims(), kF32, last);
  const Layout output(channels_first.OutputDims(), kF32, last);
  const Layout filter(filter_dims, kF32, Tag::any);
  const Layout our_input = window.channels_last ? input : Dense(input.get_dims());
  const Layout our_output = window.channels_last ? output : Dense(output.get_dims());
  const Layout our_filter = Dense(filter_dims);

  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const dnnl::primitive_attr attr = WithOurScratchpad();
  const Argument weights = {DNNL_ARG_WEIGHTS, our_filter, constant_filter, cache};
  const Argument output_grad = {DNNL_ARG_DIFF_DST, our_output};
  const dnnl::convolution_forward::primitive_desc forward(
      Engine(), dnnl::prop_kind::forward_training, kDirect, input, filter, output, strides, gaps,
      before, after, attr);
  if (result == ConvResult::kOutput) {
    return RoutineOf(forward, {{{DNNL_ARG_SRC, our_input}, weights, {DNNL_ARG_DST, our_output}}});
  }
  if (result == ConvResult::kInput) {
    return RoutineOf(
        dnnl::convolution_backward_data::primitive_desc(
            Engine(), kDirect, input, filter, output, strides, gaps, before, after, forward, attr),
        {{output_grad, weights, {DNNL_ARG_DIFF_SRC, our_input}}});
  }
  return RoutineOf(
      dnnl::convolution_backward_weights::primitive_desc(
          Engine(), kDirect, input, filter, output, strides, gaps, before, after, forward, attr),
      {{{DNNL_ARG_SRC, our_input}, output_grad, {DNNL_ARG_DIFF_WEIGHTS, our_filter}}});
}

// A description takes 0.3 ms and 0.25 MB, and the layers of a model repeat a few shapes.
dnnl::primitive_desc SharedDescription(const MatrixProduct& product,
                                       const std::function<dnnl::primitive_desc()>& describe) {
  constexpr size_t kMaxKept = 256;
  thread_local std::map<std::tuple<Dims, Dims, Dims>, dnnl::primitive_desc> kept;
  const Dims sizes = {
      product.m,           product.n,
      product.k,           product.transpose_x,
      product.transpose_y, std::bit_cast<int64_t>(static_cast<double>(product.alpha)),
      ThreadCount()};
  if (kept.size() == kMaxKept) kept.clear();
  dnnl::primitive_desc& description = kept[{sizes, product.x_batch, product.y_batch}];
  if (!description) description = describe();
  return description;
}

Routine Product(const MatrixProduct& product) {
  const Layout x = Matrices(product.x_batch, product.m, product.k, product.transpose_x);
  const Layout y = Matrices(product.y_batch, product.k, product.n, product.transpose_y);
  const Layout out = Matrices(product.batch, product.m, product.n, false);
  dnnl::primitive_attr attr = WithOurScratchpad();
  if (product.alpha != 1) {
    dnnl::post_ops scale;
    scale.append_eltwise(dnnl::algorithm::eltwise_linear, static_cast<float>(product.alpha), 0);
    attr.set_post_ops(scale);
  }
  const auto describe = [&] { return dnnl::matmul::primitive_desc(Engine(), x, y, out, attr); };
  return RoutineOf(SharedDescription(product, describe),
                   {{{DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, y}, {DNNL_ARG_DST, out}}});
}

}  // namespace

absl::StatusOr<Routine> OneDnnConv(const Window& window, ConvResult result, bool constant_filter,
                                   WeightCache* cache) {
  try {
    return Conv(window, result, constant_filter, cache);
  } catch (const dnnl::error& error) {
    return Unsupported("oneDNN: ", error.what());
  }
}

absl::StatusOr<Routine> OneDnnProduct(const MatrixProduct& product) {
  try {
    return Product(product);
  } catch (const dnnl::error& error) {
    return Unsupported("oneDNN: ", error.what());
  }
}

}  // namespace oarlock
