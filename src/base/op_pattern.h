#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

// What a pattern can pick an op by.
struct OpNames {
  struct Line {
    std::string_view file;
    std::uint32_t number = 0;
  };
  std::string_view op;
  std::string_view module;
  std::string_view root_type;
  std::span<const Line> stack;
};

// Terms joined by "@", as in "addmm@layers.3@model.py:40". Each must fit the op, its module or a line of its stack.
class OpPattern {
 public:
  // Throws Error for an empty term.
  explicit OpPattern(std::string_view text);

  bool matches(const OpNames& names) const;

 private:
  std::vector<std::string> terms_;
};

// The term that fits this name and no other.
std::string literal_term(std::string_view name);

}  // namespace opscope
