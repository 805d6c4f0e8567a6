#pragma once

#include <map>
#include <mutex>
#include <set>
#include <span>

#include "live/checker.h"
#include "live/thread_view.h"
#include "live/verbose_log.h"
#include "record/listener.h"

namespace opscope::live {

// Hands each op and autograd node to whatever is switched on.
// Its lock is taken under the recorder's, so it never calls the recorder while it holds that.
struct LiveListener final : Listener {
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

  static inline thread_local std::optional<DebugMode> thread_check;

  bool is_needed() const;

  void begin_op(Recorder& recorder, const ThreadState& thread, const adapter::OpStart& start) override;
  void end_op(Recorder& recorder, const ThreadState& thread, const adapter::OpEnd& end) override;
  void begin_node(Recorder& recorder, const ThreadState& thread, const adapter::NodeStart& start) override;
  void end_step(std::uint64_t step, StepSignal signal) override;

 private:
  void apply_rules(const NodeKey& key, BlockRule& applied) const;
  void count(const OpenCall& open, std::span<const adapter::Tensor> outputs);
  void write_stack(const Call& call, LogFile& file);
};

}  // namespace opscope::live
