// The JSON shapes that several reports share. Heavy to compile: include it only where JSON is built.
#pragma once

#include <nlohmann/json.hpp>

#include "analysis/summary.h"

namespace opscope {

using Json = nlohmann::ordered_json;

// Strict JSON has no NaN or Inf, so those become the strings "nan", "inf" and "-inf".
Json json_number(double number);

Json json_of(const TensorSummary& tensor);
Json json_of(const OpPlace& place);
Json json_of(const CollectiveKey& key);
Json json_of(const OpSummary& op);

// Bytes that are not UTF-8, as in some file names, are replaced.
std::string serialize(const Json& json, int indent);

}  // namespace opscope
