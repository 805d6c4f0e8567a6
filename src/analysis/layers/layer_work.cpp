#include "analysis/layers/layer_work.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "analysis/layers/routed_experts.h"

namespace opscope {
namespace {

double width_of(const Trace& trace, const Value& value) {
  return static_cast<double>(traits(trace.layout(value).dtype).bytes);
}

class WorkMeter {
 public:
  WorkMeter(const Trace& trace, const ParameterSizes& sizes) : trace_(trace), sizes_(sizes) {}

  std::vector<LayerWork> run(const ModelPass& pass) && {
    const std::vector<PassPart> parts = cut_into_layers(trace_, pass, sizes_);
    for (const PassPart& part : parts) measure(part);
    for (std::size_t index = 0; index < parts.size(); ++index) {
      for (const Op* const op : parts[index].ops) works_[index].traffic_bytes += traffic_of(*op);
    }
    add_saved(pass.backward_ns);
    return std::move(works_);
  }

 private:
  struct Weight {
    std::string parameter;
    double width = 0;  // of the parameter's own elements
  };

  struct Activation {
    std::size_t part = 0;
    double shrinks_to = 1;  // in 16 bits
    bool is_handed_on = false;
    StorageId cast_from = 0;
  };

  // A product of activations, and what is made of it element by element. It is attention if a softmax is among those
  // ops and another product follows.
  struct Scores {
    ProductShape product;
    double heads = 1;
    const Value* before_softmax = nullptr;
    std::vector<const Op*> ops;
  };

  // A parameter, or what is computed from parameters alone.
  std::optional<Weight> weight_of(const Value& value) const {
    if (std::string name = parameter_name(trace_, value); !name.empty())
      return Weight{std::move(name), width_of(trace_, value)};
    const auto found = weights_.find(value.storage);
    return found == weights_.end() ? std::nullopt : std::optional(found->second);
  }

  StorageId before_casts(const Value& value) const {
    const auto found = activations_.find(value.storage);
    return found != activations_.end() && found->second.cast_from != 0 ? found->second.cast_from : value.storage;
  }

  void measure(const PassPart& part) {
    LayerWork& work = works_.emplace_back(LayerWork{.path = part.path, .list = part.list});
    for (const Op* const op : part.ops) {
      if (trace_.kind(*op) == OpKind::kView) continue;
      if (only_holds_ops(*op)) {
        priced_ops_.insert(op->id);
        continue;
      }
      const std::vector<const Value*> operands = values_read(trace_, *op);
      note_operands(operands, work);
      if (follow_weights(*op, operands)) continue;
      note_results(*op, operands);
      note_arithmetic(*op, operands, work);
    }
    const std::vector<MatrixUse> routed = take_routed_experts(trace_, part, sizes_, work);
    if (routed.empty()) return;
    const auto first = std::ranges::find(part.ops, routed.front().op);
    const auto last = std::ranges::find(part.ops, routed.back().op);
    std::for_each(first, last, [&](const Op* op) { price_elsewhere(*op); });
    // Unless all experts read the tokens themselves.
    const StorageId rows = values_read(trace_, **first)[trace_.meaning(**first).bias_input == 0 ? 1 : 0]->storage;
    if (std::ranges::count(work.products, rows, &MatrixUse::input) == 0) left_out_.insert(rows);
  }

  // An extension's op is recorded after those that it has called.
  bool only_holds_ops(const Op& op) const {
    const auto is_made = [&](const Value* result) {
      return computed_.contains(result->storage) &&
             std::ranges::count(values_read(trace_, op), result->storage, &Value::storage) == 0;
    };
    return trace_.kind(op) == OpKind::kContainer && std::ranges::all_of(values_made(trace_, op), is_made);
  }

  void note_operands(const std::vector<const Value*>& operands, LayerWork& work) {
    for (const Value* const value : operands) {
      if (const std::optional<Weight> weight = weight_of(*value)) {
        work.parameters.push_back(weight->parameter);
      } else if (work.input_shape.empty() && is_floating(trace_, *value) && trace_.label(*value) == nullptr) {
        take_input(*value, work);
      }
    }
  }

