#include "process_group.h"

#ifdef USE_DISTRIBUTED
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#endif

namespace opscope::torch_adapter {

Membership membership_in([[maybe_unused]] const c10::IValue& argument) {
  Membership membership;
#ifdef USE_DISTRIBUTED
  try {
    const auto group = argument.isString() ? c10d::resolve_process_group(argument.toStringRef())
                                           : argument.toCustomClass<c10d::ProcessGroup>();
    membership.size = static_cast<std::uint32_t>(group->getSize());
    membership.rank = group->getRank();
    membership.group = argument.isString() ? argument.toStringRef().c_str() : group->getGroupName().c_str();
  } catch (const std::exception&) {
    membership.group = nullptr;  // also for a group without a backend, which has no name
  }
#endif
  return membership;
}

}  // namespace opscope::torch_adapter
