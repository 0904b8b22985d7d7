// The arguments of the device's kernels, as plain data that both the host and NVRTC compile.
//
// A launch does one or more jobs. Each of the written ones below names the file with its
// `Do(job, item)`, which a thread calls for each item. Items run in any order, all at once, so none
// may read what another writes. Neighbouring items should touch neighbouring memory.
#pragma once

#include "kernels/formulas/fold.h"

namespace oarlock::cuda {

using elementwise::Fold;

inline constexpr int kBlockBits = 8;
inline constexpr int kBlock = 1 << kBlockBits;  // The threads of every block.
inline constexpr int kLanes = 4;                // The elements that one instruction can move.

constexpr int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Where a kernel reports bad data. The host looks when it next waits.
struct Fault {
  static constexpr int64_t kZeroDivisor = -1;  // In place of a length.
  struct Record {
    uint64_t source;
    int64_t index;  // It is out of range for the length.
    int64_t length;
  };

  Record* record;
  uint64_t source;  // Names the op; never 0.
};

// A recorded launch cannot be given new arguments, so it finds its seed in memory.
struct Seed {
  uint64_t value;
  const uint64_t* stored;
};

// How the blocks of a generated kernel share its rows and columns (loop.cuh).
struct Tiling {
  int64_t rows;
  int64_t columns;
  uint32_t team_bits;  // A row has 2 to this power of the threads of a block,
  uint32_t parts;      // in each of so many blocks.
  uint32_t* arrivals;  // With several parts: how many blocks of each row have ended. 0 in between.
  void* partials;      // What those have summed.
};

template <typename Job>
struct Items {
  Job job;
  int64_t count;
};

// ---- Moving bytes

// An item is 16 bytes.
struct Fill {
  static constexpr const char *kName = "Fill", *kFile = "copies";

  uint32_t pattern[4];
  void* target;
  int64_t bytes;
};

// Strides are in bytes, and the innermost axis comes first.
struct CopyAxes {
  static constexpr int kMaxRank = 12;
  struct Axis {
    int64_t length;
    int64_t source;
    int64_t target;
  };

  const void* source;
  void* target;
  int rank;
  Axis axes[kMaxRank];
};

// An item is one unit: 1, 2, 4, 8 or 16 bytes, of which both addresses are multiples.
struct Copy {
  static constexpr const char *kName = "Copy", *kFile = "copies";

  CopyAxes move;
  int unit;
};

// For elements that lie in a row along axis 0 in the target, and along axis 1 in the source. An
// item turns a square of four by four in its registers, and a warp has a tile of 8 by 4 squares, so
// both sides move whole sectors.
struct Transpose {
  static constexpr const char *kName = "Transpose", *kFile = "copies";
  static constexpr int kTileColumns = 32, kTileRows = 16, kTileItems = 32;

  CopyAxes move;
};

// ---- Picking rows. The table is [outer, rows, block], and the picks [outer, count, block].

// Checks the indices, and gives the row of each pick. `rows` itself stands for no row.
struct Locate {
  static constexpr const char *kName = "Locate", *kFile = "picks";
  static constexpr int kMaxDepth = 8;

  const void* indices;
  int32_t* picked;  // May be null.
  Fault fault;
  int64_t rows;
  int64_t lengths[kMaxDepth];  // Of the axes that make up the rows.
  int64_t padding;
  int depth;
  bool from_end;
  bool padded;
};

// An item is one unit of the picks, as for Copy.
struct Gather {
  static constexpr const char *kName = "Gather", *kFile = "picks";

  const void* table;
  const int32_t* picked;
  void* picks;
  int64_t rows;
  int64_t count;
  int64_t units;  // In a block.
  int unit;
};

// Folds each pick into its row, in a fixed order; atomic additions would differ from run to run.
// The picks are in chunks, by their sorted order. A chunk that has one row throughout is folded
// beforehand, so that a row that is picked often, such as padding, keeps no thread busy for long.
struct SortedPicks {
  static constexpr int kChunk = 32;

  const void* picks;
  const int32_t* picked;
  const int64_t* order;
  void* chunks;  // [outer, count / kChunk, block], in the type that sums have.
  int64_t count;
  int64_t block;
  Fold fold;
};
// An item is four elements of a chunk.
struct FoldChunks {
  static constexpr const char *kName = "FoldChunks", *kFile = "picks";

