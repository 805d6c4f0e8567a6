#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trace/records.h"
#include "trace/summary_file.h"

namespace opscope {

// Adds a step's norms up by module. Not thread-safe.
class ModuleTally {
 public:
  // The place of the module that a parameter counts under: its layer if that is numbered, or else its owner.
  std::size_t module_of(TextId parameter, std::string_view name);

  void add_gradient(std::size_t module, double norm) { add(modules_[module].gradient, norm); }
  void add_parameter(std::size_t module, double norm) { add(modules_[module].parameters, norm); }

  std::vector<ModuleNorms> take();

 private:
  static void add(std::optional<double>& squares, double norm) { squares = squares.value_or(0) + norm * norm; }

  std::vector<ModuleNorms> modules_;  // with squares in place of norms
  std::map<std::string, std::size_t, std::less<>> by_path_;
  std::unordered_map<TextId, std::size_t> by_parameter_;
};

}  // namespace opscope
