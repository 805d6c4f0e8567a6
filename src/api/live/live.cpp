#include "api/live/live.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>
#include <set>
#include <unordered_map>

#include "api/live/checker.h"
#include "api/live/verbose_log.h"
#include "api/rank.h"
#include "base/error.h"
#include "record/listener.h"
#include "record/recorder.h"
#include "report/graph/graph_report.h"
#include "report/op_text.h"
#include "report/text.h"

namespace opscope::live {
namespace {

struct OpenCall {
  const adapter::OpType* type = nullptr;  // null if nobody listened at its start
  const OpPlace* site = nullptr;
  int level = 0;
  std::optional<DebugMode> check;
  DType input_dtype = DType::kOther;  // the first that is floating-point
};

struct OpenRun {
  NodeId id = 0;
  std::string name;
  BlockRule rule;
};

// What is kept for one thread within one recording. Both lists are indexed by depth, as the recorder's own are.
struct Watched {
  std::uint64_t attachment = 0;
  std::unordered_map<std::uint64_t, OpPlace> sites;
  std::vector<OpenCall> calls;
  std::vector<OpenRun> runs;

  static Watched& of(const ThreadState& thread) {
    thread_local Watched watched;
    if (watched.attachment != thread.id) watched = {thread.id};
    return watched;
  }

  // The node at this depth, counted from 1, if it was seen to begin.
  const OpenRun* run_at(const ThreadState& thread, std::size_t depth) const {
    return depth != 0 && depth <= runs.size() && runs[depth - 1].id == thread.nodes[depth - 1].id ? &runs[depth - 1]
                                                                                                  : nullptr;
  }

  const OpPlace& look_up(Recorder& recorder, Site site) {
    const auto [entry, is_new] = sites.try_emplace(std::uint64_t{site.stack} << 32 | site.module);
    if (is_new)
      recorder.with_symbols([&, &place = entry->second](const Symbols& symbols) { fill(place, symbols, site); });
    return entry->second;
  }

  static void fill(OpPlace& place, const Symbols& symbols, Site site) {
    place.module = symbols.text_of(symbols.module_of(site.module).path);
    place.module_type = symbols.text_of(symbols.module_of(site.module).type);
    place.root_type = symbols.text_of(symbols.module_of(site.module).root_type);
    for (StackId id = site.stack; id != 0; id = symbols.stack_of(id).caller) {
      const Frame& frame = symbols.frame_of(symbols.stack_of(id).frame);
      place.stack.push_back({std::string(symbols.text_of(frame.file)), frame.line,
                             std::string(symbols.text_of(frame.function)), std::string(symbols.text_of(frame.source)),
                             frame.owner});
    }
  }
};

thread_local std::optional<DebugMode> thread_check;

// Its lock is taken under the recorder's, so it never calls the recorder while it holds that.
struct Watch final : Listener {
  std::mutex mutex;
  VerboseLog log;
  Checker checker;
  std::function<void()> notify;
  std::size_t checked_threads = 0;
  std::uint64_t last_id = 0;
  std::map<std::uint64_t, BlockRule> rules;  // an inner block ends, and so comes, first
  std::map<std::uint64_t, OperatorStats> counts;
  std::optional<LogFile> node_stacks;
  std::set<std::string, std::less<>> nodes_written;

  bool is_needed() const {
    return log.is_on() || checker.is_on() || checker.has_error() || checked_threads != 0 || !rules.empty() ||
           !counts.empty() || node_stacks;
  }

  void begin_op(Recorder& recorder, const ThreadState& thread, const adapter::OpStart& start) override {
    Watched& watched = Watched::of(thread);
    const OpenOp& op = thread.ops[thread.open_ops - 1];
    watched.calls.resize(thread.open_ops);
    watched.calls.back() = {};
    if (op.site.suppressed) return;
    OpenCall& open = watched.calls.back() = {start.type, &watched.look_up(recorder, op.site)};
    const std::span inputs(start.tensors, start.tensor_count);
    const auto floating = std::ranges::find_if(inputs, is_floating, &adapter::Tensor::dtype);
    if (floating != inputs.end()) open.input_dtype = floating->dtype;
    const OpenRun* const run = watched.run_at(thread, thread.nodes.size());
    const BlockRule rule = run != nullptr ? run->rule : BlockRule{};
    const Call call = call_of(open, op, run);

    const std::lock_guard lock(mutex);
    open.level = rule.vlog_level ? *rule.vlog_level : log.level_of(call);
    open.check = checker.mode_for(call, thread_check ? thread_check : rule.check);
    if (open.level > 0) log.begin_op(call, open.level, start, recorder.framework());
  }

