// How the value tracker measures an update, from the digests that it takes anyway.
#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "record/value_tracker.h"

namespace opscope {
namespace {

std::optional<double> norm_of_change(const SharedDigest& kept_before, const SharedDigest& kept_after) {
  const std::optional<Digest> before = kept_before ? *kept_before : std::nullopt;
  const std::optional<Digest> after = kept_after ? *kept_after : std::nullopt;
  if (!before || !after) return std::nullopt;
  if (after->nan != 0) return std::numeric_limits<double>::quiet_NaN();
  if (after->nonfinite() != before->nonfinite()) return std::numeric_limits<double>::infinity();
  if (before->is_brief || after->is_brief) return std::nullopt;
  return static_cast<double>(sketch_distance(*before, *after));
}

}  // namespace

void ValueTracker::watch_parameter(const adapter::Tensor& tensor, bool is_initial) {
  const auto elements = elements_anywhere(tensor);
  if (!elements || tensor.storage == nullptr) return;
  Storage& storage = storage_of(tensor);
  const Footprint footprint = footprint_of(tensor);
  if (find_parameter(storage, footprint) == nullptr) storage.parameters.push_back({footprint});
  WatchedParameter& parameter = *find_parameter(storage, footprint);
  read(tensor, DigestNeed::kOwnOrder);
  // It was digested before it was known for a parameter.
  if (!parameter.latest) {
    const SharedDigest kept = keep_digest(storage, footprint, digest_tensor(tensor, framework_));
    if (tensor.is_on_device && !footprint.geometry->is_empty)
      devices_.start(*elements, tensor.device, [kept](const Digest& digest) { *kept = digest; });
  }
  if (is_initial) parameter.update = 0;
}

void ValueTracker::with_update_norm(const adapter::Tensor& tensor, std::function<void(std::optional<double>)> take) {
  const Footprint footprint = footprint_of(tensor);
  if (footprint.geometry->is_empty) {
    devices_.in_turn([take = std::move(take)] { take(0); });
    return;
  }
  Storage* const storage = storages_.find(tensor.storage);
  const WatchedParameter* const found = storage != nullptr ? find_parameter(*storage, footprint) : nullptr;
  WatchedParameter parameter = found != nullptr ? *found : WatchedParameter{};
  if (parameter.update != updates_) parameter.before = parameter.latest;
  devices_.in_turn([parameter, take = std::move(take)] { take(norm_of_change(parameter.before, parameter.latest)); });
}

// Sketches can be compared only if they took the elements in the same order.
WatchedParameter* ValueTracker::find_parameter(Storage& storage, const Footprint& footprint) {
  const auto found = std::ranges::find_if(storage.parameters, [&](const WatchedParameter& parameter) {
    return parameter.footprint.first_byte == footprint.first_byte &&
           parameter.footprint.geometry->sequence == footprint.geometry->sequence;
  });
  return found == storage.parameters.end() ? nullptr : &*found;
}

SharedDigest ValueTracker::keep_digest(Storage& storage, const Footprint& footprint,
                                       const std::optional<Digest>& digest) const {
  WatchedParameter* const parameter = find_parameter(storage, footprint);
  if (parameter == nullptr) return nullptr;
  if (std::exchange(parameter->update, updates_) != updates_) parameter->before = parameter->latest;
  return parameter->latest = std::make_shared<std::optional<Digest>>(digest);
}

}  // namespace opscope
