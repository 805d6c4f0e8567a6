// What a recording says of the memory that tensors took.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/findings/finding.h"
#include "analysis/warning.h"

namespace opscope {

enum class MemoryCategory : std::uint8_t {
  kParameters,
  kBuffers,
  kGradients,
  kOptimizerState,
  kActivations,
  kTemporaries,
  kOther,  // data, and whatever else the program holds
};

inline constexpr std::array<std::string_view, 7> kMemoryCategoryNames{
    "parameters", "buffers", "gradients", "optimizer_state", "activations", "temporaries", "other"};

struct CategoryBytes {
  std::array<std::uint64_t, kMemoryCategoryNames.size()> bytes{};

  std::uint64_t& operator[](MemoryCategory category) { return bytes[static_cast<std::size_t>(category)]; }
  std::uint64_t operator[](MemoryCategory category) const { return bytes[static_cast<std::size_t>(category)]; }
  std::uint64_t total() const;
};

// Without the modules inside it. A parameter, its gradient and its optimizer state belong to the module that holds it,
// and all else to the module that made it.
struct ModuleMemory {
  std::string path;  // empty outside modules
  CategoryBytes bytes;
};

struct LineMemory {
  OpPlace place;  // of the largest of its tensors; no stack for those that are older than the recording
  CategoryBytes bytes;
  std::uint64_t tensors = 0;
};

struct LiveTensor {
  OpPlace place;
  std::uint64_t bytes = 0;
  MemoryCategory category = MemoryCategory::kOther;
  std::optional<TensorSummary> tensor;  // absent for a kernel's own workspace
  bool is_of_unread_step = false;       // and then it may be absent for any block
};

// All that was alive at one moment. The lists are in order of size.
struct MemorySnapshot {
  OpPlace place;  // that was running
  std::uint64_t time_ns = 0;
  CategoryBytes bytes;
  std::vector<ModuleMemory> modules;
  std::vector<LineMemory> lines;
  std::vector<LiveTensor> largest_tensors;
};

struct MemorySample {
  std::uint64_t time_ns = 0;
  Phase phase = Phase::kForward;
  CategoryBytes bytes;
};

struct StepMemory {
  std::uint64_t step = 0;
  MemorySample start;  // just before its first allocation
  MemorySample peak;
  bool has_categories = true;  // or else only the totals hold
};

struct OpSpan {
  std::string name;
  std::string module;
  std::uint32_t thread = 0;
  std::uint64_t start_ns = 0;
  std::uint64_t duration_ns = 0;
};

// One device of one process.
struct DeviceMemory {
  std::uint32_t rank = 0;
  std::string process;  // "rank 0"
  std::string device;
  bool is_dry_run = false;
  bool counts_workspaces = false;  // its allocator has reported its blocks
  MemorySnapshot peak;
  std::vector<StepMemory> steps;
  std::vector<Finding> findings;                // the leaks, fastest first, and then the lack of memory
  std::optional<MemorySnapshot> out_of_memory;  // what was alive then
  std::optional<MemorySnapshot> last;           // if the recording breaks off, or still goes on

  // These three are of the step with the peak.
  std::vector<MemorySample> timeline;
  std::vector<OpSpan> ops;
  // The activations that backward reads, as they were when it began, by the path of the module that made them.
  std::map<std::string, std::uint64_t> kept_for_backward;
};

struct MemoryUse {
  std::vector<DeviceMemory> devices;  // in order of rank, and within a process of peak
  Warnings warnings;

  bool has_findings() const;
};

}  // namespace opscope
