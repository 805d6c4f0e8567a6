#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/DispatchKeySet.h>
#include <c10/util/SmallVector.h>
#include <c10/util/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "opscope/adapter.h"

namespace opscope::torch_adapter {

// What an operator's schema says, with the known exceptions applied.
struct alignas(64) OpInfo {
  struct Argument {
    Access access = Access::kRead;
    bool is_dtype = false;
  };

  // What each call reads comes first, and lies within the object.
  bool calls_backend = false;      // a collective that writes only the tensors that it is given
  bool is_composite = false;       // made of other ops, on the CPU and on any backend without a kernel for it
  bool rows_are_sparse = false;    // `rows_argument` counts only if it is a sparse tensor
  int training_argument = -1;      // batch norm writes its running statistics only when this is true
  int group_argument = -1;         // of a collective that all members of the group take part in
  int root_argument = -1;          // a broadcast reads its first argument only on this rank of the group
  int directions_argument = -1;    // says of each tensor in a batch whether it is sent or received
  int beta_argument = -1;          // addmm and its kin ignore their first argument when this is 0
  int non_blocking_argument = -1;  // a copy returns before it has arrived when this is true
  int rows_argument = -1;          // says to which rows of its first argument it writes
  c10::DispatchKeySet autocast_keys;
  adapter::OpType type;
  c10::SmallVector<Argument, 8> arguments;
  c10::SmallVector<bool, 8> result_is_argument;  // one that it wrote, and so already among its outputs

  int axis_argument = -1;                       // along which those rows lie
  std::string base_name;                        // without the overload
  std::optional<c10::OperatorHandle> built_in;  // a library's op can be removed, and its handle with it

  // What `type` points into.
  std::string name;
  std::vector<std::string> slot_names;
  std::vector<const char*> slots;
};

bool has_kernel_for(const OpInfo& info, c10::BackendComponent backend);

bool is_clone(const at::RecordFunction& scope);

// One thread's quick way to the process's OpInfos.
class OpInfoCache {
 public:
  // Null unless the scope is an operator's. The result lasts for good.
  const OpInfo* find(const at::RecordFunction& scope);

 private:
  struct Known {
    const OpInfo* info;
    bool is_built_in;
  };
  // The name's address identifies the overload, without the copies that operator_name() makes.
  ska::flat_hash_map<const char*, Known> by_name_;
};

}  // namespace opscope::torch_adapter
