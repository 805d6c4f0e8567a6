#include "analysis/compare/align/batch_finder.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace opscope {
namespace {

std::uint64_t product(std::span<const std::int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{1}, std::multiplies());
}

// Sets the orders that fit, and returns whether any does.
bool fit_rows(const Trace& trace, const Batch& batch, Activation& activation) {
  const auto shape = trace.layout(*activation.value).shape;
  activation.orders = {};
  activation.rows_per_token = 0;
  if (shape.empty() || batch.tokens() == 0) return false;
  const auto leading = shape.first(shape.size() - 1);
  const std::uint64_t rows = product(leading);
  const std::uint64_t length = batch.length;
  if (rows == length && batch.sequences > 1 && !leading.empty() && std::cmp_equal(leading.back(), length) &&
      activation.parents.size() <= 1) {
    // Such as the positions' embeddings, which all sequences share.
    activation.orders[0] = {0, 1, 1};
    activation.rows_per_token = 1;
    return true;
  }
  if (rows == 0 || rows % batch.tokens() != 0) return false;
  const std::uint64_t inner = rows / batch.tokens();
  const auto starts_with = [&](std::uint64_t size) {
    for (std::size_t axes = 0; axes <= leading.size(); ++axes) {
      if (product(leading.first(axes)) == size) return true;
    }
    return false;
  };
  if (starts_with(batch.tokens())) activation.orders[0] = {length * inner, inner, 1};
  if (inner > 1 && std::cmp_equal(leading.back(), length)) activation.orders[1] = {length * inner, 1, length};
  // Once the axes are flattened, nothing shows which came first.
  const bool is_flat = !batch.is_looked_up && !leading.empty() && std::cmp_equal(leading.front(), batch.tokens());
  if (batch.sequences > 1 && length > 1 && (is_flat || std::cmp_equal(leading.front(), length)))
    activation.orders[2] = {inner, batch.sequences * inner, 1};
  const bool fits = std::ranges::any_of(activation.orders, &RowOrder::inner_stride);
  activation.rows_per_token = fits ? inner : 0;
  return fits;
}

// Positions and token types are counted or filled in. Data comes from outside, or is drawn or chosen.
bool reads_data(const RunIndex& run, const Activation& entry) {
  constexpr std::size_t kMostValues = 256;
  std::vector<const Value*> pending;
  std::vector<const Value*> inputs;
  run.inputs(*entry.instance, pending);
  std::erase_if(pending,
                [&](const Value* value) { return std::ranges::count(entry.weights, value, &WeightUse::value) != 0; });
  if (entry.weights.empty() && !pending.empty()) pending.erase(pending.begin());
  for (std::size_t next = 0; next < pending.size(); ++next) {
    const Value& value = *pending[next];
    const OpInstance* const maker = run.producer(value);
    if (next == kMostValues || (maker != nullptr && run.trace().kind(*maker->op) == OpKind::kRandom)) return true;
    if (value.origin == Origin::kOutside && !run.trace().layout(value).shape.empty()) return true;
    inputs.clear();
    if (maker != nullptr) run.inputs(*maker, inputs);
    for (const ValueId id : value.sources) {
      if (const Value* source = run.trace().find_value(id)) inputs.push_back(source);
    }
    std::ranges::copy_if(inputs, std::back_inserter(pending),
                         [&](const Value* input) { return std::ranges::count(pending, input) == 0; });
  }
  return false;
}