  SortedPicks sorted;
};
// An item is four elements of the table.
struct FoldPicks {
  static constexpr const char *kName = "FoldPicks", *kFile = "picks";

  SortedPicks sorted;
  const void* start;  // What the table held; null for zeros.
  void* table;
  int64_t rows;
  bool replaces;  // The last pick counts, and nothing is folded.
};

// ---- Along the lines of a tensor [outer, length, inner], which run along its middle axis

struct Lines {
  int64_t length;
  int64_t inner;
};

// Running totals, which round as they go. An item is a line.
struct Scan {
  static constexpr const char *kName = "Scan", *kFile = "lines";

  const void* x;
  void* y;
  Lines lines;
  Fold fold;
  bool reverse;
  bool exclusive;
};

// One pass of a stable sort of positions by their keys, with NaN as the largest. Without `sorted`,
// it sorts each run of positions; with it, it merges each two runs. An item is a position.
struct Sort {
  static constexpr const char *kName = "Sort", *kFile = "lines";
  static constexpr int kFirstRun = 256;

  const void* keys;
  const int64_t* sorted;
  int64_t* order;
  Lines lines;
  int64_t run;
  bool descending;
};

// Maps each line by a sparse matrix, as resizing, average pooling and their gradients do. An item
// is four elements along the inner axis of the result.
struct Blend {
  static constexpr const char *kName = "Blend", *kFile = "lines";
  struct Tap {
    int32_t source;
    float weight;
  };

  const void* source;
  void* target;
  const int64_t* starts;  // The first tap of each position, and the end.
  const Tap* taps;
  int64_t source_length;
  Lines lines;  // Of the target.
};

// ---- Windows and products. An item is one element of the result.

// Strides are in elements, and the innermost axis comes first.
struct FoldWindows {
  static constexpr const char *kName = "FoldWindows", *kFile = "windows";
  static constexpr int kMaxRank = 8;
  struct Grid {
    int rank;
    int64_t lengths[kMaxRank];
    int64_t strides[kMaxRank];
  };

  const void* x;
  void* y;
  Grid starts;
  Grid window;
  int64_t taps;
  Fold fold;
};

// An image or a filter, by its axes: the batch, the channels, the depth, the height and the width.
struct Image {
  void* data;
  int64_t lengths[5];
  int64_t strides[5];
  bool channels_last;
};

// With `dy`, it gives the gradient, which goes to the first of equal maxima.
struct MaxPool {
  static constexpr const char *kName = "MaxPool", *kFile = "windows";
  struct Span {
    int32_t begin;
    int32_t end;
  };

  Image x;
  Image y;
  const void* dy;
  void* dx;
  const Span* windows[3];  // By axis and output: its inputs.
  const Span* readers[3];  // By axis and input: its outputs.
};

// What is computed, and the arrays in their order. No result overlaps another array.
enum class ConvKind : uint8_t {
  kOutput,  // x, w; y
  kInput,   // dy, w; dx
  kFilter,  // x, dy; dw
};

// For a convolution that cuDNN declines.
struct Convolve {
  static constexpr const char *kName = "Convolve", *kFile = "products";

  Image x;
  Image w;
  Image y;
  int64_t stride[3];
  int64_t dilation[3];
  int64_t padding[3];
  ConvKind kind;
};

// For a product that cuBLASLt declines: out [batch, m, n] = alpha x y.
struct Multiply {
  static constexpr const char *kName = "Multiply", *kFile = "products";
  struct Factor {
    const void* data;
    int64_t batch;  // These three are strides.
    int64_t outer;
    int64_t inner;  // Along the axis that is summed.
  };

  Factor x;
  Factor y;
  void* out;
  int64_t m;
  int64_t n;
  int64_t k;
  double alpha;
};

// ---- The rest

// Dropout's mask. An item is four elements.
struct DrawMask {
  static constexpr const char *kName = "DrawMask", *kFile = "draws";

  uint8_t* mask;
  int64_t count;
  uint64_t threshold;  // The probability of dropping, times 2^32.
  Seed seed;
};

// Numbers in [0, 1) with so many bits. An item is one.
struct DrawUniform {
  static constexpr const char *kName = "DrawUniform", *kFile = "draws";

  void* out;
  Seed seed;
  int bits;
};

// Reports a division by zero unless the count is 0. There is one item.
struct RefuseZeros {
  static constexpr const char *kName = "RefuseZeros", *kFile = "picks";

  const int64_t* count;
  Fault fault;
};

}  // namespace oarlock::cuda
