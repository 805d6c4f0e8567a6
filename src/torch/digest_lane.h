// The digests of one stream. They are written to rows on the device, copied from there in parcels of pinned memory, and
// read once an event says that their parcel has arrived. So the program never waits.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <deque>
#include <span>
#include <vector>

#include "aten_rows.h"
#include "opscope/adapter.h"
#include "sketch_parcels.h"

namespace opscope::torch_adapter {

class DigestLane;

// A row of kAfterSketches stays empty. Its arrival shows that row sketches, which were copied before it, have arrived.
enum class RowKind : std::uint8_t { kFromKernel, kFromAten, kFromAtenInDouble, kAfterSketches, kFailed };

// One is used again and again, and never freed. torch would record an event for that on its stream, which may be
// capturing a graph by then, and the program's next allocation of pinned memory would fail over that event.
struct Parcel {
  at::Tensor words;
  c10::Event copied;
  std::uint64_t first_ticket = 0;
  std::vector<RowKind> rows{};
  bool has_arrived = false;
};

// What the lanes of a device share.
struct DigestDevice {
  const adapter::Core& core;
  const char* name;
  c10::Device place;
  std::vector<DigestLane*> lanes{};
  std::vector<Parcel*> spare_parcels{};
  bool has_warned = false;
  bool has_warned_of_sketches = false;
  bool has_failed = false;
};

// The methods are those of adapter::Devices.
class DigestLane {
 public:
  DigestLane(DigestDevice& device, c10::Stream stream) : device_(device), stream_(stream) {}

  c10::Stream stream() const { return stream_; }

  std::uint64_t start(std::span<const device::Job> jobs) noexcept;
  bool send() noexcept;
  adapter::Arrival take(std::uint64_t ticket, device::Sums& sums) noexcept;
  std::uint64_t start_sketches(const device::RowJob& job) noexcept;
  adapter::Arrival take_sketches(std::uint64_t ticket, float* sums) noexcept;

 private:
  template <class Launch>
  std::uint64_t start_tickets(std::size_t count, const Launch& launch_all) noexcept;
  void launch(std::span<const device::Job> jobs);
  RowKind launch_sketches(const device::RowJob& job);
  void send_rows();
  Parcel& spare_parcel();
  bool device_is_capturing() const;
  void give_up_rows(const std::exception& error);

  DigestDevice& device_;
  c10::Stream stream_;
  at::Tensor results_;  // zeros, except for the rows that are not yet sent
  std::vector<RowKind> rows_;
  std::uint64_t first_unsent_ = 0;
  std::deque<Parcel*> sent_;  // a ticket that is neither in one of these nor unsent is lost
  RowSketcher sketcher_;
  SketchParcels sketches_;
};

// Warns, once for a device and once more if it has failed for good.
void note_digest_error(DigestDevice& device, c10::Stream stream, const std::exception& error) noexcept;

}  // namespace opscope::torch_adapter
