#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opscope {

// The rows of a DataLoader's batch that hold a fault.
struct Samples {
  std::vector<std::uint64_t> rows;
  std::vector<std::int64_t> indices;  // of each in the dataset; empty if that has none
  std::uint64_t batch_size = 0;
  std::string dataset;       // its class
  bool keeps_order = false;  // the rows are known to be in the order of the indices
};

}  // namespace opscope