  void end_op(Recorder& recorder, const ThreadState& thread, const adapter::OpEnd& end) override {
    Watched& watched = Watched::of(thread);
    if (thread.open_ops >= watched.calls.size()) return;
    const OpenCall open = std::exchange(watched.calls[thread.open_ops], {});
    if (open.type == nullptr) return;
    const OpenOp& op = thread.ops[thread.open_ops];
    const std::span outputs(end.outputs, end.output_count);
    const bool has_values = op.kind != OpKind::kView && op.kind != OpKind::kAllocate && op.kind != OpKind::kCollective;
    std::vector<TensorSummary> results;
    for (std::size_t i = 0; open.check && has_values && i < outputs.size(); ++i) {
      if (!is_floating(outputs[i].dtype)) continue;
      const bool is_digested = op.selected && thread.digests[i];
      results.push_back(describe(outputs[i], open.type));
      results.back().digest = is_digested ? thread.digests[i] : digest_tensor(outputs[i], recorder.framework());
    }

    const std::lock_guard lock(mutex);
    if (open.level > 0) log.end_op(open.level, *open.type, end, op.first_sequence, recorder.framework());
    const Call call = call_of(open, op, watched.run_at(thread, thread.nodes.size()));
    for (TensorSummary& result : results) checker.check(call, open.check.value_or(DebugMode{}), std::move(result));
    if (checker.has_error() && notify && thread.nodes.empty()) notify();
    if (!counts.empty()) count(open, outputs);
  }

  void begin_node(Recorder& recorder, const ThreadState& thread, const adapter::NodeStart& start) override {
    Watched& watched = Watched::of(thread);
    const std::size_t depth = thread.nodes.size();
    const OpPlace& site = watched.look_up(recorder, thread.nodes.back().forward_site);
    const Call call{&site, start.name, {}, recorder.step(), Phase::kBackward};
    // A leaf's node goes with the one before it, and a nested pass with the node that started it.
    const bool follows_user = start.node.leaf != nullptr && depth <= watched.runs.size();
    const OpenRun* const model = follows_user ? &watched.runs[depth - 1] : watched.run_at(thread, depth - 1);
    OpenRun run{thread.nodes.back().id, start.name, model != nullptr ? model->rule : BlockRule{}};

    const std::lock_guard lock(mutex);
    if (start.node.leaf == nullptr)
      apply_rules({static_cast<std::uint32_t>(start.node.thread), start.node.sequence}, run.rule);
    const int level = run.rule.vlog_level ? *run.rule.vlog_level : log.level_of(call);
    if (level > 0) log.begin_node(call, level, start);
    if (node_stacks) write_stack(call, *node_stacks);
    watched.runs.resize(depth);
    watched.runs.back() = std::move(run);
  }

  void end_step(std::uint64_t step, StepSignal signal) override {
    constexpr std::string_view kSignals[] = {"optimizer.step()", "scaler.update()", "backward()", "opscope.step()"};
    live::log("opscope.steps", 1, fmt::format("step {} ended at {}", step, kSignals[static_cast<std::size_t>(signal)]));
  }

  static Call call_of(const OpenCall& open, const OpenOp& op, const OpenRun* run) {
    return {open.site, open.type->name, run != nullptr ? std::string_view(run->name) : "", op.record.step,
            op.record.phase};
  }

  void apply_rules(const NodeKey& key, BlockRule& applied) const {
    for (const auto& [id, rule] : std::views::reverse(rules)) {
      if (rule.vlog_level && rule.nodes.contains(key)) applied.vlog_level = rule.vlog_level;
      if (rule.check && rule.nodes.contains(key)) applied.check = rule.check;
    }
  }

