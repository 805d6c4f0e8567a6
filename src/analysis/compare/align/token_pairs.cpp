#include "analysis/compare/align/token_pairs.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "analysis/compare/align/token_text.h"
#include "analysis/compare/expect/tolerances.h"
#include "analysis/compare/measure/difference.h"

namespace opscope {
namespace {

using Letters = std::span<const Letter>;

// A stretch of tokens that both texts have.
struct Tile {
  std::uint32_t theirs = 0;
  std::uint32_t ours = 0;
  std::uint32_t length = 0;
};

// A tile ends where a sequence does, and not a token or two into the next.
std::uint32_t common_length(Letters a, std::uint32_t in_a, Letters b, std::uint32_t in_b) {
  std::uint32_t length = 0;
  while (a[in_a + length].symbol != kNone && a[in_a + length].symbol == b[in_b + length].symbol) ++length;
  for (std::uint32_t back = length; back-- > 1;) {
    const bool is_cut_in_a = a[in_a + back].is_start && a[in_a + back].piece_end > in_a + length;
    const bool is_cut_in_b = b[in_b + back].is_start && b[in_b + back].piece_end > in_b + length;
    const bool is_start = a[in_a + back].is_start || b[in_b + back].is_start;
    if (is_start)
      return is_cut_in_a == a[in_a + back].is_start && is_cut_in_b == b[in_b + back].is_start ? back : length;
  }
  return length;
}

// Those that hold a whole piece of `own`, as (own, other, length). A token is the same only after the same ones.
std::vector<Tile> tiles_from(Letters own, Letters other) {
  constexpr std::size_t kMostTried = 4096;
  std::unordered_map<std::uint32_t, std::vector<std::uint32_t>> places;
  for (std::uint32_t at = 0; at < other.size(); ++at) {
    if (other[at].symbol != kNone) places[other[at].symbol].push_back(at);
  }
  std::vector<Tile> tiles;
  std::uint32_t covered = 0;
  for (std::uint32_t at = 0; at < own.size(); ++at) {
    const auto found = places.find(own[at].symbol);
    if (found == places.end()) continue;
    if (own[at].is_sample && found->second.size() == 1) tiles.push_back({at, found->second.front(), 1});
    if (!own[at].is_start || own[at].piece_end <= covered) continue;
    std::uint32_t needed = 1;
    while (at + needed < own[at].piece_end && own[at + needed].symbol != kNone) ++needed;
    for (const std::uint32_t start : std::span(found->second).first(std::min(found->second.size(), kMostTried))) {
      const std::uint32_t length = common_length(own, at, other, start);
      if (length < needed || (length == 1 && !other[start].is_start)) continue;
      tiles.push_back({at, start, length});
      covered = std::max(covered, at + length);
    }
  }
  return tiles;
}

// Tokens without a partner, unless they are all one and the same, as single pads are.
std::uint64_t count_others(Letters text, const std::vector<bool>& is_paired) {
  std::set<std::uint32_t> symbols;
  std::uint64_t count = 0;
  bool are_at_edges = true;
  for (std::uint32_t at = 0; at < text.size(); ++at) {
    if (is_paired[at] || text[at].is_padding || text[at].symbol == kNone) continue;
    symbols.insert(text[at].symbol);
    are_at_edges &= text[at].is_start != (at + 1 == text[at].piece_end);
    ++count;
  }
  return symbols.size() == 1 && are_at_edges ? 0 : count;
}

// A lone sequence may end with a token that it repeats. That is no padding if the other run reads it as any other.
bool is_padding(const Letter& a, const Letter& b) {
  return (a.is_padding && (a.has_neighbours || b.is_padding)) || (b.is_padding && b.has_neighbours);
}

TokenPairs pair_along(std::span<const Tile> tiles, Letters theirs, Letters ours, const Activations& reference,
                      const Activations& candidate) {
  TokenPairs pairs{.partners = std::vector(candidate.token_count(), kNone),
                   .places = std::vector<TokenPlace>(reference.token_count())};
  std::vector<bool> is_theirs_paired(theirs.size());
  std::vector<bool> is_ours_paired(ours.size());
  std::uint64_t repeats = 0;
  // First one to one, so that a sequence which both runs read twice keeps its order.
  for (const bool may_share : {false, true}) {
    for (const Tile& tile : tiles) {
      if (!may_share && (is_theirs_paired[tile.theirs] || is_ours_paired[tile.ours])) continue;
      for (std::uint32_t i = 0; i < tile.length; ++i) {
        const Letter& their_letter = theirs[tile.theirs + i];
        const Letter& letter = ours[tile.ours + i];
        if (!is_ours_paired[tile.ours + i] && !is_padding(their_letter, letter)) {
          pairs.partners[letter.token] = their_letter.token;
          ++pairs.counts.paired;
          repeats += their_letter.is_padding || letter.is_padding ? 1 : 0;
        }
        is_theirs_paired[tile.theirs + i] = is_ours_paired[tile.ours + i] = true;
      }
    }
  }
  for (const Letter& letter : theirs) {
    if (letter.token != kNone) pairs.places[letter.token] = letter.place;
  }
  for (const Letters text : {theirs, ours}) {
    pairs.counts.padding += static_cast<std::uint64_t>(std::ranges::count(text, true, &Letter::is_padding));
    pairs.counts.unknown += static_cast<std::uint64_t>(
        std::ranges::count_if(text, [](const Letter& one) { return one.token != kNone && one.symbol == kNone; }));
  }
  pairs.counts.padding -= std::min(repeats, pairs.counts.padding);
  pairs.counts.only_in_reference = count_others(theirs, is_theirs_paired);
  pairs.counts.only_in_candidate = count_others(ours, is_ours_paired);
  return pairs;
}

std::vector<Tile> find_tiles(Letters theirs, Letters ours) {
  std::vector<Tile> tiles = tiles_from(theirs, ours);
  for (const Tile& tile : tiles_from(ours, theirs)) tiles.push_back({tile.ours, tile.theirs, tile.length});
  std::ranges::stable_sort(tiles, std::greater(), &Tile::length);
  return tiles;
}

bool have_same_batches(const Activations& reference, const Activations& candidate) {
  return std::ranges::equal(reference.batches(), candidate.batches(), [](const Batch& a, const Batch& b) {
    return a.tokens() == b.tokens() && (a.sequences == b.sequences || a.sequences == 1 || b.sequences == 1);
  });
}

bool have_same_sources(const Activations& reference, const Activations& candidate) {
  return std::ranges::equal(reference.batches(), candidate.batches(), [&](const Batch& a, const Batch& b) {
    if (a.source == nullptr || b.source == nullptr) return false;
    const auto difference = measure_difference(reference.trace(), *a.source, candidate.trace(), *b.source, 1);
    return difference && !difference->is_partial && difference->error < kSameTokenError;
  });
}

TokenPairs pair_in_place(const Activations& reference, const Activations& candidate, Letters theirs, Letters ours) {
  TokenPairs pairs{.partners = std::vector(candidate.token_count(), kNone),
                   .places = std::vector<TokenPlace>(reference.token_count()),
                   .is_in_place = true};
  std::iota(pairs.partners.begin(), pairs.partners.end(), 0);
  for (const Letters text : {ours, theirs}) {
    for (const Letter& letter : text) {
      if (letter.token == kNone) continue;
      pairs.places[letter.token] = letter.place;
      if (letter.is_padding) pairs.partners[letter.token] = kNone;
      pairs.counts.padding += letter.is_padding ? 1 : 0;
    }
  }
  pairs.counts.paired = pairs.partners.size() - static_cast<std::uint64_t>(std::ranges::count(pairs.partners, kNone));
  return pairs;
}

}  // namespace

TokenPairs pair_tokens(const Activations& reference, const Activations& candidate) {
  TokenAlphabet alphabet;
  const auto their_symbols = symbols_of(reference, alphabet);
  const auto our_symbols = symbols_of(candidate, alphabet);
  const std::array theirs{token_text(reference, their_symbols, false), token_text(reference, their_symbols, true)};
  const std::array ours{token_text(candidate, our_symbols, false), token_text(candidate, our_symbols, true)};
  const bool may_be_in_place = have_same_batches(reference, candidate);
  const auto agree = [](std::uint32_t a, std::uint32_t b) { return a == b || a == kNone || b == kNone; };
  const bool has_same_inputs = have_same_sources(reference, candidate);
  const bool is_in_place =
      may_be_in_place && (has_same_inputs || std::ranges::equal(their_symbols, our_symbols, agree));

  TokenPairs best;
  for (std::size_t form = 0; form < 4 && !is_in_place && (form == 0 || !best.counts.is_one_within_other()); ++form) {
    const Letters a = theirs[form / 2];
    const Letters b = ours[form % 2];
    TokenPairs pairs = pair_along(find_tiles(a, b), a, b, reference, candidate);
    if (form == 0 || pairs.counts.is_one_within_other()) best = std::move(pairs);
  }
  // If the tokens cannot be told by their rows, then either the data differs or the model does from its first op on.
  if (may_be_in_place && !best.counts.is_one_within_other())
    best = pair_in_place(reference, candidate, theirs[0], ours[0]);
  best.has_same_inputs = has_same_inputs;
  // One run takes an image as a whole and the other its patches, so only whole tensors can be compared.
  if (has_same_inputs && best.counts.paired == 0)
    best = {.partners = std::move(best.partners),
            .places = std::move(best.places),
            .is_in_place = true,
            .has_same_inputs = true};
  return best;
}

}  // namespace opscope
