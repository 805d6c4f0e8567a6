#include "analysis/precision/advice.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/unchecked.h"
#include "trace/trace.h"

namespace opscope {
namespace {

constexpr double kLargest = traits(DType::kFloat16).largest;
// Small numbers are rounded to multiples of 2^-24, which costs a tensor of this RMS 1% of its norm.
constexpr double kSmallest = 0x1p-24 / 3.4641 / 0.01;
// A gradient this far below the one that it comes from is what is left of terms that cancel.
constexpr double kCancelled = 1e-5;

struct Sizes {
  double largest = 0;
  double typical = 0;  // the RMS of the non-zero elements

  bool overflows() const { return largest > kLargest; }
  bool underflows() const { return typical != 0 && typical < kSmallest; }
};

struct Traits {
  bool is_half = false;  // under autocast
  bool is_gradient = false;
  bool is_noise = false;
};

// Gathers one outlook.
class Tally {
 public:
  Tally(const Trace& trace, Float16Outlook& outlook) : trace_(trace), outlook_(outlook) {}

  // `inherited` has the extremes of those inputs that are in float16 already.
  void add(const Op& op, Sizes sizes, Sizes inherited, bool is_gradient) {
    if (sizes.overflows() && !inherited.overflows()) note(outlook_.overflows, op, sizes.largest);
    if (sizes.underflows() && !inherited.underflows()) note(outlook_.underflows, op, sizes.typical);
    if (!is_gradient || sizes.largest == 0) return;
    if (!outlook_.highest_scale || sizes.largest > outlook_.highest_scale->size)
      outlook_.highest_scale = {std::exp2(std::floor(std::log2(kLargest / sizes.largest))), sizes.largest,
                                locate(trace_, op)};
    if (!outlook_.lowest_scale || sizes.typical < outlook_.lowest_scale->size)
      outlook_.lowest_scale = {std::exp2(std::ceil(std::log2(kSmallest / sizes.typical))), sizes.typical,
                               locate(trace_, op)};
  }

 private:
  void note(std::vector<RangeHazard>& hazards, const Op& op, double size) {
    const bool is_overflow = size > 1;
    const auto [place, is_new] = places_.try_emplace({line_of(trace_, op), op.phase, is_overflow}, hazards.size());
    RangeHazard& hazard = is_new ? hazards.emplace_back() : hazards[place->second];
    if (is_new || (size > hazard.size) == is_overflow)
      std::tie(hazard.op, hazard.size) = std::pair(locate(trace_, op), size);
    ++hazard.calls;
  }

  const Trace& trace_;
  Float16Outlook& outlook_;
  std::map<std::tuple<FrameId, Phase, bool>, std::size_t> places_;
};

class Adviser {
 public:
  Adviser(const Trace& trace, PrecisionAdvice& advice)
      : trace_(trace), advice_(advice), autocast_(trace, advice.autocast), half_(trace, advice.half) {
    for (const Mark& mark : trace.marks) {
      const Value* const value = trace.find_value(mark.value);
      if (value != nullptr && mark.kind == MarkKind::kSeed) traits_[position(*value)].is_gradient = true;
      if (value != nullptr && mark.kind == MarkKind::kLossScale && sizes_of(*value).largest > 0)
        scales_[mark.step] = sizes_of(*value).largest;
    }
  }

