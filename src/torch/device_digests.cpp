// Each stream fills a batch of results on its device. A batch is copied to pinned memory when it is full or flushed,
// and read once an event says that the copy is done. So the program never waits.
#include "device_digests.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>

#include <cstring>
#include <deque>
#include <memory>
#include <unordered_map>

#include "allocator.h"
#include "aten_digest.h"
#include "digest_way.h"

namespace opscope::torch_adapter {
namespace {

constexpr std::int64_t kBatchSize = 256;

// Keeps opscope's own ops from the observer, the profiler, autograd, autocast and every Python mode.
struct Hidden {
  at::DisableRecordFunctionGuard unobserved;
  c10::impl::ForceDispatchKeyGuard plain{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::autograd_dispatch_keyset | c10::autocast_dispatch_keyset | c10::python_ks};
  UnreportedAllocations unreported;
};

// ROCm builds call their devices "cuda" too, and lack this function.
using StreamGetter = std::int32_t (*)(std::int32_t device, void** stream);
StreamGetter cuda_stream_getter() {
  static const auto getter = [] {
    void* const library = ::dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<StreamGetter>(library == nullptr ? nullptr
                                                             : ::dlsym(library, "aoti_torch_get_current_cuda_stream"));
  }();
  return getter;
}

bool is_nvidia(c10::Device place) { return place.is_cuda() && cuda_stream_getter() != nullptr; }

// While any thread captures a CUDA graph, allocating memory or asking about an event would otherwise ruin it.
class RelaxedCapture {
 public:
  RelaxedCapture(const adapter::Core& core, c10::Device place) : core_(core) {
    constexpr int kRelaxed = 2;
    if (is_nvidia(place)) mode_ = core.devices.exchange_cuda_capture_mode(kRelaxed);
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (mode_) core_.devices.exchange_cuda_capture_mode(*mode_);
  }

