// The process's one active recorder, and the function table through which an adapter reaches it.
#pragma once

#include <exception>
#include <memory>

#include "opscope/adapter.h"
#include "record/recorder.h"

namespace opscope {

const adapter::Core& core_table();

void activate(std::shared_ptr<Recorder> recorder);
bool is_recording() noexcept;  // never in a forked child

// Finishes the active recording, if there is one. Warns rather than throws.
void deactivate(Outcome outcome, std::string_view message) noexcept;

struct Attachment {
  std::shared_ptr<Recorder> recorder;
  ThreadState thread;
};

// The calling thread's hold on the active recorder, or null.
Attachment* attach();
Attachment* existing_attachment() noexcept;  // null also if the thread has not called the recorder yet

// Calls action(recorder, thread) if a recording is active. A failure ends the recording and never the program.
template <class Action>
void with_recorder(const Action& action) noexcept {
  try {
    if (Attachment* const attachment = attach()) action(*attachment->recorder, attachment->thread);
  } catch (const std::exception& error) {
    deactivate(Outcome::kRecorderFailed, error.what());
  }
}

}  // namespace opscope
