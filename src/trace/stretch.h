// A large recording is read by stretches: a few steps each, with what is known of them without reading them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/selection.h"
#include "trace/records.h"

namespace opscope {

// Whole blocks of a step file.
struct FileSpan {
  std::filesystem::path path;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t digests_end = 0;  // late digests of its values lie up to here
};

// The fields of single records, by their type and id.
using LooseRecords = std::map<std::pair<RecordType, std::uint64_t>, std::string>;

struct IdRange {
  std::uint64_t first = 0;
  std::uint64_t last = 0;

  void add(std::uint64_t id) {
    if (first == 0) first = id;
    last = id;
  }
};

enum Sign : std::uint16_t {
  kHasNonFinite = 1 << 0,
  kMayHoldDamage = 1 << 1,  // any NaN, or an Inf that is more than a tensor of the forward pass, as a mask is
  kHasUnchecked = 1 << 2,   // a result that has no statistics
  kHasUncheckedEnd = 1 << 3,
  kHasLoss = 1 << 4,
  kHasUpdate = 1 << 5,
  kHasBackwardFailure = 1 << 6,
  kHasStall = 1 << 7,
  kHasException = 1 << 8,  // in an op
  kHasNewLine = 1 << 9,    // the program has a call stack that it never had before
};

// It ends between two steps, or within a long one after a model has been called without gradients.
struct Stretch {
  std::vector<FileSpan> spans;  // several if a step has outgrown its file
  StepRange steps;
  IdRange ops;
  IdRange values;
  std::uint16_t signs = 0;
  StackId newest_stack = 0;
  std::uint64_t op_count = 0;
  std::uint64_t ops_in_scope = 0;
  std::vector<std::uint64_t> ended_steps;
  std::vector<std::uint64_t> steps_with_loss;
  LooseRecords settings;  // that its updates share with an earlier stretch

  bool has(Sign sign) const { return (signs & sign) != 0; }

  std::uint64_t bytes() const {
    std::uint64_t sum = 0;
    for (const FileSpan& span : spans) sum += span.end - span.begin;
    return sum;
  }
};

}  // namespace opscope
