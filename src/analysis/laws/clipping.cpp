// Clipping comes after the last backward pass and the unscaling, and before the update.
#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

// Programs give such a limit to measure the norm, and clip nothing.
constexpr double kNoLimit = 1e4;

// All calls from one line.
struct ClipLine {
  const Op* first = nullptr;
  std::set<const Pass*> calls;  // by the pass before
  bool reads_tensors = false;
  const Op* change = nullptr;  // the last
  bool has_no_limit = false;
  std::set<const Pass*> late_calls;
  std::set<const Update*> updates;  // that had its results
  std::set<const Update*> partial;
  std::map<const Update*, double> scaled;  // with the factor
};

using ClipLines = std::map<StackId, ClipLine>;

ClipLines find_clip_lines(const Training& training) {
  const Trace& trace = training.trace;
  ClipLines lines;
  for (const Op& op : trace.ops) {
    if (!training.code.clips(op) || !training.steps.contains(op.step)) continue;
    ClipLine& line = lines[training.code.clipping_call(op)];
    if (line.first == nullptr) line.first = &op;
    const Pass* const pass = training.pass_at(op.id);
    line.calls.insert(pass);
    const Value* const input = first_input(trace, op);
    line.reads_tensors |= input != nullptr && trace.kind(op) == OpKind::kCompute;
    const bool is_single = input != nullptr && trace.layout(*input).shape.empty();
    line.has_no_limit |=
        is_single && trace.meaning(op).role == OpRole::kMultiply &&
        std::ranges::any_of(op.scalars, [](const Scalar& limit) { return limit.number() >= kNoLimit; });
    if (!trace.meaning(op).has(kInPlace)) continue;
    line.change = &op;
    if (input != nullptr && is_all_zero(trace, input)) {
      const Op* const writer = trace.find_op(input->op);
      if (writer != nullptr && writer->phase != Phase::kBackward) line.late_calls.insert(pass);
    }
  }
  return lines;
}

void add_uses(const Training& training, ClipLines& lines) {
  for (const Parameter& parameter : training.parameters) {
    for (const Use& use : parameter.uses) {
      const GradientChain& chain = use.chain;
      if (chain.clip == nullptr || chain.is_carried) continue;
      ClipLine& line = lines[training.code.clipping_call(*chain.clip)];
      line.updates.insert(use.update);
      if (chain.is_added_to_after_clip) line.partial.insert(use.update);
      if (chain.is_unscaled_after_clip) line.scaled.try_emplace(use.update, chain.clip_factor);
    }
  }
}

// Whether the line changes a gradient that an update has used, before backward has run again.
void add_late_calls(const Training& training, ClipLines& lines) {
  std::map<const Update*, std::set<StorageId>> used;
  for (const Parameter& parameter : training.parameters) {
    for (const Use& use : parameter.uses) {
      if (use.gradient != nullptr) used[use.update].insert(use.gradient->storage);
    }
  }
  for (const auto& [update, storages] : used) {
    const Pass* const pass = training.pass_at(update->event->after_op);
    if (pass == nullptr || pass == &training.passes.back()) continue;
    for (const Op& op : training.ops_between(update->event->after_op, (pass + 1)->event->after_op)) {
      const Value* const input = training.code.clips(op) ? first_input(training.trace, op) : nullptr;
      if (input != nullptr && storages.contains(input->storage))
        lines[training.code.clipping_call(op)].late_calls.insert(pass);
    }
  }
}

void judge_useful_line(const Training& training, const ClipLine& line, Verdicts& verdicts) {
  const OpPlace place = locate(training.trace, *line.first);
  BrokenLaw scaled{.breach = Breach::kClipsScaled, .total = line.updates.size()};
  for (const auto& [update, factor] : line.scaled) {
    // A limit that was multiplied by the scale shrinks the gradient a little, and one that was not by about the scale.
    const double scale = loss_scale_in(training.trace, update->event->step);
    if (scale <= 4 || factor * std::sqrt(scale) >= 1) continue;
    if (scaled.count++ == 0) std::tie(scaled.usual, scaled.seen) = std::pair(scale, factor);
  }
  if (scaled.count >= kFewestRepeats && scaled.count * 2 >= scaled.total) {
    verdicts.add(Level::kFinding, place, std::move(scaled));
  } else if (line.partial.size() >= kFewestRepeats) {
    verdicts.add(Level::kSuspicion, place, {Breach::kClipsPartialSum, line.partial.size(), line.updates.size()});
  }
}

// Whether it changed a gradient, and an update followed without any op reading that.
bool is_never_read(const Training& training, const Op& change) {
  const Trace& trace = training.trace;
  const auto step_ops = ops_of_step(trace, change.step);
  if (step_ops.empty()) return false;
  const Value* const clipped = first_output(trace, change);
  const auto is_it = [&](const Value* value) {
    return value != nullptr && clipped != nullptr && value->storage == clipped->storage;
  };
  const auto update =
      std::ranges::lower_bound(training.updates, change.id, {}, [](const Update& one) { return one.event->after_op; });
  const bool is_gradient = std::ranges::any_of(training.parameters, [&](const Parameter& parameter) {
    return std::ranges::any_of(parameter.gradients, is_it, &Gradient::value);
  });
  return is_gradient && update != training.updates.end() && update->event->step == change.step &&
         std::ranges::none_of(training.ops_between(change.id, step_ops.back().id), [&](const Op& op) {
           return std::ranges::any_of(
               op.inputs, [&](const Port& port) { return reads(port.access) && is_it(trace.find_value(port.value)); });
         });
}

// The norm that it returns may be all that the program wants.
bool is_measuring(const Training& training, StackId call, const ClipLine& line) {
  const Trace& trace = training.trace;
  return std::ranges::any_of(ops_of_step(trace, line.first->step), [&](const Op& op) {
    const Value* const input = trace.meaning(op).reads_number() ? first_input(trace, op) : nullptr;
    const Op* const maker = input == nullptr || training.code.clips(op) ? nullptr : trace.find_op(input->op);
    return maker != nullptr && training.code.clips(*maker) && training.code.clipping_call(*maker) == call;
  });
}

}  // namespace

void check_clipping(const Training& training, Verdicts& verdicts) {
  if (training.updates.size() < kFewestRepeats || training.passes.empty()) return;
  ClipLines lines = find_clip_lines(training);
  if (lines.empty()) return;
  add_uses(training, lines);
  if (std::ranges::any_of(lines, [](const auto& line) { return line.second.updates.empty(); }))
    add_late_calls(training, lines);
  for (const auto& [call, line] : lines) {
    if (line.first == nullptr || line.has_no_limit || line.calls.size() < kFewestRepeats) continue;
    const OpPlace place = locate(training.trace, *line.first);
    if (!line.updates.empty()) {
      judge_useful_line(training, line, verdicts);
    } else if (!line.reads_tensors) {
      verdicts.add(finding_if(lines.size() == 1), place, {Breach::kClipsNothing, line.calls.size(), line.calls.size()});
    } else if (line.change != nullptr && line.late_calls.size() * 2 >= line.calls.size()) {
      verdicts.add(finding_if(!is_measuring(training, call, line)), place,
                   {Breach::kClipsAfterStep, line.late_calls.size(), line.calls.size()});
    } else if (line.change != nullptr && is_never_read(training, *line.change)) {
      verdicts.add(Level::kSuspicion, place, {Breach::kClipsUnused, line.calls.size(), line.calls.size()});
    }
  }
}

}  // namespace opscope::laws
