// An update is large enough to move its parameter to another number of its type.
#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

// The gradient of a bias before a normalisation is rounding error alone, and rightly moves nothing.
constexpr double kNegligibleShare = 1e-4;

double rate_in(const Trace& trace, const Use& use) { return rate_of(trace, use).value_or(1); }

double gradient_size(const Trace& trace, const Use& use) {
  const auto digest = use.gradient == nullptr ? std::nullopt : trace.digest(*use.gradient);
  return digest && digest->nonfinite() == 0 ? digest->rms : 0;
}

// How many of the last updates should have moved it and did not.
std::size_t futile_updates(const Trace& trace, const Parameter& parameter) {
  std::size_t count = 0;
  for (const Use& use : parameter.uses | std::views::reverse) {
    if (!is_unchanged(trace, use.before, use.after)) break;
    count += is_finite_nonzero(trace, use.gradient) && rate_in(trace, use) > 0 ? 1 : 0;
  }
  return count;
}

double gap_near(double number, DType dtype) {
  const int digits = dtype == DType::kBFloat16 ? 7 : dtype == DType::kFloat16 ? 10 : dtype == DType::kFloat32 ? 23 : 52;
  return number > 0 ? std::ldexp(1, std::ilogb(number) - digits) : 0;
}

struct OptimizerTally {
  std::vector<std::pair<const Parameter*, std::size_t>> stuck;
  std::size_t parameters = 0;
  double largest_gradient = 0;
};

void judge_stuck(const Training& training, const OptimizerTally& tally, const Parameter& parameter, std::size_t futile,
                 Verdicts& verdicts) {
  const Trace& trace = training.trace;
  const Use& last = parameter.uses.back();
  const DType dtype = trace.layout(*last.after).dtype;
  const bool is_narrow = traits(dtype).bytes < 4;
  const auto digest = trace.digest(*last.after);
  if (!digest || digest->nonfinite() != 0 || (!is_narrow && tally.stuck.size() < tally.parameters)) return;
  if (gradient_size(trace, last) < kNegligibleShare * tally.largest_gradient) return;
  const Use& first = parameter.uses[parameter.uses.size() - futile];
  // A kernel that leaves one tensor as it was shows no write to it either.
  if (first.before == last.after && tally.stuck.size() == tally.parameters) {
    verdicts.add(Level::kFinding, training.locate(*first.update->event),
                 {.breach = Breach::kNotWritten,
                  .count = futile,
                  .total = parameter.uses.size(),
                  .parameters = {training.name_of(parameter)}});
    return;
  }
  BrokenLaw evidence{Breach::kRoundedAway, futile, parameter.uses.size()};
  for (const Use& use : parameter.uses) evidence.usual = std::max(evidence.usual, rate_in(trace, use));
  evidence.seen = gap_near(digest->rms, dtype);
  evidence.parameters = {training.name_of(parameter)};
  evidence.tensors = {summarize(trace, *last.after)};
  // Torch's own optimizers keep no remainder, and Adam's step is about its rate whatever the gradient.
  const bool is_adam = trace.optimizers[last.state->optimizer].torch_type != 0 &&
                       trace.setting(trace.settings_of(*last.state), "betas", 1).has_value();
  const bool is_warming_up = rate_in(trace, last) > rate_in(trace, parameter.uses[parameter.uses.size() - 2]);
  const bool cannot_move = is_adam && !is_warming_up && evidence.usual * 2 < evidence.seen;
  verdicts.add(finding_if(cannot_move), training.locate(*first.update->event), std::move(evidence));
}

// The root mean square of what the op was told to add to this parameter; nothing for an op that does not say.
std::optional<double> intended_step(const Trace& trace, const Op& op, const Value& parameter) {
  const auto own = std::ranges::find(op.outputs, parameter.id, &Port::value);
  const OpRole role = trace.meaning(op).role;
  if (own == op.outputs.end() || (!trace.meaning(op).is_sum() && role != OpRole::kAddQuotient)) return std::nullopt;
  std::vector<Digest> terms;
  for (const Port& port : op.inputs) {
    const Value* const value = port.item == own->item ? trace.find_value(port.value) : nullptr;
    if (const auto digest = value == nullptr ? std::nullopt : trace.digest(*value)) terms.push_back(*digest);
  }
  if (terms.size() != (role == OpRole::kAddQuotient ? 3 : 2) || terms.back().rms == 0) return std::nullopt;
  double size = terms[1].rms;
  for (const Scalar& factor : op.scalars)
    size *= factor.item == 0 || factor.item == own->item ? std::abs(factor.number()) : 1;
  // The rows of a table that were not read have neither moment.
  const double moving = 1 - static_cast<double>(terms[1].zero) / static_cast<double>(terms[1].count);
  return role == OpRole::kAddQuotient ? size / terms[2].rms * std::sqrt(moving) : size;
}

