#include "process_group.h"

#ifdef USE_DISTRIBUTED
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#endif

namespace opscope::torch_adapter {

#ifdef USE_DISTRIBUTED
namespace {

// Null if there is no such group. The op itself will say what is wrong.
c10::intrusive_ptr<c10d::ProcessGroup> find_group(const c10::IValue& argument) {
  try {
    return argument.isString() ? c10d::resolve_process_group(argument.toStringRef())
                               : argument.toCustomClass<c10d::ProcessGroup>();
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace

void describe_group(const c10::IValue& argument, adapter::OpStart& start) {
  const auto group = find_group(argument);
  if (!group) return;
  try {
    start.group_size = static_cast<std::uint32_t>(group->getSize());
    start.group = argument.isString() ? argument.toStringRef().c_str() : group->getGroupName().c_str();
  } catch (const std::exception&) {
    start.group = nullptr;  // a group without a backend has no name
  }
}

bool is_receiver(const c10::IValue& group, std::int64_t root) {
  const auto found = find_group(group);
  return found && found->getRank() != root;
}
#else
void describe_group(const c10::IValue& /*argument*/, adapter::OpStart& /*start*/) {}

bool is_receiver(const c10::IValue& /*group*/, std::int64_t /*root*/) { return false; }
#endif

}  // namespace opscope::torch_adapter
