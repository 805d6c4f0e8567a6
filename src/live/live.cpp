#include "live/live.h"

#include <fmt/core.h>

#include <mutex>

#include "base/error.h"
#include "base/rank.h"
#include "live/live_listener.h"
#include "record/recorder.h"
#include "report/op_text.h"

namespace opscope::live {
namespace {

// Never destroyed, since other threads may run ops while the process exits.
LiveListener& listener() {
  static auto* const instance = new LiveListener;
  return *instance;
}

// Changes the settings, and listens from then on only if they ask for it.
template <class Action>
auto change(const Action& action) {
  struct Guard {
    std::lock_guard<std::mutex> lock{listener().mutex};
    ~Guard() { active_listener = listener().is_needed() ? &listener() : nullptr; }
  } const guard;
  return action(listener());
}

}  // namespace

void set_vlog_levels(const VlogLevels& levels) {
  change([&](LiveListener& listener) { listener.log.set_levels(levels); });
}

void log(std::string_view component, int level, std::string_view text) {
  const std::lock_guard lock(listener().mutex);
  if (listener().log.level_of(component) >= level) listener().log.write_line(text);
}

void enable_checker(const CheckerConfig& config) {
  change([&](LiveListener& listener) { listener.checker.enable(config); });
}

std::uint64_t disable_checker() {
  return change([](LiveListener& listener) { return listener.checker.disable(); });
}

std::optional<DebugMode> check_thread(std::optional<DebugMode> mode) {
  return change([&](LiveListener& listener) {
    listener.checked_threads += (mode ? 1 : 0) - (LiveListener::thread_check ? 1 : 0);
    return std::exchange(LiveListener::thread_check, mode);
  });
}

void on_error(std::function<void()> notify) {
  change([&](LiveListener& listener) { listener.notify = std::move(notify); });
}

std::optional<std::string> take_error() {
  return change([](LiveListener& listener) { return listener.checker.take_error(); });
}

Numerics check_numerics(const adapter::Framework& framework, void* handle, std::string_view op, std::string_view name,
                        DebugMode mode) {
  adapter::Tensor tensor;
  const auto digest = framework.describe(handle, &tensor) ? digest_tensor(tensor, framework) : std::nullopt;
  TensorSummary summary = describe(tensor, nullptr);
  if (!digest) throw Error(fmt::format("cannot check {}: it has {}", name, statistics_text(summary)));
  summary.slot = name;
  return change([&](LiveListener& listener) { return listener.checker.check_alone(op, summary, *digest, mode); });
}

std::uint64_t add_block_rule(const BlockRule& rule) {
  return change([&](LiveListener& listener) { return listener.rules.emplace(++listener.last_id, rule).first->first; });
}

void remove_block_rule(std::uint64_t id) {
  change([&](LiveListener& listener) { listener.rules.erase(id); });
}

std::uint64_t start_counting() {
  return change([](LiveListener& listener) { return listener.counts.try_emplace(++listener.last_id).first->first; });
}

OperatorStats stop_counting(std::uint64_t id) {
  return change([&](LiveListener& listener) {
    auto entry = listener.counts.extract(id);
    return entry ? std::move(entry.mapped()) : OperatorStats();
  });
}

void write_node_stacks_to(const std::filesystem::path& file) {
  const auto rank = known_rank();
  change([&](LiveListener& listener) {
    listener.node_stacks.emplace(rank ? fmt::format("{}.{}", file.string(), *rank) : file.string());
  });
}

}  // namespace opscope::live
