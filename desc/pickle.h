// Reads a Python pickle as data. A call in it is only noted down, and nothing is ever executed.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/status.h"

namespace oarlock {

struct Pickled {
  enum Kind : uint8_t { kNone, kInt, kFloat, kText, kBytes, kList, kDict, kName, kCall };

  Kind kind = kNone;
  int64_t number = 0;     // Of an int or a bool.
  std::string_view text;  // Of text and bytes; of a name, the part after its module.
  // Of a list or a tuple. Of a dictionary, keys and values in turn. Of a call: the name, its
  // arguments, and then any state that the result was given.
  std::vector<const Pickled*> items;
};

// It points into the bytes, and may have cycles. The first object is the whole.
using Pickle = std::deque<Pickled>;

// Takes the protocols 2 to 5. `names` are those that it may hold, as "numpy.dtype"; any other is
// refused by its name. An OrderedDict among them becomes a dictionary.
absl::StatusOr<Pickle> ReadPickle(std::string_view bytes, std::span<const std::string_view> names);

}  // namespace oarlock
