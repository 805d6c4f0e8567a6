#include "analysis/diagnose/diagnose_statistics.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/logged_tensor.h"
#include "trace/dump_order.h"

namespace opscope {
namespace {

using Tensors = std::span<const LoggedTensor>;

// Non-finite tensors that follow one another closely enough to have one origin.
using Episode = std::vector<const LoggedTensor*>;

bool is_only_neg_inf(const LoggedTensor& tensor) {
  return tensor.has_neg_inf && !tensor.has_nan && !tensor.has_pos_inf;
}

std::vector<Episode> find_episodes(Tensors step) {
  constexpr std::ptrdiff_t kLongestPause = 16;
  std::vector<Episode> episodes;
  bool is_open = false;
  for (const LoggedTensor& tensor : step) {
    const LoggedTensor* const last = is_open ? episodes.back().back() : nullptr;
    if (tensor.has_nonfinite()) {
      if (last == nullptr || &tensor - last > kLongestPause) episodes.emplace_back();
      episodes.back().push_back(&tensor);
      is_open = true;
    } else if (last != nullptr && is_only_neg_inf(*last) && last->op->phase == Phase::kForward &&
               tensor.count == last->count) {
      is_open = false;  // as when a softmax absorbs a mask
    }
  }
  return episodes;
}

class StatisticsDiagnosis {
 public:
  StatisticsDiagnosis(const Trace& trace, Diagnosis& diagnosis) : trace_(trace), diagnosis_(diagnosis) {}

  void check_step(Tensors step, bool is_last) {
    const std::vector<Episode> episodes = find_episodes(step);
    if (episodes.empty()) return;
    const auto in_optimizer = [&](bool of_scaler) {
      return std::ranges::any_of(step, [&](const LoggedTensor& tensor) {
        const bool is_scalers = is_of_scaler(tensor);
        return of_scaler ? is_scalers : tensor.op->phase == Phase::kOptimizer && !is_scalers;
      });
    };
    const StepFacts facts{step, in_optimizer(true), in_optimizer(false),
                          is_last && trace_.ending && trace_.ending->outcome == Outcome::kException};
    if (has_lost_order(trace_) && judge_without_order(facts)) return;
    // A gradient may wait long for its update, so the first episode of the backward pass answers for that too.
    const Episode* gradient_episode = nullptr;
    for (const Episode& episode : episodes) {
      if (gradient_episode == nullptr && episode.front()->op->phase == Phase::kBackward) gradient_episode = &episode;
      for (const LoggedTensor* tensor : episode) {
        const auto damage = damage_of(*tensor, episode, facts);
        if (!damage) continue;
        const bool is_late = episode.front()->op->phase == Phase::kOptimizer && gradient_episode != nullptr;
        add_finding(is_late ? *gradient_episode : episode, *tensor, *damage);
        diagnosis_.findings.back().as<HarmfulNonFinite>().step_was_skipped =
            facts.has_scaler && *damage == DamageKind::kGradient;
        return;
      }
    }
    for (const Episode& episode : episodes) add_harmless(*episode.front(), facts);
  }

 private:
  struct StepFacts {
    Tensors tensors;
    bool has_scaler = false;
    bool has_update = false;
    bool ends_in_exception = false;
  };

  static bool is_scaled_overflow(const LoggedTensor& first, const StepFacts& facts) {
    return facts.has_scaler && first.op->phase == Phase::kBackward && first.dtype == DType::kFloat16 &&
           (first.has_pos_inf || first.has_neg_inf);
  }

  bool is_of_scaler(const LoggedTensor& tensor) const {
    return trace_.meaning(*tensor.op).role == OpRole::kLossScaling;
  }

  bool is_mask(const LoggedTensor& tensor) const {
    const OpMeaning& meaning = trace_.meaning(*tensor.op);
    return is_only_neg_inf(tensor) && tensor.op->phase == Phase::kForward && !meaning.has(kLogarithmic) &&
           meaning.role != OpRole::kDivide;
  }

  bool has_input(const Op& op, const auto& is_meant) const {
    return std::ranges::any_of(op.inputs, [&](const Port& port) {
      const auto digest = trace_.digest(*trace_.find_value(port.value));
      return digest && is_meant(*digest);
    });
  }

