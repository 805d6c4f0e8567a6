// The memory of all steps of a large recording, from its allocations and releases alone.
#pragma once

#include <map>
#include <vector>

#include "analysis/memory/blocks.h"
#include "trace/excerpt.h"

namespace opscope {

class MemoryLedger {
 public:
  // Reads one window after another, and keeps only the blocks that outlast their step.
  MemoryLedger(const Survey& survey, StepRange range);

  // The steps whose ops are needed: the first, the last, and those of each peak and of a lack of memory.
  const Excerpt& excerpt() const { return excerpt_; }

  // These complete what was found in that excerpt, in this order.
  void add_lasting_blocks(TextId device, std::vector<MemoryBlock>& blocks) const;
  void classify_by_likeness(std::vector<MemoryBlock>& blocks) const;
  void add_unread_steps(TextId device, std::vector<StepMemory>& steps) const;

 private:
  struct Device {
    std::vector<StepMemory> steps;
    std::vector<MemoryBlock> ended;
    std::vector<MemoryBlock> alive;
  };

  void add_window(const Trace& trace);
  void add_step(std::uint64_t step);
  bool is_read(std::uint64_t step) const;

  const Survey& survey_;
  StepRange range_;
  Excerpt excerpt_;
  std::map<TextId, Device> devices_;
  std::optional<std::uint64_t> last_allocation_ns_;
  std::optional<std::uint64_t> refused_step_;
};

}  // namespace opscope
