#pragma once

#include <cstdint>
#include <ostream>

#include "analysis/summary.h"

namespace opscope {

enum class ListFormat : std::uint8_t { kText, kCsv, kJson };

// Writes ops as they come, so that a listing of any length needs no memory.
class OpListing {
 public:
  OpListing(std::ostream& out, ListFormat format);

  void add(const OpSummary& op);
  void finish();

 private:
  void add_text(const OpSummary& op);
  void add_csv(const OpSummary& op);

  std::ostream& out_;
  ListFormat format_;
  std::uint64_t count_ = 0;
  std::string heading_;
};

}  // namespace opscope
