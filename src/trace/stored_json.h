#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

namespace opscope {

// For JSON whose numbers are all counts. Any other becomes null, which no count can be read from: nlohmann would make
// one of -1 or 2.5, and of 1e20 with undefined behaviour. Throws json::exception.
inline nlohmann::json parse_counts(std::string_view text) {
  nlohmann::json root = nlohmann::json::parse(text);
  for (std::vector<nlohmann::json*> left{&root}; !left.empty();) {
    nlohmann::json& value = *left.back();
    left.pop_back();
    if (value.is_number() && !value.is_number_unsigned()) value = nullptr;
    if (!value.is_structured()) continue;
    for (nlohmann::json& item : value) left.push_back(&item);
  }
  return root;
}

}  // namespace opscope
