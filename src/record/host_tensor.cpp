#include "record/host_tensor.h"

#include <algorithm>

#include "record/value_tracker.h"

namespace opscope {

HostTensor::HostTensor(const adapter::Tensor& tensor, const adapter::Devices* devices)
    : elements_(tensor.is_in_flight ? std::nullopt : elements_anywhere(tensor)) {
  if (!elements_ || !tensor.is_on_device || std::ranges::count(elements_->shape, 0) != 0) return;
  if (devices == nullptr || devices->copy_to_host == nullptr) {
    elements_.reset();
    return;
  }
  std::int64_t extent = 1;
  for (std::size_t axis = 0; axis < tensor.rank; ++axis) extent += (tensor.shape[axis] - 1) * tensor.strides[axis];
  copy_.resize(static_cast<std::size_t>(extent) * traits(tensor.dtype).bytes);
  if (devices->copy_to_host(tensor.device, elements_->data, copy_.size(), copy_.data())) {
    elements_->data = copy_.data();
  } else {
    elements_.reset();
  }
}

}  // namespace opscope
