#include "process_group.h"

#ifdef USE_DISTRIBUTED
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#endif

namespace opscope::torch_adapter {

void describe_group([[maybe_unused]] const c10::IValue& argument, [[maybe_unused]] adapter::OpStart& start) {
#ifdef USE_DISTRIBUTED
  try {
    const auto group = argument.isString() ? c10d::resolve_process_group(argument.toStringRef())
                                           : argument.toCustomClass<c10d::ProcessGroup>();
    start.group_size = static_cast<std::uint32_t>(group->getSize());
    start.group = argument.isString() ? argument.toStringRef().c_str() : group->getGroupName().c_str();
  } catch (const std::exception&) {
    start.group = nullptr;  // the op itself will say what is wrong with it
  }
#endif
}

}  // namespace opscope::torch_adapter
