// An update uses all the gradients that were made since the last one.
#include <algorithm>
#include <map>
#include <unordered_set>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

// The first that may have cleared this optimizer's gradients between two events.
const LoopEvent* clearing_between(const LoopEvent* from, const LoopEvent* to, OptimizerId optimizer) {
  for (const LoopEvent* event = from; event < to; ++event) {
    if (event->kind == LoopEventKind::kClear && (event->optimizer == 0 || event->optimizer == optimizer)) return event;
  }
  return nullptr;
}

// Some optimizers clear the gradients themselves, once they have used them.
bool had_no_gradient(const Trace& trace, const Use& use) {
  if (use.gradient == nullptr) return is_unchanged(trace, use.before, use.after);
  return is_all_zero(trace, use.gradient) &&
         (is_unchanged(trace, use.before, use.after) || use.gradient->op <= use.after->op);
}

struct OptimizerRecord {
  std::set<const Update*> updates;
  bool had_gradient = false;
  std::vector<std::string> starved;  // its parameters that got gradients all the same
  const Pass* first_pass = nullptr;
};

std::map<OptimizerId, OptimizerRecord> records_of_optimizers(const Training& training) {
  std::map<OptimizerId, OptimizerRecord> records;
  for (const Parameter& parameter : training.parameters) {
    for (const Use& use : parameter.uses) {
      OptimizerRecord& record = records[use.state->optimizer];
      if (record.had_gradient) continue;
      record.updates.insert(use.update);
      record.had_gradient = !had_no_gradient(training.trace, use);
    }
  }
  for (const Parameter& parameter : training.parameters) {
    if (parameter.holder == nullptr || parameter.gradients.size() < kFewestRepeats) continue;
    OptimizerRecord& record = records[parameter.holder->uses.front().state->optimizer];
    if (record.had_gradient || !is_finite_nonzero(training.trace, parameter.gradients.back().value)) continue;
    record.starved.push_back(training.name_of(parameter));
    record.first_pass = parameter.gradients.front().pass;
  }
  return records;
}

// Returns whether some optimizer never saw a gradient.
bool check_empty_updates(const Training& training, Verdicts& verdicts) {
  bool has_found = false;
  for (auto& [optimizer, record] : records_of_optimizers(training)) {
    if (record.had_gradient || record.updates.size() < kFewestRepeats) continue;
    // Master weights get no gradient from backward. That their own optimizer dropped some shows that they had any.
    const LoopEvent* const last = (*record.updates.rbegin())->event;
    const Pass* const last_pass = training.pass_at(last->after_op);
    const LoopEvent* const own = last_pass == nullptr ? nullptr : clearing_between(last_pass->event, last, optimizer);
    if (record.starved.empty() && (own == nullptr || own->optimizer == 0 || own->count == 0)) continue;
    const Pass* const pass = record.first_pass != nullptr ? record.first_pass : training.passes.data();
    const auto next = std::ranges::upper_bound(record.updates, pass->event, {}, &Update::event);
    if (next == record.updates.end()) continue;
    const LoopEvent& update = *(*next)->event;
    const LoopEvent* const clear = clearing_between(pass->event, &update, optimizer);
    // An update that comes before any pass is in the wrong place, wherever the gradients are cleared.
    const bool is_early = (*record.updates.begin())->event < pass->event;
    BrokenLaw evidence{is_early ? Breach::kStepBeforeBackward : Breach::kClearedBeforeStep, record.updates.size(),
                       record.updates.size()};
    evidence.parameters = std::move(record.starved);
    const bool blames_clear = clear != nullptr && !is_early;
    evidence.related = training.locate(blames_clear ? update : *pass->event);
    verdicts.add(Level::kFinding, training.locate(blames_clear ? *clear : *(*record.updates.begin())->event),
                 std::move(evidence));
    has_found = true;
  }
  return has_found;
}

// What became of one pass's gradients.
struct Fate {
  bool is_used = false;
  const Update* update = nullptr;  // that should have had them
  std::vector<const Value*> unused;
};

