#pragma once

#include <string>
#include <vector>

#include "trace/trace.h"

namespace opscope {

// The modules, such as "model.layers.0" and "model.layers.1", that a pipeline would share out.
struct LayerList {
  std::vector<std::string> paths;      // in the order in which they run
  std::vector<std::size_t> by_module;  // which of them a module lies in, counted from 1; 0 for none
};

// Empty if no list has two modules that ran.
LayerList find_layer_list(const Trace& trace);

}  // namespace opscope
