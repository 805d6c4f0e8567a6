#pragma once

#include "record/stack_source.h"

namespace opscope {

// The stacks of a C++ program, without the frames of torch, the standard library and opscope. Lines come from its
// debug information; without that, a frame has only its function. It lasts for good.
StackSource& native_stacks();

}  // namespace opscope
