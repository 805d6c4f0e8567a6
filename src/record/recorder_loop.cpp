// What the recorder does for calls in the training loop that may run no op.
#include <tuple>

#include "record/recorder.h"

namespace opscope {
namespace {

// These wait for the next step that is recorded.
bool has_lasting_effect(LoopEventKind kind) {
  return kind == LoopEventKind::kNewOptimizer || kind == LoopEventKind::kEvaluation ||
         kind == LoopEventKind::kReplication;
}

}  // namespace

void Recorder::note_loop_event(ThreadState& thread, LoopEvent event, std::string_view type) {
  // A pass within a pass is part of a recomputation.
  if (event.kind == LoopEventKind::kBackward && !thread.nodes.empty()) return;
  if (options_.watches || (!has_lasting_effect(event.kind) && !step_is_recorded())) return;
  const Site site = capture_site(thread);
  if (site.suppressed) return;
  transact([&] {
    // A process that runs no op leaves no folder.
    const bool is_recorded = step_is_selected() && last_op_ != 0;
    if (!is_recorded && !has_lasting_effect(event.kind)) return;
    event.after_op = last_op_;
    event.stack = site.stack;
    event.type = symbols_.text(type);
    std::erase_if(waiting_events_, [&](const LoopEvent& other) {
      return std::tie(other.kind, other.stack, other.type) == std::tie(event.kind, event.stack, event.type);
    });
    waiting_events_.push_back(event);
    if (!is_recorded) return;
    for (LoopEvent& waiting : waiting_events_) {
      waiting.step = clock_.step();
      writer_.add(waiting);
    }
    waiting_events_.clear();
  });
}

}  // namespace opscope
