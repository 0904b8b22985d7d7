#include "kernels/cpu/tensor/picks.h"

#include <array>

#include "support/threads.h"

namespace oarlock::tensor_ops {
namespace {

absl::Status OutOfRange(int64_t index, int64_t length) {
  return Invalid("index ", index, " is out of range for an axis of length ", length);
}

// The axes of the table from `begin` up to `end` are its rows.
Picks Layout(KernelSetup& setup, Type table, int64_t begin, int64_t end, int64_t count) {
  return {.outer = Product(table.dims(), 0, begin),
          .rows = Product(table.dims(), begin, end),
          .count = count,
          .block = Product(table.dims(), end, table.rank()),
          .element_bytes = ElementBytes(table),
          .workspace = setup.ReserveWorkspace(count * static_cast<int64_t>(sizeof(int64_t)))};
}

struct IndexRules {
  bool from_end = false;  // A negative index counts from the end.
  std::optional<int64_t> padding;
};

Picks ListPicks(KernelSetup& setup, Type table, int64_t listed_axis, std::string_view slot,
                IndexRules rules) {
  const int axis = *NormalizeAxis(listed_axis, table.rank());
  const Operand index = setup.In(slot);
  Picks picks = Layout(setup, table, axis, axis + 1, index.type.size());
  picks.locator = [=, length = picks.rows](const KernelArgs& args, int64_t* rows) {
    const Integers indices(args, index);
    for (int64_t i = 0; i < index.type.size(); ++i) {
      rows[i] = rules.from_end && indices[i] < 0 ? indices[i] + length : indices[i];
      if (indices[i] == rules.padding) {
        rows[i] = Picks::kNoRow;
      } else if (rows[i] < 0 || rows[i] >= length) {
        return OutOfRange(indices[i], length);
      }
    }
    return absl::OkStatus();
  };
  return picks;
}

// Each index replaces one coordinate of its own position.
Picks ElementPicks(KernelSetup& setup, Type table, int64_t listed_axis, std::string_view slot) {
  const Operand index = setup.In(slot);
  const int axis = table.rank() == 0 ? -1 : *NormalizeAxis(listed_axis, table.rank());
  Picks picks = Layout(setup, table, 0, table.rank(), index.type.size());
  picks.locator = [=](const KernelArgs& args, int64_t* rows) {
    const Integers indices(args, index);
    const Dims& dims = table.dims();
    const Dims& index_dims = index.type.dims();
    std::array<int64_t, kMaxRank> position{};
    for (int64_t i = 0; i < index.type.size(); ++i) {
      if (axis >= 0 && (indices[i] < 0 || indices[i] >= dims[axis])) {
        return OutOfRange(indices[i], dims[axis]);
      }
      rows[i] = 0;
      for (int a = 0; a < table.rank(); ++a) {
        rows[i] = rows[i] * dims[a] + (a == axis ? indices[i] : position[a]);
      }
      for (int a = table.rank(); a-- > 0 && ++position[a] == index_dims[a];) position[a] = 0;
    }
    return absl::OkStatus();
  };
  return picks;
}

// Calls `visit(table offset, list offset)`, in bytes, for each pick that has a row.
template <typename Visit>
void ForPicks(const Picks& picks, const int64_t* picked, Visit visit) {
  const int64_t bytes = picks.block * picks.element_bytes;
  if (bytes == 0) return;
  for (int64_t o = 0; o < picks.outer; ++o) {
    for (int64_t i = 0; i < picks.count; ++i) {
      if (picked[i] == Picks::kNoRow) continue;
      visit((o * picks.rows + picked[i]) * bytes, (o * picks.count + i) * bytes);
    }
  }
}

}  // namespace

absl::StatusOr<const int64_t*> Picks::Locate(KernelArgs& args) const {
  int64_t* picked = args.workspace<int64_t>(workspace);
  OARLOCK_RETURN_IF_ERROR(locator(args, picked));
  return picked;
}

void Picks::Gather(const int64_t* picked, const std::byte* table, std::byte* list) const {
  const int64_t bytes = block * element_bytes;
  if (bytes == 0 || count == 0) return;
  ParallelFor(outer * count, GrainFor(bytes), [&](int64_t begin, int64_t end, int) {
    const std::byte* plane = table + begin / count * rows * bytes;
    for (int64_t item = begin, i = begin % count; item < end; ++item) {
      std::byte* target = list + item * bytes;
      if (picked[i] == kNoRow) {
        std::memset(target, 0, bytes);
      } else if (bytes == 4) {
        std::memcpy(target, plane + picked[i] * 4, 4);
      } else {
        std::memcpy(target, plane + picked[i] * bytes, bytes);
      }
      if (++i == count) {
        i = 0;
        plane += rows * bytes;
      }
    }
  });
}

void Picks::Scatter(const int64_t* picked, const std::byte* list, std::byte* table) const {
  ForPicks(*this, picked, [&](int64_t row, int64_t item) {
    std::memcpy(table + row, list + item, block * element_bytes);
  });
}

void Picks::ScatterAdd(Adder add, const int64_t* picked, const std::byte* list,
                       std::byte* table) const {
  ForPicks(*this, picked,
           [&](int64_t row, int64_t item) { add(table + row, 1, list + item, 1, block); });
}

void Picks::Clear(const int64_t* picked, std::byte* table) const {
  ForPicks(*this, picked,
           [&](int64_t row, int64_t) { std::memset(table + row, 0, block * element_bytes); });
}

Picks GatherPicks(KernelSetup& setup, Type table) {
  return ListPicks(setup, table, *setup.IntFrom("axis", "Axis"), "Index", {});
}

Picks IndexSelectPicks(KernelSetup& setup, Type table) {
  return ListPicks(setup, table, setup.Int("dim"), "Index", {.from_end = true});
}

Picks ScatterPicks(KernelSetup& setup, Type table) { return ListPicks(setup, table, 0, "Ids", {}); }

Picks EmbeddingPicks(KernelSetup& setup, Type table) {
  IndexRules rules;
  if (setup.Int("padding_idx") != -1) rules.padding = setup.Int("padding_idx");
  return ListPicks(setup, table, 0, "Ids", rules);
}

Picks CoordinatePicks(KernelSetup& setup, Type table) {
  const Operand index = setup.In("Index");
  const int64_t depth = index.type.dim(-1);
  Picks picks =
      Layout(setup, table, 0, depth, Product(index.type.dims(), 0, index.type.rank() - 1));
  picks.locator = [=, count = picks.count](const KernelArgs& args, int64_t* rows) {
    const Integers indices(args, index);
    for (int64_t i = 0; i < count; ++i) {
      rows[i] = 0;
      for (int64_t axis = 0; axis < depth; ++axis) {
        const int64_t length = table.dims()[axis];
        const int64_t coordinate = indices[i * depth + axis];
        if (coordinate < -length || coordinate >= length) return OutOfRange(coordinate, length);
        rows[i] = rows[i] * length + (coordinate < 0 ? coordinate + length : coordinate);
      }
    }
    return absl::OkStatus();
  };
  return picks;
}

Picks AlongAxisPicks(KernelSetup& setup, Type table) {
  const bool sample = setup.type().starts_with("index_sample");
  return ElementPicks(setup, table, sample ? 1 : setup.Int("Axis"), "Index");
}

}  // namespace oarlock::tensor_ops
