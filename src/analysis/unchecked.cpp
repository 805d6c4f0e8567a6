#include "analysis/unchecked.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "trace/folder.h"

namespace opscope {
namespace {

struct ResultCounts {
  std::uint64_t checked = 0;
  std::uint64_t unchecked = 0;

  bool are_all_unchecked() const { return checked == 0 && unchecked != 0; }
};

bool may_hold_nan(const Trace& trace, const Layout& layout) {
  return is_floating(layout.dtype) || (layout.dtype == DType::kOther && trace.text(layout.special) != "quantized");
}

bool has_no_values(const Trace& trace, const Layout& layout) {
  return trace.text(layout.device) == "meta" || trace.text(layout.special) == "fake";
}

using UncheckedKind = std::pair<WarningKind, std::string_view>;

// Nothing for those that need no statistics: zeros that take no memory, and a storage that has been freed.
std::optional<UncheckedKind> kind_without_statistics(const Trace& trace, const Layout& layout) {
  const std::string_view special = trace.text(layout.special);
  const std::string_view device = trace.text(layout.device);
  if (special == "lazy" || (special.empty() && (device == "cpu" || device.empty()))) return std::nullopt;
  return special.empty() ? UncheckedKind{WarningKind::kUncheckedDevice, device}
                         : UncheckedKind{WarningKind::kUncheckedKind, special};
}

class UncheckedFinder {
 public:
  explicit UncheckedFinder(const Trace& trace) : trace_(trace) {}

  UncheckedTensors run() && {
    for (const Value& value : trace_.values) {
      if (value.origin != Origin::kComputed || !may_hold_nan(trace_, trace_.layout(value))) continue;
      const Op* const op = trace_.find_op(value.op);
      // A collective's result is digested when it is read.
      if (op != nullptr && trace_.kind(*op) != OpKind::kCollective) visit(*op, value);
    }
    if (all_.are_all_unchecked() && counts_.empty()) counts_[{WarningKind::kUncheckedValueless, ""}] = all_.unchecked;
    UncheckedTensors result{.hides_result = all_.are_all_unchecked() || of_model_.are_all_unchecked() || hides_end()};
    for (const auto& [kind, count] : counts_) {
      result.warnings.push_back({.kind = kind.first, .counts = {count}, .text = std::string(kind.second)});
    }
    return result;
  }

 private:
  void visit(const Op& op, const Value& value) {
    const Layout& layout = trace_.layout(value);
    const bool is_model_work = op.module != 0 || op.phase != Phase::kForward;
    const auto kind = value.digest.is_known() ? std::nullopt : kind_without_statistics(trace_, layout);
    const auto tally = !kind ? &ResultCounts::checked : &ResultCounts::unchecked;
    ++(all_.*tally);
    if (op.module != 0) last_of_model_ = &value;
    // An optimizer's step count is real even if nothing else is.
    if (op.module != 0 || op.phase == Phase::kBackward) ++(of_model_.*tally);
    // A model is often built on the meta device before its weights are loaded.
    if (!kind || (has_no_values(trace_, layout) && !is_model_work)) return;
    ++counts_[*kind];
    if (!has_no_values(trace_, layout) && !may_yet_arrive(op, layout)) hidden_.insert(value.id);
  }

  // A device's digests come a few steps late.
  bool may_yet_arrive(const Op& op, const Layout& layout) const {
    constexpr std::uint64_t kMostStepsLate = 4;
    return !trace_.ending && layout.special == 0 && op.step + kMostStepsLate > trace_.ops.back().step;
  }

  bool is_hidden(ValueId id) const {
    const Value* const value = trace_.find_value(id);
    return value != nullptr && !value->digest.is_known() &&
           (hidden_.contains(id) ||
            std::ranges::any_of(value->sources, [&](ValueId source) { return hidden_.contains(source); }));
  }

  bool hides_end() const {
    if (hidden_.empty()) return false;
    const auto is_hidden_mark = [&](const Mark& mark) {
      return (mark.kind == MarkKind::kLoss || mark.kind == MarkKind::kGradient) && is_hidden(mark.value);
    };
    const auto is_hidden_state = [&](const ParameterState& state) { return is_hidden(state.parameter); };
    return std::ranges::any_of(trace_.marks, is_hidden_mark) ||
           std::ranges::any_of(trace_.parameter_states, is_hidden_state) ||
           (trace_.marks.empty() && last_of_model_ != nullptr && is_hidden(last_of_model_->id));
  }

  const Trace& trace_;
  std::map<UncheckedKind, std::uint64_t> counts_;
  std::unordered_set<ValueId> hidden_;  // those that do have values
  ResultCounts all_;
  ResultCounts of_model_;
  const Value* last_of_model_ = nullptr;
};

void add_graph_replays(const Trace& trace, UncheckedTensors& unchecked) {
  if (std::ranges::count(trace.op_meanings, OpRole::kGraphReplay, &OpMeaning::role) == 0) return;
  std::uint64_t known = 0;
  std::uint64_t unknown = 0;
  std::uint64_t hidden_ops = 0;
  for (const Op& op : trace.ops) {
    if (trace.meaning(op).role != OpRole::kGraphReplay) continue;
    ++(op.scalars.empty() ? unknown : known);
    if (!op.scalars.empty()) hidden_ops += static_cast<std::uint64_t>(op.scalars.front().bits);
  }
  if (known != 0) unchecked.warnings.push_back({.kind = WarningKind::kGraphReplays, .counts = {known, hidden_ops}});
  if (unknown != 0) unchecked.warnings.push_back({.kind = WarningKind::kUnknownGraphReplays, .counts = {unknown}});
  unchecked.hides_result |= unknown != 0 && trace.marks.empty();
}

void add_unread_tables(const Trace& trace, UncheckedTensors& unchecked) {
  std::unordered_set<StorageId> tables;
  for (const Op& op : trace.ops) {
    if (const Value* const table = unread_table(trace, op)) tables.insert(table->storage);
  }
  if (!tables.empty()) unchecked.warnings.push_back({.kind = WarningKind::kUnreadTables, .counts = {tables.size()}});
}

}  // namespace

const Value* unread_table(const Trace& trace, const Op& op) {
  if (op.inputs.empty() || trace.kind(op) != OpKind::kCompute) return nullptr;
  const Port& first = op.inputs.front();
  if (first.access != Access::kUpdate && !trace.meaning(op).has(kReadsPart)) return nullptr;
  const Value* const value = trace.find_value(first.value);
  if (value == nullptr || value->digest.is_known() || trace.is_dump()) return nullptr;
  const Layout& layout = trace.layout(*value);
  const bool is_large = trace.element_count(*value) * traits(layout.dtype).bytes >= kLargeTableBytes;
  return is_large && layout.special == 0 && trace.text(layout.device) == "cpu" ? value : nullptr;
}

UncheckedTensors find_unchecked(const Trace& trace) {
  if (trace.is_dry_run()) return {{Warning{WarningKind::kDryRun}}, true};
  UncheckedTensors unchecked = UncheckedFinder(trace).run();
  add_graph_replays(trace, unchecked);
  add_unread_tables(trace, unchecked);
  if (std::error_code ignored; std::filesystem::exists(unrecorded_training_path(trace.folder.parent_path()), ignored)) {
    unchecked.warnings.push_back({WarningKind::kUnrecordedChild});
    unchecked.hides_result |= trace.marks.empty();
  }
  return unchecked;
}

}  // namespace opscope