  // A module only hands on what was made within it.
  bool may_enclose(const Op& outer, const Op& inner) const {
    if (trace_.kind(outer) != OpKind::kContainer) return false;
    const Module& module = trace_.modules[outer.module];
    return trace_.kind(inner) != OpKind::kContainer || module.path == module.type ||
           trace_.text(trace_.modules[inner.module].path).starts_with(trace_.text(module.path));
  }

  // The first op, and any other of its phase that was given nothing worse than a mask.
  std::set<const Op*> origins_of(const Episode& episode) const {
    const Op& first = *episode.front()->op;
    std::set<const Op*> origins{&first};
    for (const LoggedTensor* tensor : episode) {
      const Op& op = *tensor->op;
      const auto is_worse = [&](const Digest& input) {
        return input.nan + input.pos_inf != 0 ||
               (input.neg_inf != 0 && (op.phase != Phase::kForward || episode.front()->has_neg_inf));
      };
      if (op.phase == first.phase && !has_input(op, is_worse) && !may_enclose(op, first)) origins.insert(&op);
    }
    return origins;
  }

  // Without the order, nothing shows that a NaN died out or that it was the result. An op is blamed only if no other
  // can have begun it, and gradients or parameters were harmed. Returns false if the step has only masks.
  bool judge_without_order(const StepFacts& facts) {
    Episode episode;
    const LoggedTensor* mask = nullptr;
    for (const LoggedTensor& tensor : facts.tensors) {
      if (is_mask(tensor) && episode.empty()) mask = &tensor;
      if (!is_mask(tensor) && tensor.has_nonfinite()) episode.push_back(&tensor);
    }
    if (episode.empty()) return false;
    const LoggedTensor& first = *episode.front();
    const std::size_t origins = origins_of(episode).size();
    for (const LoggedTensor* tensor : episode) {
      const auto damage = tensor->op->phase == Phase::kForward ? std::nullopt : damage_of(*tensor, episode, facts);
      if (origins != 1 || !damage) continue;
      if (mask != nullptr && first.has_nan &&
          has_input(*first.op, [](const Digest& input) { return input.neg_inf != 0; }))
        episode.insert(episode.begin(), mask);
      add_finding(episode, *tensor, *damage);
      return true;
    }
    if (!std::exchange(diagnosis_.is_blind, true)) {
      diagnosis_.warnings.push_back({.kind = WarningKind::kNonFiniteWithoutOrder,
                                     .step = first.op->step,
                                     .counts = {origins},
                                     .text = std::string(trace_.name(*first.op))});
    }
    return true;
  }

  std::optional<DamageKind> damage_of(const LoggedTensor& tensor, const Episode& episode,
                                      const StepFacts& facts) const {
    const bool is_last = &tensor == &facts.tensors.back();
    if (is_last && facts.ends_in_exception) return DamageKind::kException;
    if (is_of_scaler(tensor) || is_scaled_overflow(*episode.front(), facts)) return std::nullopt;
    if (tensor.op->phase == Phase::kOptimizer) return DamageKind::kParameter;
    if (tensor.op->phase == Phase::kBackward) {
      return facts.has_update ? std::nullopt : std::optional(DamageKind::kGradient);
    }
    if (is_last) return is_mask(tensor) ? std::nullopt : std::optional(DamageKind::kOutput);
    const bool starts_backward = (&tensor + 1)->op->phase == Phase::kBackward;
    return starts_backward && tensor.count == 1 ? std::optional(DamageKind::kLoss) : std::nullopt;
  }

  NonFiniteCause cause_of(const OpSummary& op, const LoggedTensor& birth, bool follows_mask) const {
    const OpMeaning& meaning = trace_.meaning(*birth.op);
    const auto has_nonfinite = [](const TensorSummary& input) {
      return input.digest && input.digest->nonfinite() != 0;
    };
    if (follows_mask) return {NonFiniteCause::kMaskedRowInDump};
    if (std::ranges::any_of(op.inputs, has_nonfinite)) return {NonFiniteCause::kInputNotInDump};
    if (!birth.has_nan && meaning.role == OpRole::kLogarithm && !meaning.has(kGradientOf))
      return {NonFiniteCause::kLogOfZeroInDump};
    if (!birth.has_nan && birth.dtype == DType::kFloat16 && meaning.role != OpRole::kDivide)
      return {NonFiniteCause::kOverflowInDump};
    return {NonFiniteCause::kUnknownInDump};
  }