// The tensor that an op's input was before it was rearranged, padded, cast or normalised.
const Value* source_of(const RunIndex& run, const Activation& entry) {
  constexpr int kMostOps = 12;
  const Trace& trace = run.trace();
  std::vector<const Value*> inputs;
  run.inputs(*entry.instance, inputs);
  const auto data = std::ranges::find_if(inputs, [&](const Value* value) {
    return std::ranges::count(entry.weights, value, &WeightUse::value) == 0 && trace.layout(*value).shape.size() > 1;
  });
  const auto is_padding = [&](const Op& op) {
    return op.inputs.size() == 1 && trace.meaning(op).has(kMoves) && trace.meaning(op).has(kWritesConstant);
  };
  const Value* source = data == inputs.end() ? nullptr : *data;
  for (int ops = 0; source != nullptr && ops < kMostOps; ++ops) {
    const Op* const op = trace.find_op(source->op);
    const Value* const earlier =
        op != nullptr && !op->inputs.empty() ? trace.find_value(op->inputs.front().value) : nullptr;
    if (earlier == nullptr || earlier->origin == Origin::kUninitialized || earlier >= source ||
        (trace.element_count(*earlier) != trace.element_count(*source) && !is_padding(*op)))
      break;
    source = earlier;
  }
  return source;
}

// Every activation without a parent begins a batch. One that only brings positions to another is merged into that.
class BatchFinder {
 public:
  BatchFinder(const RunIndex& run, std::span<Activation> activations) : run_(run), activations_(activations) {}

  std::vector<Batch> run() && {
    for (Activation& activation : activations_) {
      const bool is_twin = &activation != activations_.data() && (&activation - 1)->instance == activation.instance;
      activation.batch = !activation.parents.empty() ? inherit_batch(activation)
                         : is_twin                   ? (&activation - 1)->batch
                                                     : begin_batch(activation);
      const bool applies_weight =
          !activation.weights.empty() || run_.meaning(*activation.op).role == OpRole::kMatrixProduct;
      if (!activation.parents.empty() && applies_weight) entries_[activation.batch].is_established = true;
    }
    std::vector<Batch> batches;
    std::vector<std::uint32_t> numbers(entries_.size());
    std::uint64_t tokens = 0;
    for (std::uint32_t i = 0; i < entries_.size(); ++i) {
      if (entries_[i].host != i) continue;
      numbers[i] = static_cast<std::uint32_t>(batches.size());
      batches.push_back(entries_[i].batch);
      batches.back().entry = with_bias(batches.back().entry);
      batches.back().first_token = std::exchange(tokens, tokens + batches.back().tokens());
    }
    for (Activation& activation : activations_) {
      activation.batch = numbers[host_of(activation.batch)];
      activation.is_cache = is_cache(activation);
      if (activation.is_cache) {
        batches[activation.batch].follows_reordering |= std::ranges::any_of(activation.parents, [&](ActivationId id) {
          return activations_[id].batch != activation.batch && is_reordered(activations_[id]);
        });
        activation.rows_per_token = 0;
        activation.orders = {};
      } else {
        fit_rows(run_.trace(), batches[activation.batch], activation);
      }
    }
    return batches;
  }

 private:
  struct Entry {
    Batch batch;
    std::uint32_t host = 0;
    int rank = 0;                 // the higher, the likelier it brings the tokens
    bool is_established = false;  // further weights have been applied
  };
  static constexpr int kHighestRank = 2;

  std::uint32_t host_of(std::uint32_t entry) const {
    while (entries_[entry].host != entry) entry = entries_[entry].host;
    return entry;
  }

  // A linear layer adds its bias in one op or in two, depending on the strides of its input.
  ActivationId with_bias(ActivationId entry) const {
    if (entry + 1 == activations_.size() || run_.meaning(*activations_[entry].op).role != OpRole::kMatrixProduct)
      return entry;
    const Activation& next = activations_[entry + 1];
    const bool adds_bias =
        run_.meaning(*next.op).is_sum() && next.parents == std::vector{entry} && !next.weights.empty();
    return adds_bias ? entry + 1 : entry;
  }

  bool is_cache(const Activation& activation) const {
    const OpMeaning& meaning = run_.meaning(*activation.op);
    return (activation.instance == nullptr || meaning.has(kMoves) || meaning.keeps_values()) &&
           std::ranges::any_of(activation.parents, [&](ActivationId id) {
             const Activation& parent = activations_[id];
             return parent.is_cache || (parent.batch != activation.batch && activation.parents.size() > 1);
           });
  }

