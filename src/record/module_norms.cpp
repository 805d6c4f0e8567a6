#include "record/module_norms.h"

#include <cmath>
#include <utility>

namespace opscope {
namespace {

std::string_view module_path(std::string_view parameter) {
  std::size_t end = 0;
  for (std::size_t start = 0, dot = 0; (dot = parameter.find('.', start)) != std::string_view::npos; start = dot + 1) {
    end = dot;
    if (parameter.find_first_not_of("0123456789", start) == dot) break;
  }
  return parameter.substr(0, end);
}

}  // namespace

std::size_t ModuleTally::module_of(TextId parameter, std::string_view name) {
  const auto [known, is_new] = by_parameter_.try_emplace(parameter);
  if (!is_new) return known->second;
  const auto [module, is_first] = by_path_.try_emplace(std::string(module_path(name)), modules_.size());
  if (is_first) modules_.push_back({module->first});
  return known->second = module->second;
}

std::vector<ModuleNorms> ModuleTally::take() {
  const auto take_root = [](std::optional<double>& squares) {
    const std::optional<double> taken = std::exchange(squares, std::nullopt);
    return taken ? std::optional(std::sqrt(*taken)) : std::nullopt;
  };
  std::vector<ModuleNorms> norms;
  for (auto& [module, gradient, parameters] : modules_) {
    if (gradient || parameters) norms.push_back({module, take_root(gradient), take_root(parameters)});
  }
  return norms;
}

}  // namespace opscope
