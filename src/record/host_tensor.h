#pragma once

#include <optional>
#include <string>

#include "digest/digest.h"
#include "opscope/adapter.h"

namespace opscope {

// A tensor's elements where the host can read them.
class HostTensor {
 public:
  // One on a device is copied if `devices` is given, which waits for that device.
  HostTensor(const adapter::Tensor& tensor, const adapter::Devices* devices);
  HostTensor(const HostTensor&) = delete;
  HostTensor& operator=(const HostTensor&) = delete;

  const std::optional<StridedTensor>& elements() const { return elements_; }

 private:
  std::optional<StridedTensor> elements_;
  std::string copy_;
};

}  // namespace opscope
