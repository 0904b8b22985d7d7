// Kernels that find the best path through a sequence of scores or of beams, and clean up or grade
// it.
#include <algorithm>
#include <numeric>

#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/tensor/offsets.h"

namespace oarlock::tensor_ops {
namespace {

class Viterbi {
 public:
  // A move from tag i to tag j scores moves[i * tags + j]. `first` and `last` may be null.
  struct Model {
    const float* moves;
    const float* first;
    const float* last;
  };

  Viterbi(KernelSetup& setup, int64_t longest, int64_t tags)
      : tags_(tags),
        scores_(setup.ReserveWorkspace(2 * tags * static_cast<int64_t>(sizeof(float)))),
        origins_(setup.ReserveWorkspace(longest * tags * static_cast<int64_t>(sizeof(int32_t)))) {}

  // Returns the score of the path. Of equal choices, the lowest tag wins.
  float Decode(const KernelArgs& args, const Model& model, const float* emissions, int64_t length,
               int64_t* path) const {
    if (length == 0) return 0;
    float* scores = args.workspace<float>(scores_);
    float* next = scores + tags_;
    int32_t* origins = args.workspace<int32_t>(origins_);
    for (int64_t j = 0; j < tags_; ++j)
      scores[j] = emissions[j] + (model.first ? model.first[j] : 0);
    for (int64_t step = 1; step < length; ++step, std::swap(scores, next)) {
      int32_t* origin = origins + step * tags_;
      for (int32_t i = 0; i < tags_; ++i) {
        for (int64_t j = 0; j < tags_; ++j) {
          const float score = scores[i] + model.moves[i * tags_ + j];
          const bool better = i == 0 || score > next[j];
          next[j] = better ? score : next[j];
          origin[j] = better ? i : origin[j];
        }
      }
      for (int64_t j = 0; j < tags_; ++j) next[j] += emissions[step * tags_ + j];
    }
    for (int64_t j = 0; model.last && j < tags_; ++j) scores[j] += model.last[j];
    path[length - 1] = std::max_element(scores, scores + tags_) - scores;
    for (int64_t step = length - 1; step > 0; --step)
      path[step - 1] = origins[step * tags_ + path[step]];
    return scores[path[length - 1]];
  }

