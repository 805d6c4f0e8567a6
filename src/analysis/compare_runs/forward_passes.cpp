#include "analysis/compare_runs/forward_passes.h"

#include <algorithm>

#include "analysis/compare/classify/stretch_cause.h"
#include "analysis/compare/classify/stretch_ops.h"
#include "analysis/compare/expect/tolerances.h"

namespace opscope {
namespace {

bool has_rows(const RunIndex& run, const StepIndex& step) {
  const Trace& trace = run.trace();
  return !trace.rows.empty() && std::ranges::any_of(run.instances_of(step), [&](const OpInstance& instance) {
    return !instance.op->outputs.empty() && trace.rows.contains(instance.op->outputs.front().value);
  });
}

}  // namespace

ForwardPasses::ForwardPasses(const StepPair& step, double hidden_rounding)
    : step_(step.ours.number),
      reference_(step.reference, step.theirs),
      candidate_(step.candidate, step.ours),
      anchors_(reference_, candidate_, step.named),
      rounding_(std::max(rounding_of_passes(reference_, candidate_), hidden_rounding)),
      quantization_(measure_quantization(anchors_, rounding_)),
      flow_(anchors_, std::max(rounding_, quantization_noise() / 2), weight_noise(step)) {}

bool ForwardPasses::have_rows(const StepPair& step) {
  return has_rows(step.reference, step.theirs) && has_rows(step.candidate, step.ours);
}

std::optional<Suspect> ForwardPasses::explain() const { return explain_stretch(flow_, quantization_); }

void ForwardPasses::add_outputs(StepEnds& ends, bool are_alike, bool are_judged) const {
  const auto end = flow_.worst_end();
  const auto lacks_rows = [&](const Activations& run) {
    return moves_tokens() && run.trace().properties.contains("rows_cut");
  };
  const bool sees_all = anchors_.tokens().counts.unknown == 0 && !anchors_.tokens().counts.each_has_others() &&
                        !lacks_rows(reference_) && !lacks_rows(candidate_);
  if (!are_alike && are_judged && (!end || !sees_all)) ++ends.unmeasured;
  if (!end) return;
  // Whole tensors include their padding.
  const bool is_sharper = !are_alike || anchors_.tokens().counts.padding != 0;
  const auto is_output = [](const EndDifference& one) {
    return one.kind == EndKind::kOutput && one.subject.kind == Subject::kModelOutput;
  };
  if (is_sharper) std::erase_if(ends.differences, is_output);
  for (EndDifference& other : ends.differences) other.is_shown &= !is_output(other);
  const Subject subject{candidate_[*end].op->module == 0 && anchors_[*end].partner->op->module == 0
                            ? Subject::kFinalResult
                            : Subject::kModelOutput};
  ends.differences.insert(ends.differences.begin(), {EndKind::kOutput, subject, anchors_[*end].error,
                                                     are_judged && is_sharper, true, flow_.allowed(*end)});
}

bool ForwardPasses::matters(const StepEnds& ends) const {
  const auto gradients = std::ranges::find(ends.differences, EndKind::kGradients, &EndDifference::kind);
  const auto end = flow_.worst_end();
  if (gradients == ends.differences.end() || !end) return true;
  return gradients->error > (rounding_ > kLowPrecision ? 0 : std::min(kAnchorFloor, anchors_[*end].error));
}

bool ForwardPasses::is_stretch_shared() const {
  const auto& stretch = flow_.stretch();
  const auto is_shared = [](const Activations& run, const Activation& one) {
    return repeats_parent(run, one) || one.instance->partner != kNoInstance;
  };
  return stretch &&
         std::ranges::all_of(stretch->inner, [&](ActivationId id) { return is_shared(candidate_, candidate_[id]); }) &&
         std::ranges::all_of(their_stretch(anchors_, *stretch),
                             [&](const Activation* one) { return is_shared(reference_, *one); });
}

bool ForwardPasses::agrees(const Op& op) const {
  return std::ranges::any_of(op.outputs, [&](const Port& port) {
    const Value* const value = candidate_.trace().find_value(port.value);
    const auto id = value != nullptr ? candidate_.find(*value) : std::nullopt;
    return id && flow_.agrees(*id);
  });
}

void ForwardPasses::add_to(std::span<TensorRow> rows) const {
  for (TensorRow& row : rows) {
    const auto id = row.reference.value == nullptr && row.candidate.value != nullptr
                        ? candidate_.find(*row.candidate.value)
                        : std::nullopt;
    if (!id || anchors_[*id].partner == nullptr || (!anchors_[*id].is_certain && flow_.is_beyond(*id))) continue;
    row.reference = {anchors_[*id].partner->op, anchors_[*id].partner->value};
    row.error = static_cast<float>(anchors_[*id].error);
    row.expected = static_cast<float>(flow_.allowed(*id));
  }
}

TokenProfile ForwardPasses::token_profile(ActivationId id) const {
  const Trace& trace = candidate_.trace();
  TokenProfile profile{std::string(trace.text(trace.modules[candidate_[id].op->module].path))};
  // Each micro-batch or step of decoding has its own activation there.
  for (const ActivationId member : candidate_.sites()[candidate_[id].site].members) {
    if (anchors_[member].tokens == 0) continue;
    profile.expected = std::max(profile.expected, flow_.allowed(member));
    for (const auto [token, error] : anchors_.token_errors(member))
      profile.errors.emplace_back(anchors_.tokens().places[token], error);
  }
  return profile;
}

ForwardPass ForwardPasses::summary(const Finding* finding) const {
  ForwardPass pass{step_,
                   flow_.module_errors(),
                   std::nullopt,
                   anchors_.tokens().counts,
                   std::ranges::any_of(candidate_.batches(), &Batch::is_looked_up),
                   moves_tokens()};
  const bool is_quantized = finding != nullptr && finding->as<Divergence>().cause == DivergenceCause::kQuantized;
  const auto& stretch = flow_.stretch();
  if (pass.has_tokens && finding != nullptr && stretch) pass.profile = token_profile(stretch->last);
  for (auto id = static_cast<ActivationId>(candidate_.all().size());
       pass.has_tokens && pass.profile.errors.empty() && id-- > 0;) {
    if (anchors_[id].tokens != 0 && (anchors_[id].is_certain || anchors_[id].is_end)) pass.profile = token_profile(id);
  }
  if (finding == nullptr || (!stretch && !is_quantized)) return pass;
  const OpId first = is_quantized ? finding->op.id : std::min(finding->op.id, candidate_[stretch->last].op->id);
  const auto apart = std::ranges::find_if(pass.modules, [&](const ModuleError& one) {
    return one.op >= first && (is_quantized || one.error > one.expected);
  });
  if (apart != pass.modules.end()) pass.first_apart = static_cast<std::size_t>(apart - pass.modules.begin());
  return pass;
}

}  // namespace opscope
