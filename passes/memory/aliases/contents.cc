#include "passes/memory/aliases/contents.h"

#include "passes/memory/aliases/tracker.h"

namespace oarlock {
namespace {

Value& Reshape(Value& value, const Dims& dims, Rewriter& rewriter, Op& op) {
  if (value.type().dims() == dims) return value;
  return EmitTemporary(
      rewriter, op,
      OpSpec("reshape2").In("X", &value).Out("Out").Out("XShape").Attr("shape", dims));
}

}  // namespace

void BufferContents::Forget() {
  runs_.clear();
  flattened_.clear();
}

void BufferContents::SplitAt(int64_t position) {
  auto after = runs_.lower_bound(position);
  if (after == runs_.begin()) return;
  Run& run = std::prev(after)->second;
  if (run.end <= position) return;
  runs_.emplace(position, run);
  run.end = position;
}

void BufferContents::Write(int64_t begin, int64_t end, Value& value) {
  if (begin == end) return;
  SplitAt(begin);
  SplitAt(end);
  runs_.erase(runs_.lower_bound(begin), runs_.lower_bound(end));
  runs_.emplace(begin, Run{end, &value, begin});
}

Value& BufferContents::Elements(const Run& run, int64_t begin, int64_t end, Rewriter& rewriter,
                                Op& op) {
  const Type type = run.value->type();
  Value*& flat = flattened_[run.value];
  if (!flat) flat = &Reshape(*run.value, {type.size()}, rewriter, op);
  if (end - begin == type.byte_size()) return *flat;
  const auto width = static_cast<int64_t>(SizeOf(type.dtype()));
  return EmitTemporary(rewriter, op,
                       OpSpec("slice")
                           .In("Input", flat)
                           .Attr("axes", Dims{0})
                           .Attr("infer_flags", Dims{1})
                           .Attr("starts", Dims{(begin - run.origin) / width})
                           .Attr("ends", Dims{(end - run.origin) / width}));
}

Value* BufferContents::Read(int64_t begin, int64_t end, Type type, Rewriter& rewriter, Op& op) {
  SplitAt(begin);
  SplitAt(end);
  const auto first = runs_.lower_bound(begin);
  const auto last = runs_.lower_bound(end);
  if (first != last && first->first == begin && first->second.origin == begin &&
      first->second.end == end && first->second.value->type() == type) {
    return first->second.value;
  }
  const auto width = static_cast<int64_t>(SizeOf(type.dtype()));
  if (!type.IsStatic()) return nullptr;
  for (auto run = first; run != last; ++run) {
    const Type held = run->second.value->type();
    if (held.dtype() != type.dtype() || !held.IsStatic() || (run->first - begin) % width != 0 ||
        (run->second.end - begin) % width != 0 || (run->first - run->second.origin) % width != 0) {
      return nullptr;
    }
  }

  std::vector<Value*> parts;
  int64_t position = begin;
  const auto fill_to = [&](int64_t stop) {
    if (position == stop) return;
    parts.push_back(&EmitTemporary(rewriter, op,
                                   OpSpec("fill_constant")
                                       .Attr("shape", Dims{(stop - position) / width})
                                       .Attr("dtype", static_cast<int>(type.dtype()))
                                       .Attr("value", 0.0)));
  };
  for (auto run = first; run != last;) {
    fill_to(run->first);
    // Earlier reads may have split one write into several runs.
    const auto& [start, head] = *run;
    for (position = start; run != last && run->first == position &&
                           run->second.value == head.value && run->second.origin == head.origin;
         ++run) {
      position = run->second.end;
    }
    parts.push_back(&Elements(head, start, position, rewriter, op));
  }
  fill_to(end);
  Value& flat = parts.size() == 1
                    ? *parts[0]
                    : EmitTemporary(rewriter, op, OpSpec("concat").In("X", parts).Attr("axis", 0));
  return &Reshape(flat, type.dims(), rewriter, op);
}

}  // namespace oarlock
