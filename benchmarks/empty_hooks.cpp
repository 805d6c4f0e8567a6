// The ways in which torch can report its ops, each with a hook that does nothing. hook_overhead.py times them.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace {

// Below autograd and autocast, where an op does its work. No part of torch itself uses it.
constexpr auto kSpareKey = c10::DispatchKey::DeferredInit;
// The only one below autograd that every thread has.
constexpr auto kCommonKey = c10::DispatchKey::BackendSelect;

at::CallbackHandle callback = at::INVALID_CALLBACK_HANDLE;
std::vector<c10::RegistrationHandleRAII> registrations;
std::uint64_t calls = 0;
thread_local const at::RecordFunction* silencing_scope = nullptr;

std::unique_ptr<at::ObserverContext> count_scope(const at::RecordFunction& /*scope*/) {
  ++calls;
  return nullptr;
}

void ignore_end(const at::RecordFunction& /*scope*/, at::ObserverContext* /*context*/) {}

// It stops at the outermost op even if that is composite, and so flatters this way.
std::unique_ptr<at::ObserverContext> silence_within(const at::RecordFunction& scope) {
  ++calls;
  if (scope.num_outputs() == 0) return nullptr;
  silencing_scope = &scope;
  at::enableRecordFunction(false);
  return nullptr;
}

void end_silence(const at::RecordFunction& scope, at::ObserverContext* /*context*/) {
  if (silencing_scope != &scope) return;
  silencing_scope = nullptr;
  at::enableRecordFunction(true);
}

void on_spare_key(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  ++calls;
  const c10::impl::ExcludeDispatchKeyGuard inner_ops(kSpareKey);
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kSpareKey), stack);
}

// Factories need this key, so it cannot be excluded for the inner ops.
void on_common_key(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  ++calls;
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kCommonKey), stack);
}

}  // namespace

extern "C" void add_callback(bool needs_inputs, bool needs_outputs, bool silences, bool only_nodes) {
  callback = at::addGlobalCallback(
      at::RecordFunctionCallback(silences ? silence_within : count_scope, silences ? end_silence : ignore_end)
          .needsInputs(needs_inputs)
          .needsOutputs(needs_outputs)
          .scopes({only_nodes ? at::RecordScope::BACKWARD_FUNCTION : at::RecordScope::FUNCTION}));
}

extern "C" void add_fallback() {
  registrations.push_back(c10::Dispatcher::singleton().registerFallback(
      kSpareKey, c10::KernelFunction::makeFromBoxedFunction<on_spare_key>(), ""));
  c10::impl::tls_set_dispatch_key_included(kSpareKey, true);
}

extern "C" void add_kernels() {
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (!op || op->hasKernelForDispatchKey(kCommonKey) ||
        op->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd))
      continue;
    registrations.push_back(dispatcher.registerImpl(
        name, kCommonKey, c10::KernelFunction::makeFromBoxedFunction<on_common_key>(), std::nullopt, nullptr, ""));
  }
}

// Returns how often the hooks were called.
extern "C" std::uint64_t remove_hooks() {
  if (callback != at::INVALID_CALLBACK_HANDLE) at::removeCallback(std::exchange(callback, at::INVALID_CALLBACK_HANDLE));
  c10::impl::tls_set_dispatch_key_included(kSpareKey, false);
  registrations.clear();
  return std::exchange(calls, 0);
}