  void add_finding(const Episode& episode, const LoggedTensor& damaged, DamageKind damage) {
    constexpr std::size_t kLongestPath = 64;
    auto birth = episode.begin();
    if (is_mask(**birth)) {
      const auto turn =
          std::ranges::find_if(episode, [](const LoggedTensor* tensor) { return !is_only_neg_inf(*tensor); });
      if (turn != episode.end() && *turn <= &damaged && (*turn)->has_nan) birth = turn;
    }
    OpSummary op = summarize(trace_, *(*birth)->op);
    HarmfulNonFinite harm{.is_nan = (*birth)->has_nan,
                          .tensor = summarize(trace_, *(*birth)->value),
                          .damage = damage,
                          .damage_step = damaged.op->step,
                          .damaged = summarize(trace_, *damaged.value),
                          .damaged_parameters = damage == DamageKind::kParameter ? 1U : 0U,
                          .steps = {damaged.op->step}};
    harm.cause = cause_of(op, **birth, birth != episode.begin());
    if (birth != episode.begin()) harm.deliberate_inf = locate(trace_, *episode.front()->op);
    const auto end = has_lost_order(trace_) ? birth : std::upper_bound(birth, episode.end(), &damaged);
    for (auto hop = birth + 1; hop < end; ++hop) {
      if (harm.path.size() < kLongestPath / 2 || static_cast<std::size_t>(end - hop) <= kLongestPath / 2) {
        harm.path.push_back({locate(trace_, *(*hop)->op), summarize(trace_, *(*hop)->value)});
      } else {
        ++harm.omitted_ops;
      }
    }
    diagnosis_.findings.push_back({std::move(op), std::move(harm)});
  }

  void add_harmless(const LoggedTensor& first, const StepFacts& facts) {
    const Op& op = *first.op;
    const auto [entry, is_new] =
        harmless_.try_emplace({trace_.name(op), line_of(trace_, op)}, diagnosis_.harmless.size());
    if (is_new) {
      const auto reason = is_scaled_overflow(first, facts) ? Harmlessness::kLossScale : Harmlessness::kAbsorbed;
      diagnosis_.harmless.push_back({reason, first.has_nan, locate(trace_, op)});
    }
    auto& steps = diagnosis_.harmless[entry->second].steps;
    if (steps.empty() || steps.back() != op.step) steps.push_back(op.step);
  }

  const Trace& trace_;
  Diagnosis& diagnosis_;
  std::map<std::pair<std::string_view, FrameId>, std::size_t> harmless_;
};

}  // namespace

Diagnosis diagnose_statistics(const Trace& trace, const DiagnosisScope& scope) {
  const auto in_scope = [&](const auto& record) { return scope.steps.contains(record.step); };
  Diagnosis diagnosis{.warnings = reader_warnings(trace.warnings),
                      .processes = 1,
                      .steps = static_cast<std::uint64_t>(std::ranges::count_if(trace.step_ends, in_scope)),
                      .ops = static_cast<std::uint64_t>(std::ranges::count_if(trace.ops, in_scope)),
                      .is_partial = true};
  const std::vector<LoggedTensor> tensors = list_logged_tensors(trace);
  StatisticsDiagnosis search(trace, diagnosis);
  // After the first damage, cause and consequence cannot be told apart.
  for (Tensors rest = tensors; !rest.empty() && diagnosis.findings.empty();) {
    const Op& first = *rest.front().op;
    const Tensors step(rest.begin(), std::ranges::find_if(rest, [&](const LoggedTensor& tensor) {
                         return tensor.op->step != first.step;
                       }));
    rest = rest.subspan(step.size());
    if (in_scope(first)) search.check_step(step, rest.empty());
  }
  if (!diagnosis.findings.empty() && !has_lost_order(trace)) {
    diagnosis.warnings.push_back({WarningKind::kInferredFromOrder});
  }
  return diagnosis;
}

}  // namespace opscope
