#pragma once

#include <cstdint>
#include <deque>
#include <unordered_map>

#include "record/site_table.h"

namespace opscope {

// Remembers where the autograd nodes of the recent past were made, by thread and sequence number.
class NodeOrigins {
 public:
  struct Origin {
    Site site;
    OpId op = 0;
    OpId function_op = 0;  // as in Node
  };

  // Claims the numbers from `first` up to `end` that nothing has claimed yet.
  void claim(std::uint64_t thread, std::uint64_t first, std::uint64_t end, Origin origin);

  // A node that no op made, such as a view's node rebuilt after an in-place write, goes to the next one that did.
  Origin find(std::uint64_t thread, std::uint64_t sequence) const;

  // Forgets the nodes of long ago, which keeps the memory of a long run flat.
  void begin_step(std::uint64_t step);

  void clear() { claims_.clear(); }

 private:
  struct Claim {
    std::uint64_t first;
    std::uint64_t end;
    std::uint64_t step;
    Origin origin;
  };
  std::unordered_map<std::uint64_t, std::deque<Claim>> claims_;
  std::uint64_t step_ = 0;
};

}  // namespace opscope
