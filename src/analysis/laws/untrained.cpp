// What gets a gradient is trained, and what is trained is used.
#include <algorithm>
#include <unordered_map>

#include "analysis/laws/laws.h"

namespace opscope::laws {
namespace {

constexpr std::size_t kFewestGradients = 3;

// What the ops tell of a parameter's storage.
struct Life {
  const Op* birth = nullptr;
  const Op* reader = nullptr;  // the last in a forward pass
  bool is_declared = false;    // as an nn.Parameter
};

std::unordered_map<StorageId, Life> lives_of(const Training& training, std::span<const Parameter* const> parameters) {
  const Trace& trace = training.trace;
  std::unordered_map<StorageId, Life> lives;
  OpId end = 0;
  for (const Parameter* parameter : parameters) {
    lives[parameter->value->storage];
    end = std::max(end, parameter->gradients.front().pass->event->after_op);
  }
  for (const Op& op : training.ops_between(0, end)) {
    const Value* const input = first_input(trace, op);
    const Value* const output = first_output(trace, op);
    if (output != nullptr && op.phase != Phase::kBackward) {
      Life& life = lives[output->storage];
      // Moving a model to a device or a type makes no new parameter.
      if (life.birth == nullptr && input != nullptr && trace.meaning(op).role == OpRole::kCast)
        life = Life(lives[input->storage]);
      if (life.birth == nullptr && output->origin != Origin::kView) life.birth = &op;
      life.is_declared |= training.code.makes_parameter(op);
    }
    for (const Port& port : op.created_node != 0 ? op.inputs : std::span<const Port>()) {
      const Value* const value = trace.find_value(port.value);
      if (const auto life = value == nullptr ? lives.end() : lives.find(value->storage); life != lives.end())
        life->second.reader = &op;
    }
  }
  return lives;
}

bool is_untrained(const Training& training, const Parameter& parameter) {
  const std::vector<Gradient>& all = parameter.gradients;
  return parameter.holder == nullptr && parameter.label != nullptr && all.size() >= kFewestGradients &&
         all.front().pass->event->step + 1 < all.back().pass->event->step && never_changes(training.trace, parameter) &&
         is_finite_nonzero(training.trace, all.back().value);
}

class UntrainedJudge {
 public:
  UntrainedJudge(const Training& training, std::span<const Parameter* const> untrained)
      : training_(training), built_(training.events(LoopEventKind::kNewOptimizer)) {
    std::set<TextId> names{0};
    for (const Parameter* parameter : untrained) names.insert(parameter->label->name);
    for (const Parameter& parameter : training.parameters) {
      if (parameter.uses.empty()) {
        trains_some_ |= parameter.gradients.size() > 1 && !never_changes(training.trace, parameter);
      } else if (parameter.uses.back().gradient != nullptr) {
        trains_some_ = true;
      } else if (parameter.gradients.empty() || (parameter.label != nullptr && parameter.label->name != 0)) {
        // It is no part of a model that runs, or its place in the model has gone to another.
        orphans_ += names.contains(parameter.label == nullptr ? 0 : parameter.label->name) ? 1 : 0;
      }
    }
  }

  void judge(const Parameter& parameter, const Life& life, Verdicts& verdicts) const {
    const Trace& trace = training_.trace;
    // Inputs get gradients too.
    if (parameter.label->name == 0 && !life.is_declared) return;
    const Pass& pass = *parameter.gradients.front().pass;
    BrokenLaw evidence{
        .count = parameter.gradients.size(), .total = orphans_, .parameters = {training_.name_of(parameter)}};
    const LoopEvent* const optimizer = optimizer_of(pass);
    const auto add = [&](Breach breach, Level level, OpPlace place) {
      evidence.breach = breach;
      place.step = pass.event->step;
      if (optimizer != nullptr) evidence.related = training_.locate(*optimizer);
      verdicts.add(level, std::move(place), std::move(evidence));
    };
    const OpPlace backward = training_.locate(*pass.event);
    const OpPlace birth = life.birth != nullptr ? locate(trace, *life.birth) : backward;
    const bool is_late = optimizer != nullptr && life.birth != nullptr && life.birth->id > optimizer->after_op;
    const bool is_lost = orphans_ != 0 || !trains_some_;
    // FSDP makes the tensor that is used within the forward pass, from a shard that has replaced the parameter.
    if (is_late && is_lost && life.birth->module == 0) return add(Breach::kReplaced, Level::kFinding, birth);
    if (!trains_some_ && orphans_ != 0 && optimizer != nullptr)
      return add(Breach::kOtherModel, Level::kFinding, training_.locate(*optimizer));
    // A teacher or a critic that only judges.
    if (life.reader != nullptr && trace.mode_of(*life.reader) == ModuleMode::kEvaluation) return;
    const bool is_hidden = life.reader != nullptr && trace.modules[life.reader->module].is_unregistered;
    if (is_hidden || parameter.label->name == 0) return add(Breach::kUnregistered, finding_if(is_hidden), birth);
    if (has_idle_optimizer()) return add(Breach::kIdleOptimizer, Level::kSuspicion, backward);
    if (is_late) return add(Breach::kReplaced, Level::kSuspicion, birth);
    add(Breach::kLeftOut, Level::kSuspicion, optimizer != nullptr ? training_.locate(*optimizer) : backward);
  }