bool is_dropped(const Training& training, const Parameter& parameter, const Gradient& gradient, const Use& use) {
  if (!is_finite_nonzero(training.trace, gradient.value)) return false;
  const LoopEvent* const update = use.update->event;
  if (parameter.holder == &parameter)
    return use.chain.oldest != 0 && !use.chain.is_carried && training.pass_at(use.chain.oldest) > gradient.pass;
  const LoopEvent* const clear = clearing_between(gradient.pass->event, update, update->optimizer);
  return clear != nullptr && clear->count != 0;
}

std::vector<Fate> fates_of_passes(const Training& training) {
  std::vector<Fate> fates(training.passes.size());
  for (const Parameter& parameter : training.parameters) {
    const std::span<const Use> uses = parameter.holder != nullptr ? parameter.holder->uses : std::span<const Use>();
    auto use = uses.begin();
    const bool is_trained_otherwise =
        uses.empty() && parameter.gradients.size() > 1 && !never_changes(training.trace, parameter);
    for (const Gradient& gradient : parameter.gradients) {
      Fate& fate = fates[static_cast<std::size_t>(gradient.pass - training.passes.data())];
      while (use != uses.end() && use->update->event < gradient.pass->event) ++use;
      if (fate.is_used) continue;
      const bool has_update = use != uses.end() && use->state->step == gradient.pass->event->step;
      if (has_update && is_dropped(training, parameter, gradient, *use)) {
        fate.update = use->update;
      } else if (is_trained_otherwise || (has_update && !is_all_zero(training.trace, gradient.value))) {
        fate.is_used = true;
      }
      fate.unused.push_back(gradient.value);
    }
  }
  return fates;
}

// As an adversarial attack does, a line search, or a method that looks ahead.
bool program_reads(const Training& training, const Pass& pass, const Fate& fate) {
  std::unordered_set<StorageId> storages;
  for (const Value* gradient : fate.unused) storages.insert(gradient->storage);
  const OpId end = &pass == &training.passes.back() ? fate.update->event->after_op : (&pass + 1)->event->after_op;
  return std::ranges::any_of(training.ops_between(pass.last_op, end), [&](const Op& op) {
    const bool is_routine = op.phase == Phase::kBackward || training.code.clips(op) ||
                            training.trace.meaning(op).role == OpRole::kLossScaling;
    return !is_routine && std::ranges::any_of(op.inputs, [&](const Port& port) {
      const Value* const value = reads(port.access) ? training.trace.find_value(port.value) : nullptr;
      return value != nullptr && storages.contains(value->storage);
    });
  });
}

void check_dropped_passes(const Training& training, Verdicts& verdicts) {
  struct Line {
    std::uint64_t passes = 0;
    std::uint64_t used = 0;
    std::vector<std::pair<const Pass*, const Update*>> dropped;
  };
  std::map<StackId, Line> lines;
  const std::vector<Fate> fates = fates_of_passes(training);
  for (std::size_t i = 0; i < fates.size(); ++i) {
    const Pass& pass = training.passes[i];
    Line& line = lines[pass.event->stack];
    ++line.passes;
    line.used += fates[i].is_used ? 1 : 0;
    if (!fates[i].is_used && fates[i].update != nullptr && !program_reads(training, pass, fates[i]))
      line.dropped.emplace_back(&pass, fates[i].update);
  }
  for (const auto& [stack, line] : lines) {
    // Programs skip a bad batch now and then, and warm up before they train.
    if (line.dropped.size() * 3 < line.passes || line.dropped.front().second == line.dropped.back().second) continue;
    const auto [pass, update] = line.dropped.front();
    const LoopEvent* const clear = clearing_between(pass->event, update->event, update->event->optimizer);
    BrokenLaw evidence{Breach::kClearedBetweenPasses, line.dropped.size(), line.passes};
    evidence.related = training.locate(*update->event);
    verdicts.add(finding_if(line.used != 0), training.locate(clear != nullptr ? *clear : *pass->event),
                 std::move(evidence));
  }
}

}  // namespace

void check_lost_gradients(const Training& training, Verdicts& verdicts) {
  if (!training.passes.empty() && !check_empty_updates(training, verdicts)) check_dropped_passes(training, verdicts);
}

}  // namespace opscope::laws