  void follow(const Op& op) {
    const OpKind kind = trace_.kind(op);
    if (kind == OpKind::kView || kind == OpKind::kAllocate || kind == OpKind::kImport) return;
    const Inflow inflow = gather_inputs(op);
    const bool is_half = runs_in_half(op, inflow);
    half_ops_[static_cast<std::size_t>(&op - trace_.ops.data())] = is_half;
    for (const Value* input : is_half ? inputs_ : std::vector<const Value*>{}) note_cast(op, *input);

    for (const Port& port : op.outputs) {
      const Value* const output = trace_.find_value(port.value);
      if (output == nullptr || !is_floating(trace_.layout(*output).dtype)) continue;
      Traits& own = traits_[position(*output)];
      own.is_half = is_half;
      own.is_gradient |= inflow.has_gradient && op.phase == Phase::kBackward;
      const Sizes sizes = unscaled_sizes(op, *output);
      own.is_noise = inflow.is_noise || (own.is_gradient && sizes.typical < kCancelled * inflow.gradient_size);
      advice_.tensors += output->digest.is_known() ? 1 : 0;
      // A forward op's later results, such as a normalisation's statistics, stay in float32.
      if (own.is_noise || (op.phase == Phase::kForward && port.item == 0 && &port != op.outputs.data())) continue;
      half_.add(op, sizes, inflow.all, own.is_gradient);
      if (is_half) autocast_.add(op, sizes, inflow.all, own.is_gradient);
    }
  }

 private:
  struct Inflow {
    Sizes all;
    double gradient_size = 0;
    bool has_gradient = false;
    bool is_noise = false;
  };

  std::size_t position(const Value& value) const { return static_cast<std::size_t>(&value - trace_.values.data()); }

  // A view has those of the tensor that it shows.
  Traits traits_of(const Value& value) const {
    const Value* const source = value.sources.empty() ? nullptr : trace_.find_value(value.sources.back());
    const Traits own = traits_[position(value)];
    return source == nullptr || value.origin != Origin::kView || own.is_gradient ? own : traits_[position(*source)];
  }

  // A mask's constant is left out: in float16 it becomes -Inf or that type's minimum, which does its job.
  Sizes sizes_of(const Value& value) const {
    const Digest digest = trace_.digest(value).value_or(Digest{});
    if (digest.finite() <= digest.zero) return {};
    if (digest.min <= -1e9 && digest.min < -1e4 * digest.max) return {std::max(digest.max, 0.0), 0};
    const auto share = static_cast<double>(digest.finite() - digest.zero) / static_cast<double>(digest.finite());
    return {std::max(digest.max, -digest.min), digest.rms / std::sqrt(share)};
  }

  Sizes unscaled_sizes(const Op& op, const Value& value) const {
    const auto found = scales_.find(op.step);
    const double scale = found != scales_.end() && traits_of(value).is_gradient ? found->second : 1;
    const Sizes sizes = sizes_of(value);
    return {sizes.largest / scale, sizes.typical / scale};
  }

  Inflow gather_inputs(const Op& op) {
    Inflow inflow;
    inputs_.clear();
    bool has_signal = false;
    for (const Port& port : op.inputs) {
      const Value* const input = reads(port.access) ? trace_.find_value(port.value) : nullptr;
      if (input == nullptr || !is_floating(trace_.layout(*input).dtype)) continue;
      inputs_.push_back(input);
      const Traits own = traits_of(*input);
      const Sizes sizes = unscaled_sizes(op, *input);
      // Data and weights from outside have no op to take the blame.
      if (input->origin != Origin::kOutside) {
        inflow.all.largest = std::max(inflow.all.largest, sizes.largest);
        if (sizes.underflows()) inflow.all.typical = sizes.typical;
      }
      inflow.has_gradient |= own.is_gradient;
      inflow.is_noise |= own.is_noise;
      has_signal |= own.is_gradient && !own.is_noise;
      if (own.is_gradient) inflow.gradient_size = std::max(inflow.gradient_size, sizes.typical);
    }
    inflow.is_noise &= !has_signal;
    return inflow;
  }

