#pragma once

#include <vector>

#include "opscope/adapter.h"
#include "record/site_table.h"

namespace opscope {

// Code that may hand pointers to a kernel which nothing reports: a custom autograd Function, a library's op or an
// optimizer's step. If a tensor changes there without a recorded op, a hidden kernel is recorded as its writer.
struct Container {
  // An optimizer has a group for each parameter, with its gradient and state. 0 is none.
  struct Entered {
    ValueId value = 0;
    void* storage = nullptr;
    std::uint64_t first_byte = 0;
    std::uint32_t group = 0;
  };

  const void* key = nullptr;
  const adapter::OpType* type = nullptr;  // of its hidden kernels
  bool is_optimizer = false;
  Site site;
  std::uint32_t thread = 0;
  std::size_t nodes = 0;  // that were open when it began
  std::size_t ops = 0;    // likewise
  OpId op_before = 0;
  std::vector<Entered> entered;
  std::vector<ValueId> made;  // the latest results of its own ops
};

// A tensor that enters or leaves a container, as the framework's handle.
struct Crossing {
  void* tensor = nullptr;
  std::uint32_t group = 0;
};

}  // namespace opscope
