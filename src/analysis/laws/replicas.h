// Replicas stay the same, and read different data.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/laws/laws.h"

namespace opscope::laws {

// Holds each rank against the first, so that the traces need not be in memory together.
class ReplicaCheck {
 public:
  ReplicaCheck();
  ~ReplicaCheck();

  void add(const Training& training, std::span<const LossGraph> graphs);

  // Returns whether any two ranks could be compared.
  bool conclude(Verdicts& verdicts);

  struct Replica;

 private:
  void compare_parameters(const Replica& other);

  std::unique_ptr<Replica> first_;
  std::size_t others_ = 0;
  std::size_t with_same_data_ = 0;
  bool has_own_parameters_ = false;
  Verdicts found_;
};

}  // namespace opscope::laws
