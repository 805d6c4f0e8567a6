// Calls the adapter's digest_with_aten by itself, since a recording hides those ops from every observer.
#include <ATen/record_function.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include "aten_digest.cpp"
#include "aten_patterns.cpp"
#include "aten_slabs.cpp"
#include "digest_way.cpp"

namespace {

struct Cost {
  std::int64_t ops;  // views too, but not those that another op calls
  std::int64_t peak_bytes;
} cost;
int depth = 0;

class MemoryMeter : public c10::MemoryReportingInfoBase {
  void reportMemoryUsage(void*, std::int64_t change, std::size_t, std::size_t, c10::Device) override {
    cost.peak_bytes = std::max(cost.peak_bytes, bytes_ += change);
  }
  bool memoryProfilingEnabled() const override { return true; }

  std::int64_t bytes_ = 0;
};

}  // namespace

extern "C" void probe(const opscope::device::Job* job, opscope::device::Sums* sums, Cost* measured) {
  using namespace opscope::torch_adapter;
  read_digest_way();
  const at::Tensor words = at::zeros(kSumsWords, at::kLong);
  cost = {};
  const c10::DebugInfoGuard meter(c10::DebugInfoKind::PROFILER_STATE, std::make_shared<MemoryMeter>());
  const auto counter = at::addThreadLocalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction&) {
        cost.ops += depth++ == 0 ? 1 : 0;
        return std::unique_ptr<at::ObserverContext>();
      },
      [](const at::RecordFunction&, at::ObserverContext*) { --depth; }));
  digest_with_aten(*job, words);
  at::removeCallback(counter);
  *measured = cost;
  *sums = sums_from_aten(words.const_data_ptr<std::int64_t>(), needs_double(*job));
}
