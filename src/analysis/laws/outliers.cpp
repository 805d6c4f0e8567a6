#include "analysis/laws/outliers.h"

#include <algorithm>
#include <cmath>

namespace opscope::laws {
namespace {

constexpr int kHistorySteps = 8;
constexpr double kLeastExcess = 2;

double peak_in(const Digest& digest) { return std::max(-digest.min, digest.max); }

}  // namespace

double peak_of(const Trace& trace, const Value* value) {
  return value == nullptr ? 0 : peak_in(trace.digest(*value).value_or(Digest{}));
}

LineHistory::LineHistory(const Training& training, std::uint64_t step)
    : training_(training), trace_(training.trace), step_(step) {
  auto op = std::ranges::lower_bound(trace_.ops, step, {}, &Op::step);
  for (int steps = 0; op != trace_.ops.begin();) {
    --op;
    if (op->step != step && steps++ == kHistorySteps) break;
    step = op->step;
    earlier_[line_key(*op)].push_back(&*op);
  }
}

std::uint64_t LineHistory::line_key(const Op& op) {
  return mix_hash(mix_hash(mix_hash(0, op.stack), std::uint64_t{op.module} << 32 | op.type),
                  static_cast<std::uint64_t>(op.phase));
}

LineHistory::Excess LineHistory::excess_of(const Op& op, std::size_t port, const Value& input) const {
  const auto own = trace_.digest(input);
  const auto twins = earlier_.find(line_key(op));
  if (!own || twins == earlier_.end()) return {};
  // One line may run an op on several tensors, which their shapes tell apart unless those vary.
  const auto twin_input = [&](const Op* twin) {
    return port < twin->inputs.size() ? trace_.find_value(twin->inputs[port].value) : nullptr;
  };
  const auto is_alike = [&](const Op* twin) {
    return twin_input(twin) != nullptr && twin_input(twin)->layout == input.layout;
  };
  const bool has_alike = std::ranges::any_of(twins->second, is_alike);
  double peak = 0;
  double rms = 0;
  for (const Op* twin : twins->second) {
    const Value* const value = has_alike && !is_alike(twin) ? nullptr : twin_input(twin);
    const Digest digest = value == nullptr ? Digest{} : trace_.digest(*value).value_or(Digest{});
    peak = std::max(peak, peak_in(digest));
    rms = std::max(rms, digest.rms);
  }
  constexpr double kTiny = 1e-30;
  return {std::max(peak_in(*own) / std::max(peak, kTiny), own->rms / std::max(rms, kTiny)), peak};
}

double LineHistory::growth_of(const Op& op) const {
  const auto size_of = [&](const Op* one) {
    const Value* const input = first_input(trace_, *one);
    return input == nullptr ? 1 : static_cast<double>(std::max<std::uint64_t>(trace_.element_count(*input), 1));
  };
  const auto twins = earlier_.find(line_key(op));
  return twins == earlier_.end() ? 1 : size_of(&op) / size_of(std::ranges::max(twins->second, {}, size_of));
}

bool LineHistory::only_moves_data(const Op& op) const {
  const OpKind kind = trace_.kind(op);
  if (training_.code.loads_data(op) || kind == OpKind::kImport) return true;
  const bool moves = kind == OpKind::kView || kind == OpKind::kRandom || trace_.meaning(op).has(kMoves) ||
                     trace_.meaning(op).keeps_values();
  return moves && op.phase == Phase::kForward && op.created_node == 0 && op.module == 0;
}

// Returns whether an input stands out too.
bool LineHistory::step_back(Outlier& outlier, double& factor) const {
  const Op& op = *outlier.op;
  const bool is_view = trace_.kind(op) == OpKind::kView;
  const bool is_new = !has_run_before(op);
  const Value* best = nullptr;
  // A square or a product of three makes a small excess a large one.
  Excess most{std::max(kLeastExcess, std::cbrt(std::min(factor, 1e12)))};
  for (std::size_t port = 0; port < op.inputs.size(); ++port) {
    const Port& given = op.inputs[port];
    const bool is_read = is_used(trace_, op, given) && given.access != Access::kOverwrite;
    const Value* const input = is_read ? trace_.find_value(given.value) : nullptr;
    if (input == nullptr || input->id >= outlier.value->id) continue;
    Excess excess = is_view ? Excess{} : excess_of(op, port, *input);
    const Op* const maker = trace_.find_op(written_values(trace_, *input).front()->op);
    const bool is_of_step = maker != nullptr && maker->step == step_;
    // A line without a history is to blame unless it was given the large values.
    if (is_view ? is_of_step || has_role(trace_, *input, Role::kParameter)
                : is_new && peak_of(trace_, input) * kLeastExcess >= outlier.seen)
      excess = {std::max(factor, most.factor), outlier.usual};
    if (excess.factor < most.factor) continue;
    most = excess;
    best = input;
  }
  if (best == nullptr) return false;
  const auto parts = written_values(trace_, *best);
  const Value* const part =
      *std::ranges::max_element(parts, {}, [&](const Value* one) { return peak_of(trace_, one); });
  outlier = {part, trace_.find_op(part->op), most.usual, is_view ? outlier.seen : peak_of(trace_, best)};
  factor = most.factor;
  return true;
}

Outlier LineHistory::first_outlier(const Value& start, double usual) const {
  const Value* const written = written_values(trace_, start).front();
  Outlier outlier{written, trace_.find_op(written->op), usual, peak_of(trace_, &start)};
  double factor = outlier.seen / std::max(usual, 1e-30);
  while (outlier.op != nullptr && outlier.op->step == step_ && !training_.code.loads_data(*outlier.op) &&
         (trace_.label(*outlier.value) == nullptr || trace_.kind(*outlier.op) == OpKind::kView) &&
         trace_.kind(*outlier.op) != OpKind::kCollective && step_back(outlier, factor)) {
  }
  outlier.is_data = trace_.label(*outlier.value) == nullptr &&
                    (outlier.op == nullptr || only_moves_data(*outlier.op) ||
                     (outlier.op->step != step_ && outlier.op->created_node == 0 && outlier.op->module == 0));
  return outlier;
}

}  // namespace opscope::laws
