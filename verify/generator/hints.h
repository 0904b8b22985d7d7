// What the generator of networks is told beyond the schemas. It proposes operands and attributes,
// and keeps an op if its shape rule and its kernel accept them. Most ops need no hint; one that is
// seldom accepted by chance gets a row in hints.cc.
//
// A hint is a list of words, and `{a|b|}` stands for any one of its choices.
//
//   K=3           Sets a size. A capital letter that is not set gets a small number, or is read off
//                 an operand. R is the first operand's rank, A one of its axes and L that length.
//   axis=1,K*2    An attribute. `&` separates strings.
//   X:[N,K+1,..]  An operand, where `..` is any number of axes. It holds floats, or else is written
//                 as i64[N]. A slot that is named again takes a list.
//   Out#K         The number of results in a list.
//
// An operand is an earlier value that fits, or a new one. These suffixes ask for a new one:
//
//   !   a constant     +   positive      ^   far from zero
//   <K  from 0 to K-1  =1,K  just these  ~   in S sequences (an earlier value may serve)
//
// A motif is ops separated by `;`, each a type and a hint. There `X:%` is the last op's result,
// `>y` names this op's, and `X:%y` reads that name, or gives it to the operand that is drawn.
// `:%y[N,C]` only reads sizes. Letters hold for one op, and its own row fills in the rest.
#pragma once

#include <span>
#include <string_view>

namespace oarlock {

struct Hint {
  std::string_view types;  // Separated by spaces.
  std::string_view text;
};

std::span<const Hint> OpHints();

// For a slot or an attribute of this name in any op. An optional slot is still mostly left out.
std::span<const std::string_view> CommonHints();

// Sequences of ops that passes look for, and near misses of them.
std::span<const std::string_view> Motifs();

// A convolution and an op that may follow it to another layout, often with C = H = W.
std::string_view ImageMotif();

// A motif that updates the weight %weight by %gradient.
std::string_view UpdateMotif();

}  // namespace oarlock
