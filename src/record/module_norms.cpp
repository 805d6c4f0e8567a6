#include "record/module_norms.h"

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
  const auto [module, is_first] = by_path_.try_emplace(std::string(module_path(name)), paths_.size());
  if (is_first) paths_.push_back(module->first);
  return known->second = module->second;
}

void ModuleTally::note(Parameter parameter, Norm which, std::optional<double> norm) {
  const auto [place, is_new] = places_.try_emplace(parameter.handle, noted_.size());
  if (is_new) noted_.emplace_back(parameter.module, ModuleNorms{});
  noted_[place->second].second.*which = norm;
}

std::vector<ModuleNorms> ModuleTally::take() {
  std::map<std::size_t, ModuleNorms> by_module;
  for (const auto& [module, own] : noted_) {
    const auto [whole, is_first] = by_module.try_emplace(module, own);
    if (!is_first) whole->second.add(own);
  }
  noted_.clear();
  places_.clear();
  std::vector<ModuleNorms> norms;
  for (auto& [module, whole] : by_module) {
    whole.module = paths_[module];
    if (whole.gradient || whole.parameters) norms.push_back(std::move(whole));
  }
  return norms;
}

}  // namespace opscope