  // A layer's input is its own to keep, whoever made it.
  void take_input(const Value& value, LayerWork& work) {
    const std::size_t part = works_.size() - 1;
    const auto [known, is_new] = activations_.try_emplace(value.storage, Activation{part, 2 / width_of(trace_, value)});
    if (!is_new && known->second.part == part) return;
    work.input_shape.assign(trace_.layout(value).shape.begin(), trace_.layout(value).shape.end());
    if (!std::exchange(known->second.is_handed_on, true)) known->second.part = part;
  }

  bool follow_weights(const Op& op, const std::vector<const Value*>& operands) {
    const auto is_weight = [&](const Value* value) { return weight_of(*value).has_value(); };
    const bool is_of_weights = !operands.empty() && std::ranges::all_of(operands, is_weight);
    for (const Value* const result : values_made(trace_, op)) {
      if (is_of_weights) {
        weights_[result->storage] = weight_of(*operands[0]).value_or(Weight{});
      } else {
        weights_.erase(result->storage);
      }
    }
    if (is_of_weights) priced_ops_.insert(op.id);
    return is_of_weights;
  }

  void note_results(const Op& op, const std::vector<const Value*>& operands) {
    const bool is_cast = trace_.meaning(op).role == OpRole::kCast && !operands.empty();
    for (const Value* const result : values_made(trace_, op)) {
      if (trace_.label(*result) != nullptr) continue;
      if (trace_.kind(op) != OpKind::kAllocate) computed_.insert(result->storage);
      activations_.try_emplace(
          result->storage, Activation{.part = works_.size() - 1,
                                      .shrinks_to = is_floating(trace_, *result) ? 2 / width_of(trace_, *result) : 1,
                                      .cast_from = is_cast ? before_casts(*operands[0]) : 0});
    }
  }

  void note_arithmetic(const Op& op, const std::vector<const Value*>& operands, LayerWork& work) {
    const std::vector<ProductShape> products = products_of(trace_, op);
    if (const std::optional<AttentionCall> attention = fused_attention_of(trace_, op)) {
      work.attention.push_back(*attention);
      priced_ops_.insert(op.id);
      if (const Value* const mask = mask_of(trace_, op)) left_out_.insert(mask->storage);
    } else if (!products.empty()) {
      for (const ProductShape& product : products) add_product(op, product, work);
    } else if (is_kernel(trace_.kind(op)) || trace_.kind(op) == OpKind::kContainer) {
      work.unknown_ops.emplace(listed_op_name(trace_.name(op)));
    } else {
      follow_scores(op, operands);
    }
  }

  void add_product(const Op& op, const ProductShape& product, LayerWork& work) {
    const std::optional<Weight> right = weight_of(*product.right);
    const std::optional<Weight> weight = right ? right : weight_of(*product.left);
    if (!weight || product.is_depthwise) {
      work.other_flops += product.flops();
      if (!weight) add_product_of_activations(op, product, work);
      return;
    }
    const Value& matrix = right ? *product.right : *product.left;
    const Value& input = right ? *product.left : *product.right;
    const double outputs = right ? product.columns : size_from_end(trace_, matrix, 2);
    const bool is_narrow = width_of(trace_, matrix) <= 2;
    const Numerics numerics = weight->width <= 2 ? Numerics::k16Bit : is_narrow ? Numerics::kAutocast : Numerics::kFp32;
    is_narrow_ |= numerics == Numerics::k16Bit;
    priced_ops_.insert(op.id);
    work.products.push_back({.op = &op,
                             .parameter = weight->parameter,
                             .input = before_casts(input),
                             .rows = product.rows * product.columns / outputs,
                             .inputs = product.inner,
                             .outputs = outputs,
                             .matrices = distinct_elements_of(trace_, matrix) / (product.inner * outputs),
                             .is_ragged = product.is_ragged,
                             .numerics = numerics});
  }