  bool runs_in_half(const Op& op, const Inflow& inflow) const {
    if (op.phase == Phase::kOptimizer) return false;
    if (const Node* node = inflow.has_gradient ? trace_.find_node(op.node) : nullptr) {
      const Op* const forward = trace_.find_op(node->forward_op);
      if (forward != nullptr && trace_.kind(*forward) != OpKind::kView)
        return half_ops_[static_cast<std::size_t>(forward - trace_.ops.data())];
    }
    const auto is_half = [&](const Value* input) { return traits_of(*input).is_half; };
    const auto yields = [&](const Value* input) { return is_half(input) || trace_.layout(*input).shape.empty(); };
    switch (trace_.meaning(op).autocast) {
      case AutocastRule::kNarrows: return true;
      case AutocastRule::kWidens: return false;
      case AutocastRule::kFollowsFirst: return !inputs_.empty() && is_half(inputs_.front());
      default: return std::ranges::any_of(inputs_, is_half) && std::ranges::all_of(inputs_, yields);
    }
  }

  // Autocast casts what a float16 op reads.
  void note_cast(const Op& op, const Value& input) {
    const Traits own = traits_of(input);
    const bool is_cast =
        own.is_gradient || (op.phase == Phase::kForward && trace_.meaning(op).autocast == AutocastRule::kNarrows);
    if (is_cast && !own.is_half && !own.is_noise) autocast_.add(op, unscaled_sizes(op, input), {}, own.is_gradient);
  }

  const Trace& trace_;
  PrecisionAdvice& advice_;
  Tally autocast_;
  Tally half_;
  std::vector<Traits> traits_ = std::vector<Traits>(trace_.values.size());
  std::vector<bool> half_ops_ = std::vector<bool>(trace_.ops.size());
  std::map<std::uint64_t, double> scales_;
  std::vector<const Value*> inputs_;
};

void merge_hazards(std::vector<RangeHazard>& whole, std::vector<RangeHazard> part) {
  for (RangeHazard& hazard : part) {
    const auto same = std::ranges::find_if(whole, [&](const RangeHazard& known) {
      return known.op.phase == hazard.op.phase && known.op.stack == hazard.op.stack;
    });
    if (same == whole.end()) {
      whole.push_back(std::move(hazard));
    } else {
      hazard.calls = same->calls += hazard.calls;
      if ((hazard.size > same->size) == (hazard.size > 1)) *same = std::move(hazard);
    }
  }
}

void merge_outlook(Float16Outlook& whole, Float16Outlook part) {
  merge_hazards(whole.overflows, std::move(part.overflows));
  merge_hazards(whole.underflows, std::move(part.underflows));
  if (!part.lowest_scale || !part.highest_scale) return;
  if (!whole.lowest_scale || part.lowest_scale->size < whole.lowest_scale->size) whole.lowest_scale = part.lowest_scale;
  if (!whole.highest_scale || part.highest_scale->size > whole.highest_scale->size)
    whole.highest_scale = part.highest_scale;
}

}  // namespace

PrecisionAdvice advise_on_precision(const Trace& trace) {
  const UncheckedTensors unchecked = find_unchecked(trace);
  PrecisionAdvice advice{.warnings = unchecked.warnings, .is_blind = unchecked.hides_result};
  merge_into(advice.warnings, reader_warnings(trace.warnings));
  if (trace.skips_ops())
    advice.warnings.push_back({.kind = WarningKind::kFiltered, .text = std::string(trace.filters())});
  advice.is_partial = !advice.warnings.empty();
  Adviser adviser(trace, advice);
  std::set<std::uint64_t> steps;
  for (const Op& op : trace.ops) {
    adviser.follow(op);
    steps.insert(op.step);
  }
  advice.steps = steps.size();
  if (std::ranges::count(trace.layouts, DType::kFloat16, &Layout::dtype) != 0) {
    advice.warnings.push_back({WarningKind::kFloat16Already});
  }
  return advice;
}

void merge_into(PrecisionAdvice& whole, PrecisionAdvice part) {
  merge_outlook(whole.autocast, std::move(part.autocast));
  merge_outlook(whole.half, std::move(part.half));
  whole.steps = std::max(whole.steps, part.steps);
  whole.tensors += part.tensors;
  whole.is_partial |= part.is_partial;
  whole.is_blind |= part.is_blind;
  merge_into(whole.warnings, part.warnings);
}

}  // namespace opscope
