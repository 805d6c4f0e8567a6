// One run's tokens as a text of symbols, in which a sequence is contiguous however it was fed to the model.
#pragma once

#include <map>

#include "analysis/compare/align/activations.h"

namespace opscope {

// Gives the tokens of both runs one symbol if their first rows agree.
class TokenAlphabet {
 public:
  std::uint32_t symbol_of(const RowSketch& row);

 private:
  std::map<RowSketch, std::uint32_t> symbols_;
  std::uint32_t size_ = 0;
};

// kNone for a token whose rows were not kept.
std::vector<std::uint32_t> symbols_of(const Activations& run, TokenAlphabet& alphabet);

struct Letter {
  std::uint32_t token = kNone;  // kNone between two lanes
  std::uint32_t batch = 0;
  std::uint32_t symbol = kNone;
  std::uint32_t piece_end = 0;  // where the part of its sequence that its batch has ends, without the padding
  bool is_start = false;        // of such a part, unless that only adds a token to a cache
  bool is_padding = false;
  bool has_neighbours = false;  // its batch has other sequences
  bool is_sample = false;       // it stands alone
  TokenPlace place;
};

// With `is_position_first`, the batches' axes are taken the other way round.
std::vector<Letter> token_text(const Activations& run, std::span<const std::uint32_t> symbols, bool is_position_first);

}  // namespace opscope
