// Picks, from all the scopes that RecordFunction reports, the ops that do the work: the outermost ones that are not
// merely a way to call others.
#include "observer.h"

#include <ATen/Parallel.h>
#include <ATen/record_function.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "autograd_nodes.h"
#include "backend_work.h"
#include "op_call.h"
#include "op_info.h"

namespace opscope::torch_adapter {
namespace {

const adapter::Core* observing_core = nullptr;
std::atomic<bool> is_observing = false;

struct OpenScope {
  const at::RecordFunction* scope;
  bool is_node;
};

struct ObservedThread {
  // True within a recorded op, whose inner ops are its own business, and within the observer, which may run Python.
  bool is_muted = is_communication_worker();
  std::vector<OpenScope> scopes;
  std::deque<OpCall> calls;
  std::size_t open_calls = 0;
  OpInfoCache op_infos;
  bool is_in_backend = false;
  BackendBuffers backend_buffers;
};

// A plain pointer is quicker to reach than a thread_local that has a constructor.
thread_local ObservedThread* known_thread = nullptr;

ObservedThread& observed_thread() {
  if (ObservedThread* const known = known_thread) return *known;
  thread_local ObservedThread thread;
  return *(known_thread = &thread);
}

// Returns whether the ops within the scope are to be muted.
bool enter(ObservedThread& thread, const at::RecordFunction& scope) {
  const OpInfo* const info = thread.op_infos.find(scope);
  if (info == nullptr) {
    if (begin_node(*observing_core, scope)) {
      thread.scopes.push_back({&scope, true});
    } else if (scope.seqNr() >= 0) {
      observing_core->create_node(at::RecordFunction::currentThreadId(), static_cast<std::uint64_t>(scope.seqNr()));
    }
    return false;
  }
  const auto arguments = scope.inputs();
  if (is_passed_through(*info, arguments) || arguments.size() != info->arguments.size() || at::in_parallel_region() ||
      will_be_dispatched_again(*info, arguments) || thread.backend_buffers.are_used_by(arguments)) {
    return false;
  }
  if (thread.open_calls == thread.calls.size()) thread.calls.emplace_back();
  const adapter::OpStart start = thread.calls[thread.open_calls].start(*info, arguments);
  ++thread.open_calls;
  thread.scopes.push_back({&scope, false});
  observing_core->begin_op(&start);
  thread.is_in_backend = info->calls_backend;
  return info->type.kind != OpKind::kContainer;
}

void leave(ObservedThread& thread, const at::RecordFunction& scope) {
  const bool is_node = thread.scopes.back().is_node;
  thread.scopes.pop_back();
  thread.is_in_backend = false;
  if (is_node) {
    end_node(*observing_core);
    return;
  }
  OpCall& call = thread.calls[--thread.open_calls];
  const adapter::OpEnd end = call.end(scope.outputs());
  observing_core->end_op(&end);
  call.release();
}

void give_up(ObservedThread& thread, const std::exception& error) {
  for (OpCall& call : thread.calls) call.release();
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  observing_core->fail(torch_error != nullptr ? torch_error->what_without_backtrace() : error.what());
}

std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& scope) {
  ObservedThread& thread = observed_thread();
  if (thread.is_muted || !observing_core->is_recording()) return nullptr;
  thread.is_muted = true;
  try {
    thread.is_muted = enter(thread, scope);
  } catch (const std::exception& error) {
    give_up(thread, error);
    thread.is_muted = false;
  }
  return nullptr;
}

void on_end(const at::RecordFunction& scope, at::ObserverContext* /*context*/) {
  ObservedThread& thread = observed_thread();
  const bool is_open = !thread.scopes.empty() && thread.scopes.back().scope == &scope;
  if (!is_open && !thread.is_in_backend) return;
  thread.is_muted = true;
  try {
    is_open ? leave(thread, scope) : thread.backend_buffers.note(scope);
  } catch (const std::exception& error) {
    give_up(thread, error);
  }
  thread.is_muted = !is_open;
}

}  // namespace

void observe(const adapter::Core& core, bool on) {
  static std::mutex mutex;
  static at::CallbackHandle handle = at::INVALID_CALLBACK_HANDLE;
  const std::lock_guard lock(mutex);
  if (on == (handle != at::INVALID_CALLBACK_HANDLE)) return;
  if (on) {
    observing_core = &core;
    handle = at::addGlobalCallback(at::RecordFunctionCallback(on_start, on_end)
                                       .needsInputs(true)
                                       .needsOutputs(true)
                                       .scopes({at::RecordScope::FUNCTION}));
  } else {
    at::removeCallback(std::exchange(handle, at::INVALID_CALLBACK_HANDLE));
  }
  is_observing = on;
}

bool pause(adapter::OpStart* start) noexcept {
  ObservedThread& thread = observed_thread();
  if (!is_observing || thread.is_muted) return false;
  describe_thread(*start);
  return thread.is_muted = true;
}

void resume() noexcept { observed_thread().is_muted = false; }

}  // namespace opscope::torch_adapter