  void count(const OpenCall& open, std::span<const adapter::Tensor> outputs) {
    std::vector<DType> dtypes;
    for (const adapter::Tensor& output : outputs) dtypes.push_back(output.dtype);
    dtypes.push_back(open.input_dtype);
    for (auto& [id, stats] : counts) stats.add(open.type->name, dtypes);
  }

  void write_stack(const Call& call, LogFile& file) {
    const std::string module = call.site->module.empty() ? "" : " in " + module_text(*call.site);
    const std::string stack = call.site->stack.empty() ? "  no stack was collected: its forward pass ran unrecorded\n"
                                                       : traceback_text(call.site->stack, "  ");
    const auto [entry, is_new] = nodes_written.insert(fmt::format("{}{}:\n{}\n", printable(call.name), module, stack));
    if (is_new) file.write(*entry);
  }
};

// Never destroyed, since other threads may run ops while the process exits.
Watch& watch() {
  static auto* const instance = new Watch;
  return *instance;
}

// Changes the settings, and listens from then on only if they ask for it.
template <class Action>
auto change(const Action& action) {
  struct Guard {
    std::lock_guard<std::mutex> lock{watch().mutex};
    ~Guard() { active_listener = watch().is_needed() ? &watch() : nullptr; }
  } const guard;
  return action(watch());
}

}  // namespace

void set_vlog_levels(const VlogLevels& levels) {
  change([&](Watch& watch) { watch.log.set_levels(levels); });
}

void log(std::string_view component, int level, std::string_view text) {
  const std::lock_guard lock(watch().mutex);
  if (watch().log.level_of(component) >= level) watch().log.write_line(text);
}

void enable_checker(const CheckerConfig& config) {
  change([&](Watch& watch) { watch.checker.enable(config); });
}

std::uint64_t disable_checker() {
  return change([](Watch& watch) { return watch.checker.disable(); });
}

std::optional<DebugMode> check_thread(std::optional<DebugMode> mode) {
  return change([&](Watch& watch) {
    watch.checked_threads += (mode ? 1 : 0) - (thread_check ? 1 : 0);
    return std::exchange(thread_check, mode);
  });
}

void on_error(std::function<void()> notify) {
  change([&](Watch& watch) { watch.notify = std::move(notify); });
}

std::optional<std::string> take_error() {
  return change([](Watch& watch) { return watch.checker.take_error(); });
}

Numerics check_numerics(const adapter::Framework& framework, void* handle, std::string_view op, std::string_view name,
                        DebugMode mode) {
  adapter::Tensor tensor;
  const auto digest = framework.describe(handle, &tensor) ? digest_tensor(tensor, framework) : std::nullopt;
  TensorSummary summary = describe(tensor, nullptr);
  if (!digest) throw Error(fmt::format("cannot check {}: it has {}", name, statistics_text(summary)));
  summary.slot = name;
  return change([&](Watch& watch) { return watch.checker.check_alone(op, summary, *digest, mode); });
}

std::uint64_t add_block_rule(const BlockRule& rule) {
  return change([&](Watch& watch) { return watch.rules.emplace(++watch.last_id, rule).first->first; });
}

void remove_block_rule(std::uint64_t id) {
  change([&](Watch& watch) { watch.rules.erase(id); });
}

std::uint64_t start_counting() {
  return change([](Watch& watch) { return watch.counts.try_emplace(++watch.last_id).first->first; });
}

OperatorStats stop_counting(std::uint64_t id) {
  return change([&](Watch& watch) {
    auto entry = watch.counts.extract(id);
    return entry ? std::move(entry.mapped()) : OperatorStats();
  });
}

void write_node_stacks_to(const std::filesystem::path& file) {
  const auto rank = known_rank();
  change([&](Watch& watch) {
    watch.node_stacks.emplace(rank ? fmt::format("{}.{}", file.string(), *rank) : file.string());
  });
}

}  // namespace opscope::live
