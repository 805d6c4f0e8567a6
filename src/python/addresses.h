// Python names a tensor or a module to the recorder by its address.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace opscope::python {

using Address = std::uintptr_t;

inline void* as_pointer(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline std::vector<void*> as_pointers(const std::vector<Address>& addresses) {
  std::vector<void*> pointers(addresses.size());
  std::ranges::transform(addresses, pointers.begin(), as_pointer);
  return pointers;
}

}  // namespace opscope::python