  // Picked by indices that the model has chosen.
  bool is_reordered(const Activation& activation) const {
    const auto is_index = [&](const Activation& one) { return !is_floating(run_.trace().layout(*one.value).dtype); };
    return run_.meaning(*activation.op).has(kMoves) && !is_index(activation) &&
           std::ranges::any_of(activation.parents, [&](ActivationId id) { return is_index(activations_[id]); });
  }

  std::uint32_t begin_batch(const Activation& entry) {
    const Trace& trace = run_.trace();
    const auto shape = trace.layout(*entry.value).shape;
    Batch batch{.entry = static_cast<ActivationId>(&entry - activations_.data())};
    if (shape.size() == 3) batch.sequences = product(shape.first(1));
    if (shape.size() > 1) batch.length = product(shape.subspan(shape.size() == 3 ? 1 : 0, 1));
    // A fake tensor can have any size.
    constexpr std::uint64_t kMostTokens = 1 << 22;
    if (batch.sequences > kMostTokens || batch.length > kMostTokens || batch.tokens() > kMostTokens)
      batch.sequences = batch.length = 1;
    std::vector<const Value*> inputs;
    run_.inputs(*entry.instance, inputs);
    batch.is_looked_up = !inputs.empty() && !is_floating(trace.layout(*inputs.back()).dtype);
    batch.source = batch.is_looked_up ? nullptr : source_of(run_, entry);
    const auto given = batch.source != nullptr ? trace.layout(*batch.source).shape : shape;
    if (given.size() == 3 && product(given.first(2)) == batch.tokens())
      std::tie(batch.sequences, batch.length) = std::pair(product(given.first(1)), product(given.subspan(1, 1)));
    // Several layers may read one input.
    if (batch.source != nullptr && !entries_.empty() && entries_.back().batch.source == batch.source &&
        !std::ranges::equal(activations_[entries_.back().batch.entry].weights, entry.weights, {}, &WeightUse::named,
                            &WeightUse::named))
      return host_of(static_cast<std::uint32_t>(entries_.size() - 1));
    const bool reads_parameter = std::ranges::any_of(
        entry.weights, [&](const WeightUse& use) { return run_.named_tensors()[use.named].role == Role::kParameter; });
    const auto number = static_cast<std::uint32_t>(entries_.size());
    const bool is_table = reads_parameter || batch.is_looked_up;
    entries_.push_back({batch, number, !is_table ? 0 : reads_data(run_, entry) ? kHighestRank : 1});
    return number;
  }

  void merge_if_positions(std::uint32_t earlier, std::uint32_t later) {
    Entry& a = entries_[earlier];
    Entry& b = entries_[later];
    if (!a.is_established && !b.is_established) {
      a.host = b.host = b.rank > a.rank ? later : earlier;
    } else if (!a.is_established && a.rank < kHighestRank) {
      a.host = later;
    } else if (!b.is_established && b.rank < kHighestRank) {
      b.host = earlier;
    }
  }

  // Of several, such as the cached ones and the present one, the latest that fits.
  std::uint32_t inherit_batch(Activation& activation) {
    std::uint32_t chosen = host_of(activations_[activation.parents.front()].batch);
    for (const ActivationId parent : activation.parents) {
      const std::uint32_t other = host_of(activations_[parent].batch);
      if (other == chosen) continue;
      const std::uint32_t earlier = std::min(other, chosen);
      const std::uint32_t later = std::max(other, chosen);
      merge_if_positions(earlier, later);
      const bool prefers_earlier =
          !fit_rows(run_.trace(), entries_[later].batch, activation) && entries_[earlier].batch.tokens() > 1 &&
          fit_rows(run_.trace(), entries_[earlier].batch, activation) && activation.rows_per_token == 1;
      chosen = host_of(prefers_earlier ? earlier : later);
    }
    return chosen;
  }

  const RunIndex& run_;
  std::span<Activation> activations_;
  std::vector<Entry> entries_;
};

}  // namespace

std::vector<Batch> find_batches(const RunIndex& run, std::span<Activation> activations) {
  return BatchFinder(run, activations).run();
}

}  // namespace opscope