 private:
  int64_t tags_;
  int64_t scores_;  // Places in the workspace.
  int64_t origins_;
};

// The greatest of the lengths, which must fit the padded batch.
absl::StatusOr<int64_t> Longest(const KernelArgs& args, const Operand& lengths, Type batch) {
  int64_t longest = 0;
  for (int64_t length : std::span(args.In<int64_t>(lengths), lengths.type.size())) {
    OARLOCK_REQUIRE(length >= 0 && length <= batch.dim(1), "length ", length, " does not fit ",
                    batch);
    longest = std::max(longest, length);
  }
  return longest;
}

// With labels, the result says where the path agrees with them.
absl::StatusOr<Kernel> PrepareCrf(KernelSetup& setup, const Result& out) {
  const Operand x = setup.In("Emission");
  const Operand transition = setup.In("Transition");
  const Operand labels = setup.In("Label");
  const Operand lengths = setup.In("Length");
  OARLOCK_RETURN_IF_ERROR(RequireF32(x.type));
  const int64_t tags = x.type.dim(-1);
  const Viterbi viterbi(setup, x.type.dim(-2), tags);
  return Kernel([=](KernelArgs& args) -> absl::Status {
    Offsets offsets;
    if (lengths) {
      OARLOCK_RETURN_IF_ERROR(Longest(args, lengths, x.type).status());
    } else {
      OARLOCK_ASSIGN_OR_RETURN(offsets, RowOffsets(args, x));
    }
    const float* rows = args.In<float>(transition);
    int64_t* path = args.Out<int64_t>(out);
    FillZeros(path, out.type.byte_size());
    for (int64_t i = 0; i < (lengths ? x.type.dim(0) : SequenceCount(offsets)); ++i) {
      const int64_t start = lengths ? i * x.type.dim(1) : offsets[i];
      const int64_t length = lengths ? args.In<int64_t>(lengths)[i] : offsets[i + 1] - start;
      viterbi.Decode(args, {.moves = rows + 2 * tags, .first = rows, .last = rows + tags},
                     args.In<float>(x) + start * tags, length, path + start);
      for (int64_t j = start; labels && j < start + length; ++j)
        path[j] = path[j] == args.In<int64_t>(labels)[j];
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareViterbi(KernelSetup& setup) {
  const Operand x = setup.In("Input");
  const Operand transition = setup.In("Transition");
  const Operand lengths = setup.In("Length");
  const Result scores = setup.Out("Scores");
  const Result paths = setup.Out("Path");
  OARLOCK_REQUIRE(scores && paths, "the output Scores or Path is missing");
  OARLOCK_RETURN_IF_ERROR(RequireF32(x.type));
  const int64_t tags = x.type.dim(2);
  const bool has_ends = setup.Bool("include_bos_eos_tag");
  const Viterbi viterbi(setup, x.type.dim(1), tags);
  return Kernel([=](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const int64_t longest, Longest(args, lengths, x.type));
    OARLOCK_RETURN_IF_ERROR(args.Allocate(paths, {x.type.dim(0), longest}));
    std::fill_n(args.Out<int64_t>(paths), x.type.dim(0) * longest, 0);
    Viterbi::Model model{args.In<float>(transition)};
    if (has_ends) {
      model.first = model.moves + (tags - 1) * tags;
      model.last = model.moves + (tags - 2) * tags;
    }
    for (int64_t i = 0; i < x.type.dim(0); ++i) {
      args.Out<float>(scores)[i] =
          viterbi.Decode(args, model, args.In<float>(x) + i * x.type.dim(1) * tags,
                         args.In<int64_t>(lengths)[i], args.Out<int64_t>(paths) + i * longest);
    }
    return absl::OkStatus();
  });
}

// Follows each final beam back through its parents. Tensors are [steps, batch, beams].
absl::StatusOr<Kernel> PrepareGatherTree(KernelSetup& setup, const Result& out) {
  return Kernel([out, ids = setup.In("Ids"),
                 parents = setup.In("Parents")](KernelArgs& args) -> absl::Status {
    const int64_t beams = out.type.dim(2);
    const int64_t per_step = out.type.dim(1) * beams;
    const int64_t size = ElementBytes(out.type);
    for (int64_t i = 0; i < per_step; ++i) {
      int64_t beam = i % beams;
      for (int64_t step = out.type.dim(0); step-- > 0;) {
        OARLOCK_REQUIRE(beam >= 0 && beam < beams, "parent ", beam, " is out of range for ", beams,
                        " beams");
        const int64_t source = step * per_step + i / beams * beams + beam;
        CopyBytes(args.Out(out) + (step * per_step + i) * size, args.In(ids) + source * size, size);
        beam = Integers(args, parents)[source];
      }
    }
    return absl::OkStatus();
  });
}

// The sequences in a padded matrix if `lengths` is present, and otherwise those of its LoD.
absl::StatusOr<std::vector<Dims>> ReadTokens(const KernelArgs& args, const Operand& x,
                                             const Operand& lengths) {
  Offsets offsets;
  if (!lengths) {
    OARLOCK_ASSIGN_OR_RETURN(offsets, RowOffsets(args, x));
  }
  std::vector<Dims> sequences(lengths ? x.type.dim(0) : SequenceCount(offsets));
  for (int64_t i = 0; i < std::ssize(sequences); ++i) {
    const int64_t start = lengths ? i * x.type.dim(1) : offsets[i];
    const int64_t length = lengths ? Integers(args, lengths)[i] : offsets[i + 1] - start;
    OARLOCK_REQUIRE(!lengths || (length >= 0 && length <= x.type.dim(1)), "length ", length,
                    " does not fit ", x.type);
    for (int64_t j = 0; j < length; ++j) sequences[i].push_back(Integers(args, x)[start + j]);
  }
  return sequences;
}

absl::Status WriteIntegers(KernelArgs& args, const Result& result, const Dims& dims,
                           const Dims& values) {
  if (!result) return absl::OkStatus();
  OARLOCK_RETURN_IF_ERROR(args.Allocate(result, dims));
  ConvertElements(DType::kI64, values.data(), result.type.dtype(), args.Out(result),
                  std::ssize(values));
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareAlign(KernelSetup& setup) {
  const Operand x = setup.In("Input");
  const Operand lengths = setup.In("InputLength");
  return Kernel([=, out = setup.Out("Output"), out_lengths = setup.Out("OutputLength"),
                 blank = setup.Int("blank"), merges = setup.Bool("merge_repeated"),
                 padding = setup.Int("padding_value")](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(std::vector<Dims> sequences, ReadTokens(args, x, lengths));
    Dims tokens;
    Dims counts;
    Lod lod = {{0}};
    for (Dims& sequence : sequences) {
      if (merges) sequence.erase(std::unique(sequence.begin(), sequence.end()), sequence.end());
      std::erase(sequence, blank);
      counts.push_back(std::ssize(sequence));
      if (lengths) sequence.resize(x.type.dim(1), padding);
      tokens.insert(tokens.end(), sequence.begin(), sequence.end());
      lod[0].push_back(std::ssize(tokens));
    }
    if (!lengths) args.SetLod(out, std::move(lod));
    if (!lengths && tokens.empty()) tokens = {-1};  // Paddle's mark for "no token at all".
    OARLOCK_RETURN_IF_ERROR(WriteIntegers(args, out_lengths, {std::ssize(counts), 1}, counts));
    return WriteIntegers(args, out, lengths ? x.type.dims() : Dims{std::ssize(tokens), 1}, tokens);
  });
}

int64_t EditDistance(const Dims& a, const Dims& b) {
  Dims costs(b.size() + 1);  // From the part of `a` so far to each beginning of `b`.
  std::iota(costs.begin(), costs.end(), 0);
  for (int64_t token : a) {
    int64_t diagonal = costs[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const int64_t cost = std::min({costs[j] + 1, costs[j + 1] + 1, diagonal + (token != b[j])});
      diagonal = std::exchange(costs[j + 1], cost);
    }
  }
  return costs.back();
}

absl::StatusOr<Kernel> PrepareEditDistance(KernelSetup& setup) {
  return Kernel([x = setup.In("Hyps"), x_lengths = setup.In("HypsLength"), y = setup.In("Refs"),
                 y_lengths = setup.In("RefsLength"), out = setup.Out("Out"),
                 count = setup.Out("SequenceNum"),
                 normalized = setup.Bool("normalized")](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<Dims> guesses, ReadTokens(args, x, x_lengths));
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<Dims> truths, ReadTokens(args, y, y_lengths));
    OARLOCK_REQUIRE(guesses.size() == truths.size(), "Hyps has ", guesses.size(),
                    " sequences, but Refs has ", truths.size());
    OARLOCK_RETURN_IF_ERROR(args.Allocate(out, {std::ssize(truths), 1}));
    args.SetLod(out, {});
    for (size_t i = 0; out && i < truths.size(); ++i) {
      OARLOCK_REQUIRE(!normalized || !truths[i].empty(), "sequence ", i, " of Refs is empty");
      args.Out<float>(out)[i] = static_cast<float>(EditDistance(guesses[i], truths[i])) /
                                static_cast<float>(normalized ? truths[i].size() : 1);
    }
    return WriteIntegers(args, count, {1}, {std::ssize(truths)});
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("crf_decoding", "ViterbiPath", PrepareCrf);
  RegisterAll("viterbi_decode", PrepareViterbi);
  RegisterSingle("gather_tree", "Out", PrepareGatherTree);
  RegisterAll("ctc_align", PrepareAlign);
  RegisterAll("edit_distance", PrepareEditDistance);
}

}  // namespace oarlock::tensor_ops
