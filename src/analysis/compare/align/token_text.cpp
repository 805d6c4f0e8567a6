#include "analysis/compare/align/token_text.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/row_distance.h"

namespace opscope {
namespace {

using Piece = std::vector<Letter>;

// A batch's sequence continues that with the same index in the last batch of the same model and size.
std::vector<std::vector<Piece>> lanes_of(const Activations& run, std::span<const std::uint32_t> symbols,
                                         bool is_position_first) {
  std::vector<std::vector<Piece>> lanes;
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::size_t> first_lanes;
  for (const Batch& batch : run.batches()) {
    const std::uint64_t sequences = is_position_first ? batch.length : batch.sequences;
    const std::uint64_t length = is_position_first ? batch.sequences : batch.length;
    const auto [first, is_new] = first_lanes.try_emplace({run[batch.entry].site, sequences}, lanes.size());
    if (is_new) lanes.resize(lanes.size() + sequences);
    for (std::uint64_t sequence = 0; sequence < sequences && length != 0; ++sequence) {
      Piece& piece = lanes[first->second + sequence].emplace_back();
      for (std::uint64_t position = 0; position < length; ++position) {
        const std::uint64_t token =
            batch.first_token + (is_position_first ? position * sequences + sequence : sequence * length + position);
        piece.push_back({.token = static_cast<std::uint32_t>(token),
                         .batch = run[batch.entry].batch,
                         .symbol = symbols[token],
                         .has_neighbours = sequences > 1,
                         .is_sample = !batch.is_looked_up});
      }
    }
  }
  return lanes;
}

// Adds how often each token is repeated at one end. What all sequences of a batch repeat equally often is their text.
void count_repeats(const std::vector<std::vector<Piece>>& lanes, bool is_at_front,
                   std::map<std::uint32_t, std::size_t>& repeats) {
  std::map<std::uint32_t, std::set<std::pair<std::uint32_t, std::size_t>>> by_batch;
  for (const Piece& piece : lanes | std::views::join) {
    const auto symbol_at = [&](std::size_t depth) {
      return piece[is_at_front ? depth : piece.size() - 1 - depth].symbol;
    };
    std::size_t count = 0;
    while (count < piece.size() && symbol_at(count) == symbol_at(0)) ++count;
    auto& runs = by_batch[piece.front().batch];
    runs.emplace(count < piece.size() ? symbol_at(0) : kNone, count);
    if (!piece.front().has_neighbours) runs.emplace(kNone, 0);
  }
  for (const auto& [batch, runs] : by_batch) {
    for (const auto& [symbol, count] : runs) repeats[symbol] += runs.size() > 1 && count > 1 ? count : 0;
  }
}

// Padding is the token that sequences repeat most at their ends, wherever it reaches an end.
void mark_padding(std::vector<std::vector<Piece>>& lanes) {
  std::map<std::uint32_t, std::size_t> repeats;
  count_repeats(lanes, true, repeats);
  count_repeats(lanes, false, repeats);
  repeats.erase(kNone);
  const auto pad = std::ranges::max_element(repeats, {}, [](const auto& entry) { return entry.second; });
  if (pad == repeats.end() || pad->second == 0) return;
  const auto mark_while_padding = [&](auto&& letters) {
    for (Letter& letter : letters) {
      if (letter.symbol != pad->first) return;
      letter.is_padding = true;
    }
  };
  for (Piece& piece : lanes | std::views::join) {
    mark_while_padding(piece);
    mark_while_padding(piece | std::views::reverse);
  }
}

}  // namespace

std::uint32_t TokenAlphabet::symbol_of(const RowSketch& row) {
  constexpr int kMostTried = 128;
  const auto [own, is_new] = symbols_.try_emplace(row, kNone);
  if (!is_new) return own->second;
  // Rows that agree are near each other in their first sum.
  const double reach = kSameTokenError * std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
  double least = kSameTokenError;
  const auto try_while_in_reach = [&](auto other, const auto& end) {
    for (int tried = 0; other != end && tried < kMostTried && std::abs(other->first[0] - row[0]) <= reach;
         ++other, ++tried) {
      if (std::abs(other->first[1] - row[1]) > reach || std::abs(other->first[2] - row[2]) > reach) continue;
      RowDistance distance;
      distance.add(row, other->first);
      if (const double error = distance.error().value_or(1); error < least)
        std::tie(least, own->second) = std::pair(error, other->second);
    }
  };
  try_while_in_reach(std::next(own), symbols_.end());
  try_while_in_reach(std::reverse_iterator(own), symbols_.rend());
  if (own->second == kNone) own->second = size_++;
  return own->second;
}

std::vector<std::uint32_t> symbols_of(const Activations& run, TokenAlphabet& alphabet) {
  std::vector<std::uint32_t> symbols(run.token_count(), kNone);
  for (const Batch& batch : run.batches()) {
    const Activation& entry = run[batch.entry];
    const std::uint64_t inner = batch.follows_reordering ? 0 : entry.rows_per_token;
    for (std::uint64_t token = 0; inner != 0 && token < std::min(batch.tokens(), entry.rows.size() / inner); ++token) {
      RowSketch sum{};
      for (const RowSketch& row : entry.rows.subspan(token * inner, inner))
        std::ranges::transform(sum, row, sum.begin(), std::plus());
      if (std::ranges::all_of(sum, [](float number) { return std::isfinite(number); }))
        symbols[batch.first_token + token] = alphabet.symbol_of(sum);
    }
  }
  return symbols;
}

std::vector<Letter> token_text(const Activations& run, std::span<const std::uint32_t> symbols, bool is_position_first) {
  auto lanes = lanes_of(run, symbols, is_position_first);
  mark_padding(lanes);
  std::vector<Letter> text;
  TokenPlace place;
  std::uint64_t sequences = 0;
  for (const std::vector<Piece>& lane : lanes) {
    for (const Piece& piece : lane) {
      const auto padding = std::ranges::find(piece | std::views::reverse, false, &Letter::is_padding) - piece.rbegin();
      const auto piece_end = static_cast<std::uint32_t>(std::ssize(text) + std::ssize(piece) - padding);
      bool starts = piece.size() > 1 || &piece == lane.data();
      for (Letter letter : piece) {
        letter.piece_end = piece_end;
        letter.is_start = !letter.is_padding && std::exchange(starts, false);
        if (letter.is_start) place = {sequences++, 0};
        letter.place = place;
        place.position += starts ? 0 : 1;
        text.push_back(letter);
      }
    }
    text.emplace_back();
  }
  return text;
}

}  // namespace opscope