  void add_product_of_activations(const Op& op, const ProductShape& product, LayerWork& work) {
    const auto found = scores_of_.find(product.left->storage);
    const Value* const logits = found == scores_of_.end() ? nullptr : scores_[found->second].before_softmax;
    if (logits == nullptr) {
      for (const Value* const result : values_made(trace_, op)) scores_of_[result->storage] = scores_.size();
      scores_.push_back({.product = product, .ops = {&op}});
      return;
    }
    const Scores& scores = scores_[found->second];
    AttentionCall attention{.batch = std::max(1.0, product.batch / scores.heads),
                            .heads = scores.heads,
                            .kv_heads = scores.heads,
                            .queries = product.rows / std::max(product.batch, scores.heads),
                            .keys = product.inner,
                            .qk_dim = scores.product.inner,
                            .v_dim = product.columns};
    attention.keeps_scores = true;
    read_mask(trace_, *logits, attention);
    work.attention.push_back(attention);
    work.other_flops = std::max(0.0, work.other_flops - product.flops() - scores.product.flops());
    for (const Op* const each : scores.ops) price_elsewhere(*each);
    priced_ops_.insert(op.id);
  }

  void follow_scores(const Op& op, const std::vector<const Value*>& operands) {
    const auto operand =
        std::ranges::find_if(operands, [&](const Value* each) { return scores_of_.contains(each->storage); });
    const std::vector<const Value*> results = values_made(trace_, op);
    if (operand == operands.end() || results.empty() ||
        distinct_elements_of(trace_, *results[0]) < distinct_elements_of(trace_, **operand))
      return;
    const std::size_t index = scores_of_[(*operand)->storage];
    Scores& scores = scores_[index];
    scores.ops.push_back(&op);
    for (const Value* const result : results) scores_of_[result->storage] = index;
    if (trace_.meaning(op).role == OpRole::kSoftmax) {
      scores.before_softmax = *operand;
      scores.heads = size_from_end(trace_, **operand, 3);
    }
    // Masks, and dropout's noise.
    for (const Value* const other : operands) {
      if (size_from_end(trace_, *other, 1) == scores.product.columns && !other->requires_grad)
        scores.ops.push_back(trace_.find_op(other->op) != nullptr ? trace_.find_op(other->op) : &op);
    }
  }

  void price_elsewhere(const Op& op) {
    if (trace_.kind(op) == OpKind::kView) return;
    priced_ops_.insert(op.id);
    for (const Value* const result : values_made(trace_, op)) left_out_.insert(result->storage);
  }

  double traffic_of(const Op& op) const {
    const OpKind kind = trace_.kind(op);
    if (kind == OpKind::kView || kind == OpKind::kAllocate || priced_ops_.contains(op.id)) return 0;
    const auto bytes_of = [&](const Value* value) {
      return distinct_elements_of(trace_, *value) *
             (is_narrow_ || !is_floating(trace_, *value) ? width_of(trace_, *value) : 2);
    };
    double written = 0;
    for (const Value* const result : values_made(trace_, op)) written += bytes_of(result);
    double read = 0;
    for (const Value* const operand : values_read(trace_, op)) read += bytes_of(operand);
    return written + (trace_.meaning(op).has(kReadsPart) ? std::min(read, written) : read);
  }

  void add_saved(std::uint64_t backward_ns) {
    std::unordered_map<StorageId, double> alive;
    for (const Allocation& allocation : trace_.allocations) {
      if (activations_.contains(allocation.storage)) alive[allocation.storage] = static_cast<double>(allocation.bytes);
    }
    for (const Release& release : trace_.releases) {
      if (release.time_ns < backward_ns) alive.erase(release.storage);
    }
    for (const auto& [storage, bytes] : alive) {
      if (left_out_.contains(storage) || weights_.contains(storage)) continue;
      const Activation& activation = activations_.at(storage);
      works_[activation.part].saved_bytes += bytes;
      works_[activation.part].saved_in_16_bits += bytes * activation.shrinks_to;
    }
  }

  const Trace& trace_;
  const ParameterSizes& sizes_;
  std::vector<LayerWork> works_;
  std::unordered_map<StorageId, Weight> weights_;
  std::unordered_map<StorageId, Activation> activations_;
  std::vector<Scores> scores_;
  std::unordered_map<StorageId, std::size_t> scores_of_;
  std::unordered_set<StorageId> computed_;
  std::unordered_set<StorageId> left_out_;
  std::unordered_set<OpId> priced_ops_;  // whose traffic the planner's own formulas have
  bool is_narrow_ = false;
};

}  // namespace

std::vector<LayerWork> measure_layers(const Trace& trace, const ModelPass& pass, const ParameterSizes& sizes) {
  return WorkMeter(trace, sizes).run(pass);
}

}  // namespace opscope
