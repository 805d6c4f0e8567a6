// Fetches, from the steps that an excerpt leaves out, the values that its ops read.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "trace/survey.h"

namespace opscope {

class Origins {
 public:
  enum class Depth : std::uint8_t {
    kValues,  // and what they are views of
    kBirths,  // also the ops that have carried a NaN or Inf, as far back as that goes
  };

  Origins(const Survey& survey, Depth depth) : survey_(survey), depth_(depth) {}

  // For the trace's records up to the end of that stretch. What one call has fetched, the next need not look for.
  const LooseRecords& fetch(const Trace& trace, const Stretch& last);

 private:
  void want(ValueId id);
  void want_all(std::span<const Port> ports);
  void take_value(ValueId id);
  void take_op(OpId id, bool with_inputs);
  const std::string* take(RecordType type, std::uint64_t id, std::optional<std::size_t> stretch);
  const LooseRecords& records_of(std::size_t stretch);

  const Survey& survey_;
  Depth depth_;
  const Trace* trace_ = nullptr;
  std::set<ValueId> wanted_;
  std::set<std::pair<OpId, bool>> seen_ops_;
  LooseRecords taken_;
  LooseRecords taken_before_;
  std::map<std::size_t, LooseRecords> opened_;  // by stretch
};

}  // namespace opscope