 private:
  const adapter::Core& core_;
  std::optional<int> mode_;
};

struct Batch {
  c10::Stream stream;
  void* cuda_stream;
  at::Tensor results;
  std::int64_t size = 0;
  at::Tensor on_host{};  // once it is flushed
  std::optional<c10::Event> copied{};
  bool is_lost = false;
};

struct Slot {
  std::shared_ptr<Batch> batch;
  std::int64_t row;
  bool is_from_kernel;
  bool is_double;
};

struct DeviceState {
  c10::Device place;
  std::optional<bool> has_kernel{};
  bool has_warned = false;
};

struct Digests {
  std::unordered_map<const char*, DeviceState> devices;
  std::unordered_map<c10::Stream, std::shared_ptr<Batch>> open;
  std::deque<Slot> slots;
};

// Never destroyed, since the devices may be gone by then.
Digests& digests() {
  static auto* const instance = new Digests;
  return *instance;
}

at::Tensor empty_results(std::int64_t rows, c10::Device place) {
  return at::zeros({rows, kSumsWords}, at::device(place).dtype(at::kLong));
}

// The kernel is trusted on a device once it has agreed with the ATen ops there. This is the one time that it waits.
bool kernel_works(const adapter::Core& core, c10::Device place, void* stream) {
  constexpr int kCount = 5000;
  const at::Tensor sample = at::arange(kCount, at::device(place).dtype(at::kFloat));
  const device::Job job{sample.data_ptr(),
                        device::Encoding::kFloat32,
                        4,
                        {{kCount}, {1}, 1},
                        {},
                        0,
                        1,
                        kCount,
                        kCount / device::kGroupSize + 1};
  const at::Tensor results = empty_results(2, place);
  if (!core.devices.launch_cuda_digests(&job, 1, place.index(), stream, results.data_ptr())) return false;
  digest_with_aten(job, results[1]);
  const at::Tensor on_host = results.cpu();
  device::Sums fused{};
  std::memcpy(&fused, on_host.data_ptr(), sizeof fused);
  const device::Sums plain = sums_from_aten(on_host[1].data_ptr<std::int64_t>(), false);
  const bool agrees = fused.checksum == plain.checksum && fused.highest == plain.highest &&
                      std::abs(fused.sketch[7] - plain.sketch[7] * plain.unit) < 1;
  if (!agrees) core.warn("the CUDA kernel failed its self-test, so digests take the slow way, through ATen ops");
  return agrees;
}

// Returns false if that has to wait until a capture on its stream has ended.
bool send_to_host(const adapter::Core& core, Batch& batch) {
  const c10::Device place = batch.stream.device();
  if (is_nvidia(place) && core.devices.cuda_is_capturing(batch.cuda_stream)) return false;
  try {
    if (place.is_cpu()) {
      batch.on_host = batch.results;
      return true;
    }
    const RelaxedCapture relaxed(core, place);
    const c10::StreamGuard guard(batch.stream);
    batch.on_host = at::empty({kBatchSize, kSumsWords}, at::dtype(at::kLong).pinned_memory(true));
    batch.on_host.copy_(batch.results, true);
    batch.copied.emplace(place.type()).record(batch.stream);
  } catch (const std::exception&) {
    batch.is_lost = true;
  }
  return true;
}

bool start_on(const adapter::Core& core, const device::Job& job, DeviceState& state) {
  const c10::Device place = state.place;
  void* cuda_stream = nullptr;
  if (is_nvidia(place) &&
      (cuda_stream_getter()(place.index(), &cuda_stream) != 0 || core.devices.cuda_is_capturing(cuda_stream))) {
    return false;
  }
  const RelaxedCapture relaxed(core, place);
  if (!state.has_kernel) {
    state.has_kernel = is_nvidia(place) && may_use_cuda_kernel() && kernel_works(core, place, cuda_stream);
  }
  const c10::Stream stream = c10::impl::VirtualGuardImpl(place.type()).getStream(place);
  auto open = digests().open.find(stream);
  if (open == digests().open.end()) {
    const auto fresh = std::make_shared<Batch>(Batch{stream, cuda_stream, empty_results(kBatchSize, place)});
    open = digests().open.emplace(stream, fresh).first;
  }
  Batch& batch = *open->second;
  if (batch.size == kBatchSize) return false;
  const bool is_from_kernel =
      *state.has_kernel &&
      core.devices.launch_cuda_digests(&job, 1, place.index(), cuda_stream,
                                       batch.results.data_ptr<std::int64_t>() + batch.size * kSumsWords);
  if (!is_from_kernel) digest_with_aten(job, batch.results[batch.size]);
  digests().slots.push_back({open->second, batch.size++, is_from_kernel, needs_double(job)});
  if (batch.size == kBatchSize && send_to_host(core, batch)) digests().open.erase(open);
  return true;
}

}  // namespace

bool start_digest(const adapter::Core& core, const device::Job& job, const char* device) noexcept {
  const Hidden hidden;
  DeviceState* state = nullptr;
  try {
    auto known = digests().devices.find(device);
    if (known == digests().devices.end())
      known = digests().devices.emplace(device, DeviceState{c10::Device(device)}).first;
    state = &known->second;
    return start_on(core, job, *state);
  } catch (const std::exception& error) {
    if (state == nullptr || std::exchange(state->has_warned, true)) return false;
    const std::string_view reason = error.what();
    core.warn(
        c10::str("some tensors on ", device, " get no statistics: ", reason.substr(0, reason.find('\n'))).c_str());
    return false;
  }
}

void flush_digests(const adapter::Core& core) noexcept {
  const Hidden hidden;
  std::erase_if(digests().open, [&](const auto& entry) { return send_to_host(core, *entry.second); });
}

adapter::Arrival take_digest(const adapter::Core& core, device::Sums& sums) noexcept {
  if (digests().slots.empty()) return adapter::Arrival::kLost;
  Batch& batch = *digests().slots.front().batch;
  if (!batch.is_lost && !batch.on_host.defined()) return adapter::Arrival::kPending;
  if (!batch.is_lost && batch.copied) {
    const RelaxedCapture relaxed(core, batch.stream.device());
    try {
      if (!batch.copied->query()) return adapter::Arrival::kPending;
    } catch (const std::exception&) {
      batch.is_lost = true;
    }
    batch.copied.reset();
  }
  const Slot slot = std::move(digests().slots.front());
  digests().slots.pop_front();
  if (batch.is_lost) return adapter::Arrival::kLost;
  const std::int64_t* const words = batch.on_host.const_data_ptr<std::int64_t>() + slot.row * kSumsWords;
  if (slot.is_from_kernel) {
    std::memcpy(&sums, words, sizeof sums);
  } else {
    sums = sums_from_aten(words, slot.is_double);
  }
  return adapter::Arrival::kReady;
}

void drop_digests() noexcept {
  digests().slots.clear();
  digests().open.clear();
}

}  // namespace opscope::torch_adapter
