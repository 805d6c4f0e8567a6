// Lets the live log and the checker see each op as it is recorded.
#pragma once

#include <atomic>
#include <string_view>

#include "opscope/adapter.h"
#include "record/thread_state.h"

namespace opscope {

class Recorder;

// Each call comes after the recorder's own, on the op's thread. A failure ends the recording and not the program.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual void begin_op(Recorder& recorder, const ThreadState& thread, const adapter::OpStart& start) = 0;
  virtual void end_op(Recorder& recorder, const ThreadState& thread, const adapter::OpEnd& end) = 0;
  virtual void begin_node(Recorder& recorder, const ThreadState& thread, const adapter::NodeStart& start) = 0;

  // Called under the recorder's lock.
  virtual void end_step(std::uint64_t step, StepSignal signal) = 0;
};

// Null while nobody listens. It must last for good, and stays as recordings come and go.
extern std::atomic<Listener*> active_listener;

inline Listener* listener() { return active_listener.load(std::memory_order_acquire); }

}  // namespace opscope
