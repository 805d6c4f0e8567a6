#include "digest_lane.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>
#include <c10/core/StreamGuard.h>

#include <algorithm>
#include <cstring>

#include "allocator.h"
#include "aten_digest.h"
#include "device_streams.h"
#include "digest_way.h"
#include "hidden.h"

namespace opscope::torch_adapter {
namespace {

constexpr std::int64_t kParcelRows = 256;

at::Tensor empty_results(std::int64_t rows, c10::Device place) {
  return at::zeros({rows, kSumsWords}, at::device(place).dtype(at::kLong));
}

std::string_view reason_of(const std::exception& error) {
  const std::string_view message = error.what();
  return message.substr(0, message.find('\n'));
}

// After an assertion or an illegal access on a device, every call to it fails.
bool still_answers(const DigestDevice& device, c10::Stream stream) {
  try {
    const RelaxedCapture relaxed(device.core, device.place);
    if (!stream_is_capturing(device.core, stream)) stream.query();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

void note_digest_error(DigestDevice& device, c10::Stream stream, const std::exception& error) noexcept {
  if (device.has_failed) return;
  device.has_failed = !still_answers(device, stream);
  if (std::exchange(device.has_warned, true) && !device.has_failed) return;
  const std::string_view reason = reason_of(error);
  const std::string warning =
      device.has_failed ? c10::str(device.name, " has failed, so its last tensors get no statistics: ", reason)
                        : c10::str("some tensors on ", device.name, " get no statistics: ", reason);
  device.core.warn(warning.c_str());
}

template <class Launch>
std::uint64_t DigestLane::start_tickets(std::size_t count, const Launch& launch_all) noexcept {
  const std::uint64_t first_ticket = first_unsent_ + rows_.size();
  const Hidden hidden;
  try {
    const RelaxedCapture relaxed(device_.core, device_.place);
    const c10::StreamGuard guard(stream_);
    const auto rows = static_cast<std::int64_t>(count);
    if (!results_.defined() || std::ssize(rows_) + rows > results_.size(0)) {
      send_rows();
      results_ = empty_results(kParcelRows + std::max(kParcelRows, rows), device_.place);
    }
    launch_all();
    if (std::ssize(rows_) >= kParcelRows) send_rows();
  } catch (const std::exception& error) {
    give_up_rows(error);
    first_unsent_ = first_ticket + count;
  }
  return first_ticket;
}

std::uint64_t DigestLane::start(std::span<const device::Job> jobs) noexcept {
  return start_tickets(jobs.size(), [&] { launch(jobs); });
}

std::uint64_t DigestLane::start_sketches(const device::RowJob& job) noexcept {
  return start_tickets(1, [&] { rows_.push_back(launch_sketches(job)); });
}

bool DigestLane::send() noexcept {
  if (rows_.empty()) return true;
  const Hidden hidden;
  try {
    const RelaxedCapture relaxed(device_.core, device_.place);
    if (device_is_capturing()) return false;
    const c10::StreamGuard guard(stream_);
    send_rows();
  } catch (const std::exception& error) {
    give_up_rows(error);
  }
  return true;
}

adapter::Arrival DigestLane::take(std::uint64_t ticket, device::Sums& sums) noexcept {
  using adapter::Arrival;
  if (ticket >= first_unsent_) return device_.has_failed ? Arrival::kLost : Arrival::kPending;
  for (; !sent_.empty() && sent_.front()->first_ticket <= ticket; sent_.pop_front()) {
    Parcel& parcel = *sent_.front();
    try {
      if (!parcel.has_arrived) {
        if (device_.has_failed) return Arrival::kLost;
        const RelaxedCapture relaxed(device_.core, device_.place);
        if (device_is_capturing()) return Arrival::kHeldByCapture;
        if (!parcel.copied.query()) return Arrival::kPending;
        parcel.has_arrived = true;
      }
    } catch (const std::exception& error) {
      note_digest_error(device_, stream_, error);
      sent_.pop_front();
      return Arrival::kLost;
    }
    const std::uint64_t row = ticket - parcel.first_ticket;
    if (row >= parcel.rows.size()) {
      device_.spare_parcels.push_back(&parcel);
      continue;
    }
    const std::int64_t* const words = parcel.words.const_data_ptr<std::int64_t>() + row * kSumsWords;
    switch (parcel.rows[row]) {
      case RowKind::kFailed: return Arrival::kLost;
      case RowKind::kAfterSketches: break;
      case RowKind::kFromKernel: std::memcpy(&sums, words, sizeof sums); break;
      default: sums = sums_from_aten(words, parcel.rows[row] == RowKind::kFromAtenInDouble);
    }
    return Arrival::kReady;
  }
  return Arrival::kLost;
}

adapter::Arrival DigestLane::take_sketches(std::uint64_t ticket, float* sums) noexcept {
  device::Sums unused{};
  const adapter::Arrival arrival = take(ticket, unused);
  return arrival == adapter::Arrival::kReady && !sketches_.take(ticket, sums) ? adapter::Arrival::kLost : arrival;
}

void DigestLane::launch(std::span<const device::Job> jobs) {
  const adapter::Core& core = device_.core;
  const c10::Device place = device_.place;
  if (is_nvidia(place) && may_use_cuda_kernel() &&
      core.devices.launch_cuda_digests(jobs.data(), jobs.size(), place.index(), native_handle(stream_),
                                       results_.data_ptr<std::int64_t>() + rows_.size() * kSumsWords)) {
    rows_.insert(rows_.end(), jobs.size(), RowKind::kFromKernel);
    return;
  }
  for (const device::Job& job : jobs) {
    try {
      digest_with_aten(job, results_[std::ssize(rows_)]);
      rows_.push_back(needs_double(job) ? RowKind::kFromAtenInDouble : RowKind::kFromAten);
    } catch (const std::exception& error) {
      note_digest_error(device_, stream_, error);
      rows_.push_back(RowKind::kFailed);
    }
  }
}

RowKind DigestLane::launch_sketches(const device::RowJob& job) {
  try {
    if (device_is_capturing()) return RowKind::kFailed;
    sketches_.send(first_unsent_ + rows_.size(), sketcher_.sketch(job, device_.place));
    return RowKind::kAfterSketches;
  } catch (const std::exception& error) {
    if (!still_answers(device_, stream_)) {
      note_digest_error(device_, stream_, error);
    } else if (!std::exchange(device_.has_warned_of_sketches, true)) {
      device_.core.warn(c10::str("some tensors on ", device_.name, " get no row sketches: ", reason_of(error)).c_str());
    }
    return RowKind::kFailed;
  }
}

void DigestLane::send_rows() {
  if (rows_.empty()) return;
  for (std::int64_t first = 0; first < std::ssize(rows_); first += kParcelRows) {
    const std::int64_t count = std::min(kParcelRows, std::ssize(rows_) - first);
    Parcel& parcel = spare_parcel();
    parcel.first_ticket = first_unsent_ + static_cast<std::uint64_t>(first);
    parcel.rows.assign(rows_.begin() + first, rows_.begin() + first + count);
    parcel.words.narrow(0, 0, count).copy_(results_.narrow(0, first, count), true);
    parcel.has_arrived = device_.place.is_cpu();
    if (!parcel.has_arrived) parcel.copied.record(stream_);
    sent_.push_back(&parcel);
  }
  results_.narrow(0, 0, std::ssize(rows_)).zero_();
  first_unsent_ += rows_.size();
  rows_.clear();
}

Parcel& DigestLane::spare_parcel() {
  if (device_.spare_parcels.empty()) {
    const auto options = at::dtype(at::kLong).pinned_memory(!device_.place.is_cpu());
    return *new Parcel{at::empty({kParcelRows, kSumsWords}, options), c10::Event(device_.place.type())};
  }
  Parcel& parcel = *device_.spare_parcels.back();
  device_.spare_parcels.pop_back();
  return parcel;
}

// Not every device has a relaxed mode, so nothing that can wait is done during a capture that is known of.
bool DigestLane::device_is_capturing() const {
  const auto captures = [this](const DigestLane* lane) { return stream_is_capturing(device_.core, lane->stream_); };
  return std::ranges::any_of(device_.lanes, captures) ||
         stream_is_capturing(device_.core, current_stream_on(device_.place));
}

void DigestLane::give_up_rows(const std::exception& error) {
  note_digest_error(device_, stream_, error);
  first_unsent_ += rows_.size();
  rows_.clear();
  results_.reset();
}

}  // namespace opscope::torch_adapter
