#include "analysis/compare/classify/saved_pairs.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/compare/measure/difference.h"
#include "analysis/compare/measure/exact_difference.h"
#include "analysis/compare/measure/loss_scale.h"
#include "base/op_pattern.h"
#include "base/selection.h"

namespace opscope {
namespace {

std::string pattern_for(const Trace& trace, const Op& op) {
  std::string pattern = literal_term(short_op_name(trace.name(op)));
  if (const auto path = trace.text(trace.modules[op.module].path); !path.empty())
    pattern += fmt::format("@{}", literal_term(path));
  if (const FrameId line = line_of(trace, op); line != 0) {
    const std::filesystem::path file = trace.text(trace.frames[line].file);
    pattern += fmt::format("@{}:{}", literal_term(file.filename().string()), trace.frames[line].line);
  }
  return pattern;
}

// The blamed op, and one that has the tensor in which the difference was measured.
Capture capture_for(const Trace& trace, const Op* blamed, const Value* measured, std::uint64_t step) {
  Capture capture{
      .step = step, .folder = trace.folder.parent_path(), .program = std::string(trace.property("program"))};
  const auto reads_it = [&](const Op& op) { return std::ranges::count(op.inputs, measured->id, &Port::value) != 0; };
  const Op* holder = measured == nullptr ? nullptr : trace.find_op(measured->op);
  if (measured != nullptr && (holder == nullptr || holder->step != step)) {
    const auto reader = std::ranges::find_if(trace.ops, [&](const Op& op) { return op.step == step && reads_it(op); });
    holder = reader == trace.ops.end() ? nullptr : &*reader;
  }
  for (const Op* op : {blamed, holder}) {
    if (op != nullptr && std::ranges::count(capture.patterns, pattern_for(trace, *op)) == 0)
      capture.patterns.push_back(pattern_for(trace, *op));
  }
  return capture;
}

std::string slot_of(const Trace& trace, const Op& op, std::span<const Port> ports, const Value& value) {
  const Port& port = *std::ranges::find(ports, value.id, &Port::value);
  const std::string_view slot = trace.slot_name(op, port.slot);
  return port.item == 0 ? std::string(slot) : fmt::format("{}.{}", slot, port.item - 1);
}

}  // namespace

SavedPairs::SavedPairs(const RunIndex& reference, const RunIndex& candidate, const CompareOptions& options,
                       Warnings& warnings)
    : reference_(reference),
      candidate_(candidate),
      options_(options),
      reference_tensors_(reference.trace().folder, damage_),
      candidate_tensors_(candidate.trace().folder, damage_) {
  merge_into(warnings, reader_warnings(damage_));
  if (reference_tensors_.empty() != candidate_tensors_.empty())
    warnings.push_back(
        {candidate_tensors_.empty() ? WarningKind::kOnlyReferenceSaved : WarningKind::kOnlyCandidateSaved});
}

std::vector<SavedPair> SavedPairs::all() {
  std::vector<SavedPair> pairs;
  if (reference_tensors_.empty() || candidate_tensors_.empty()) return pairs;
  for (const OpInstance& instance : candidate_.instances()) {
    if (instance.partner != kNoInstance) add_ports(reference_.instances()[instance.partner], instance, pairs);
  }
  return pairs;
}

void SavedPairs::add_to(std::span<TensorRow> rows) {
  for (TensorRow& row : rows) {
    if (row.reference.value != nullptr && row.candidate.value != nullptr)
      row.exact = measure(*row.reference.value, *row.candidate.value, row.candidate.op->step);
  }
}

void SavedPairs::add_to(Divergence& finding, const Suspect& suspect) {
  const Op& op = *suspect.instance.op;
  const Op* const reference_op = suspect.reference_instance.op;
  if (reference_op != nullptr && reference_.meaning(*reference_op).name == candidate_.meaning(op).name)
    add_ports(suspect.reference_instance, suspect.instance, finding.saved_pairs);
  if (suspect.value != nullptr && suspect.reference_value != nullptr) {
    const auto difference = measure(*suspect.reference_value, *suspect.value, op.step);
    if (difference && std::ranges::count(finding.saved_pairs, difference, &SavedPair::difference) == 0)
      finding.saved_pairs.push_back({locate(candidate_.trace(), op), "the tensor that differs", difference});
  }
  if (!finding.saved_pairs.empty()) return;
  Capture theirs = capture_for(reference_.trace(), reference_op, suspect.reference_value, op.step);
  if (!theirs.patterns.empty())
    finding.captures = {std::move(theirs), capture_for(candidate_.trace(), &op, suspect.value, op.step)};
}

std::shared_ptr<const ExactDifference> SavedPairs::measure(const Value& reference, const Value& value,
                                                           std::uint64_t step) {
  if (!reference_tensors_.contains(reference.id) || !candidate_tensors_.contains(value.id)) return nullptr;
  const auto [known, is_new] = differences_.try_emplace({reference.id, value.id});
  if (!is_new) return known->second;
  // The digests tell whether this tensor carries the loss scale.
  const double scale = relative_loss_scale(reference_, candidate_, step, options_);
  const Difference estimate =
      measure_difference(reference_.trace(), reference, candidate_.trace(), value, scale).value_or(Difference{});
  auto difference =
      measure_exactly(reference_tensors_.load(reference.id), candidate_tensors_.load(value.id), estimate.scale);
  if (difference) known->second = std::make_shared<const ExactDifference>(*std::move(difference));
  return known->second;
}

void SavedPairs::add_ports(const OpInstance& reference_instance, const OpInstance& instance,
                           std::vector<SavedPair>& pairs) {
  const Trace& trace = candidate_.trace();
  std::vector<const Value*> theirs;
  std::vector<const Value*> ours;
  const auto add = [&](std::string_view prefix, std::span<const Port> ports) {
    for (std::size_t i = 0; theirs.size() == ours.size() && i < ours.size(); ++i) {
      if (auto difference = measure(*theirs[i], *ours[i], instance.op->step)) {
        pairs.push_back({locate(trace, *instance.op),
                         fmt::format("{}.{}", prefix, slot_of(trace, *instance.op, ports, *ours[i])),
                         std::move(difference)});
      }
    }
  };
  if (!candidate_tensors_.has_op(instance.op->id)) return;
  reference_.inputs(reference_instance, theirs);
  candidate_.inputs(instance, ours);
  add("in", instance.op->inputs);
  reference_.outputs(reference_instance, theirs);
  candidate_.outputs(instance, ours);
  add("out", instance.op->outputs);
}

}  // namespace opscope
