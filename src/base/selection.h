#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

// Steps from first up to, but not including, end.
struct StepRange {
  static constexpr std::uint64_t kOpenEnd = std::numeric_limits<std::uint64_t>::max();

  std::uint64_t first = 0;
  std::uint64_t end = kOpenEnd;

  // Accepts "7", "10:20", "10:" and ":20". Throws Error on anything else.
  static StepRange parse(std::string_view text);

  std::string text() const;

  bool contains(std::uint64_t step) const { return step >= first && step < end; }
  bool is_everything() const { return first == 0 && end == kOpenEnd; }
};

// Shell-style patterns. An empty `only` admits everything.
struct NameFilter {
  std::vector<std::string> only;
  std::vector<std::string> skip;

  bool is_everything() const { return only.empty() && skip.empty(); }

  // "aten::add.Tensor" answers to itself, "aten::add", "add.Tensor" and "add".
  bool admits_op(std::string_view name) const;

  // A module answers to its own path and to those of the modules above it, the root's being its class.
  bool admits_module(std::string_view path, std::string_view root_type = {}) const;
};

// Which ops to record or to list.
struct Selection {
  StepRange steps;
  NameFilter ops;
  NameFilter modules;
};

// "add" for "aten::add.Tensor".
std::string_view short_op_name(std::string_view name);

}  // namespace opscope
