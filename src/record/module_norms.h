#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "trace/records.h"
#include "trace/summary_file.h"

namespace opscope {

// Adds a step's norms up by module. Not thread-safe.
class ModuleTally {
 public:
  using Norm = std::optional<double> ModuleNorms::*;

  struct Parameter {
    const void* handle = nullptr;  // only compared
    std::size_t module = 0;
  };

  // The place of the module that a parameter counts under: its layer if that is numbered, or else its owner.
  std::size_t module_of(TextId parameter, std::string_view name);

  // The last one counts, since a step that calls another reports its parameters twice.
  void note(Parameter parameter, Norm which, std::optional<double> norm);

  std::vector<ModuleNorms> take();

 private:
  std::vector<std::string> paths_;
  std::map<std::string, std::size_t, std::less<>> by_path_;
  std::unordered_map<TextId, std::size_t> by_parameter_;
  std::vector<std::pair<std::size_t, ModuleNorms>> noted_;  // of each parameter in this step, with its module
  std::unordered_map<const void*, std::size_t> places_;     // in noted_
};

}  // namespace opscope
