// One drawing before it is laid out: cards, arrows between them, and frames for regions. The page
// and the pictures draw the same sheets.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace oarlock::view {

struct Card {
  struct Line {
    // "value", "stopped", "parameter", "frozen", "state", "outside" or "note".
    std::string_view style;
    std::string text;
    std::string aside;  // At the right.
    int node = -1;      // Where a click leads, if not to the card's own.
  };

  // For an op its family, as in FamilyOf. Otherwise "stub", or the phase of a group. Where
  // errors are shown, it is the size of those.
  std::string_view style;
  std::string title;
  std::string aside;
  std::vector<Line> lines;
  int node = -1;  // For a stub, the node outside.
  int part = -1;  // For a group, its place among its parent's parts.
  int frame = -1;
};

struct Arrow {
  int from = 0;
  int to = 0;
  std::string_view style;  // "data", "in-place", "view" or "saved".
  bool stopped = false;    // No gradient flows back along it.
  bool upwards = false;    // So that the backward part climbs beside the forward part.
  std::string text;
};

struct Frame {
  std::string title;
  int parent = -1;
};

struct Sheet {
  std::vector<Card> cards;
  std::vector<Arrow> arrows;
  std::vector<Frame> frames;  // A parent comes first.
};

}  // namespace oarlock::view
