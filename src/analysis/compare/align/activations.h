// One step's forward pass as a graph of activations: the tensors that are computed from weights and something else.
#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "analysis/compare/comparison.h"
#include "analysis/compare/run_index.h"

namespace opscope {

using ActivationId = std::uint32_t;
inline constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();

// The tokens that enter a model together, as its first activation has them. A sample without an axis of positions,
// such as an image, counts as one token.
struct Batch {
  ActivationId entry = 0;
  std::uint64_t sequences = 1;
  std::uint64_t length = 1;
  std::uint64_t first_token = 0;    // among those of all batches
  const Value* source = nullptr;    // the input that it is computed from, unless it is looked up
  bool follows_reordering = false;  // of a cache, as in a beam search, so it is not known what its tokens continue
  bool is_looked_up = false;        // by integers, so that equal rows are the same token and not the same sample

  std::uint64_t tokens() const { return sequences * length; }
};

// Where a token's rows are in a tensor.
struct RowOrder {
  std::uint64_t sequence_stride = 0;
  std::uint64_t position_stride = 0;
  std::uint64_t inner_stride = 0;  // 0 if this order does not fit the tensor's shape
};

// The shape may fit several: [batch, position, head], [batch, head, position] and [position, batch, head].
using RowOrders = std::array<RowOrder, 3>;

struct WeightUse {
  const Value* value = nullptr;  // as the op reads it, perhaps cast or dequantized
  std::size_t named = 0;         // the largest tensor that it comes from
  bool has_few_bits = false;     // on its way, at most 8 for each element
};

struct Activation {
  const Value* value = nullptr;
  const Op* op = nullptr;
  const OpInstance* instance = nullptr;  // null for a part of its parent
  std::span<const RowSketch> rows;       // the first few; empty if none were kept
  std::vector<ActivationId> parents;
  std::vector<WeightUse> weights;
  std::uint32_t batch = 0;
  std::uint32_t site = 0;
  std::uint64_t width = 1;
  std::uint64_t rows_per_token = 0;  // 0 if its shape does not show the tokens
  RowOrders orders{};
  ModuleId returned_by = 0;  // the outermost such module below the model itself
  bool is_cache = false;     // it only gathers the tokens of several batches
  bool is_returned = false;  // by a call of the model
  bool is_output = false;    // the last large result of a call of the model
};

// One place in the model, whose results for all batches belong together.
struct ActivationSite {
  std::uint64_t key = 0;              // the same in both runs if they have the same code there
  std::vector<ActivationId> members;  // in order of batch
};

class Activations {
 public:
  Activations(const RunIndex& run, const StepIndex& step);

  const RunIndex& run() const { return run_; }
  const Trace& trace() const { return run_.trace(); }
  const std::vector<Activation>& all() const { return all_; }  // each after its parents
  const Activation& operator[](ActivationId id) const { return all_[id]; }
  bool trains() const { return trains_; }
  const std::vector<Batch>& batches() const { return batches_; }
  const std::vector<ActivationSite>& sites() const { return sites_; }

  std::uint64_t token_count() const {
    return batches_.empty() ? 0 : batches_.back().first_token + batches_.back().tokens();
  }
  std::uint32_t batch_of(std::uint64_t token) const;
  const Activation* member(const ActivationSite& site, std::uint32_t batch) const;
  ActivationId id_of(const Activation& activation) const {
    return static_cast<ActivationId>(&activation - all_.data());
  }
  std::optional<ActivationId> find(const Value& value) const;

 private:
  friend class ActivationFinder;

  const RunIndex& run_;
  std::vector<Activation> all_;
  std::vector<Batch> batches_;
  std::vector<ActivationSite> sites_;
  bool trains_ = false;
  std::unordered_map<const Value*, ActivationId> by_value_;
};

// Null if it reads none.
const WeightUse* largest_weight(const Activations& run, const Activation& activation);

}  // namespace opscope