// Elements near 0 have fine steps between them, and keep a tensor changing while all the others stand still.
void check_partial_rounding(const Training& training, const Parameter& parameter, Verdicts& verdicts) {
  constexpr double kLeastArriving = 0.35;
  const Trace& trace = training.trace;
  if (traits(trace.layout(*parameter.value).dtype).bytes != 2 || parameter.label == nullptr) return;
  // Another optimizer may keep the remainder.
  if (!parameter.uses.empty() && trace.optimizers[parameter.uses.back().state->optimizer].torch_type == 0) return;
  std::vector<const Value*> states;
  states.reserve(parameter.uses.size());
  for (const Use& use : parameter.uses) states.push_back(use.after);
  for (const Gradient& gradient : parameter.uses.empty() ? parameter.gradients : std::span<const Gradient>()) {
    if (states.empty() || states.back() != gradient.parameter) states.push_back(gradient.parameter);
  }
  if (states.size() <= kFewestUnchanged) return;
  // Spread over the run, since a rate is small at the start of its warm-up and at the end of its decay.
  BrokenLaw evidence{Breach::kMostlyRounded, kFewestUnchanged, states.size()};
  const Op* first = nullptr;
  for (std::size_t sample = 0; sample < kFewestUnchanged; ++sample) {
    const std::size_t at = 1 + (states.size() - 2) * sample / (kFewestUnchanged - 1);
    const Value& after = *written_values(trace, *states[at]).front();
    const Op* const op = trace.find_op(after.op);
    const double step = op == nullptr ? -1 : intended_step(trace, *op, after).value_or(-1);
    const auto from = trace.digest(*states[at - 1]);
    const auto to = trace.digest(*states[at]);
    if (step < 0 || !from || !to || to->is_brief || step * 8 > gap_near(to->rms, trace.layout(after).dtype)) return;
    if (first == nullptr) first = op;
    evidence.usual += step / kFewestUnchanged;
    evidence.seen += static_cast<double>(sketch_distance(*from, *to)) / std::sqrt(to->count) / kFewestUnchanged;
  }
  if (evidence.usual == 0 || evidence.seen > kLeastArriving * evidence.usual) return;
  evidence.seen /= evidence.usual;
  evidence.parameters = {training.name_of(parameter)};
  evidence.tensors = {summarize(trace, *parameter.value)};
  verdicts.add(Level::kSuspicion, locate(trace, *first), std::move(evidence));
}

}  // namespace

void check_rounding(const Training& training, Verdicts& verdicts) {
  if (verdicts.has(Breach::kRateFellToZero)) return;
  std::map<OptimizerId, OptimizerTally> tallies;
  for (const Parameter& parameter : training.parameters) {
    if (parameter.uses.size() < kFewestUnchanged || parameter.uses.back().gradient == nullptr) continue;
    OptimizerTally& tally = tallies[parameter.uses.back().state->optimizer];
    ++tally.parameters;
    tally.largest_gradient = std::max(tally.largest_gradient, gradient_size(training.trace, parameter.uses.back()));
    // Late in a run, a rate that decays and a loss that has converged move little.
    const std::size_t futile = futile_updates(training.trace, parameter);
    if (futile >= kFewestUnchanged && futile * 4 >= parameter.uses.size() * 3)
      tally.stuck.emplace_back(&parameter, futile);
  }
  for (const auto& [optimizer, tally] : tallies) {
    for (const auto& [parameter, futile] : tally.stuck) judge_stuck(training, tally, *parameter, futile, verdicts);
  }
  if (verdicts.has(Breach::kRoundedAway)) return;
  // The larger weights of a healthy model lose some of their updates too.
  Verdicts partial;
  for (const Parameter& parameter : training.parameters) check_partial_rounding(training, parameter, partial);
  const auto trained =
      std::ranges::count_if(training.parameters, [](const Parameter& one) { return one.gradients.size() > 1; });
  for (Finding& suspicion : partial.suspicions) {
    if (std::ssize(suspicion.as<BrokenLaw>().parameters) * 2 >= trained)
      verdicts.suspicions.push_back(std::move(suspicion));
  }
}

}  // namespace opscope::laws