 private:
  const LoopEvent* optimizer_of(const Pass& pass) const {
    const auto next = std::ranges::upper_bound(built_, pass.event);
    return next == built_.begin() ? nullptr : *std::prev(next);
  }

  // A wrapper and what it wraps are built by one line.
  bool has_idle_optimizer() const {
    std::set<FrameId> lines;
    for (const LoopEvent* event : built_) lines.insert(line_of(training_.trace, Op{.stack = event->stack}));
    return lines.size() >= training_.trace.optimizers.size();
  }

  const Training& training_;
  std::vector<const LoopEvent*> built_;
  std::uint64_t orphans_ = 0;
  bool trains_some_ = false;
};

void check_made_in_forward(const Training& training, Verdicts& verdicts) {
  std::unordered_map<TextId, std::vector<const Parameter*>> by_name;
  for (const Parameter& parameter : training.parameters) {
    if (parameter.holder == nullptr && parameter.gradients.size() == 1 && parameter.label != nullptr &&
        parameter.label->name != 0)
      by_name[parameter.label->name].push_back(&parameter);
  }
  std::vector<const Parameter*> firsts;
  for (const auto& [name, all] : by_name) {
    if (all.front()->gradients.front().pass->event->step + kFewestGradients <=
        all.back()->gradients.front().pass->event->step)
      firsts.push_back(all.front());
  }
  if (firsts.empty()) return;
  std::ranges::sort(firsts);
  const auto lives = lives_of(training, firsts);
  for (const Parameter* parameter : firsts) {
    // A copy of the model for each task is made outside its forward pass, and has no new random values.
    const Life& life = lives.at(parameter->value->storage);
    if (life.birth == nullptr || life.birth->module == 0 || !life.is_declared ||
        training.trace.kind(*life.birth) != OpKind::kAllocate)
      continue;
    verdicts.add(Level::kFinding, locate(training.trace, *life.birth),
                 {.breach = Breach::kMadeInForward,
                  .count = by_name[parameter->label->name].size(),
                  .parameters = {training.name_of(*parameter)}});
  }
}

}  // namespace

void check_untrained(const Training& training, Verdicts& verdicts) {
  const auto is_trained_by_hand = [&](const Parameter& parameter) {
    return parameter.gradients.size() > 1 && parameter.label != nullptr && parameter.label->name != 0 &&
           !never_changes(training.trace, parameter);
  };
  if (training.updates.size() < kFewestRepeats && std::ranges::none_of(training.parameters, is_trained_by_hand)) return;
  check_made_in_forward(training, verdicts);
  // The model's own copy of master weights that do not move is not to blame.
  if (verdicts.has(Breach::kClearedBeforeStep) || verdicts.has(Breach::kZeroRate)) return;
  std::vector<const Parameter*> untrained;
  for (const Parameter& parameter : training.parameters) {
    if (!is_untrained(training, parameter)) continue;
    // A master weight may take many updates to move its rounded copy, which is written all the same.
    const bool is_written = parameter.gradients.front().parameter != parameter.gradients.back().parameter;
    const Op* const writer = training.trace.find_op(parameter.gradients.back().parameter->op);
    if (!is_written || writer == nullptr || writer->phase != Phase::kOptimizer) untrained.push_back(&parameter);
  }
  if (untrained.empty()) return;
  const auto lives = lives_of(training, untrained);
  const UntrainedJudge judge(training, untrained);
  for (const Parameter* parameter : untrained) judge.judge(*parameter, lives.at(parameter->value->storage), verdicts);
}

}  // namespace opscope::laws
