// What the recorder does for calls in the training loop that may run no op.
#include "record/recorder.h"

namespace opscope {

void Recorder::note_loop_event(ThreadState& thread, LoopEvent event, std::string_view type) {
  // A pass within a pass is part of a recomputation.
  if (event.kind == LoopEventKind::kBackward && !thread.nodes.empty()) return;
  const Site site = capture_site(thread);
  if (site.suppressed) return;
  transact([&] {
    // A process that runs no op leaves no folder.
    if (!step_is_selected() || last_op_ == 0) return;
    event.step = clock_.step();
    event.after_op = last_op_;
    event.stack = site.stack;
    event.type = symbols_.text(type);
    writer_.add(event);
  });
}

}  // namespace opscope
