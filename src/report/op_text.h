// Ops, tensors and places as every text report writes them. All results are printable.
#pragma once

#include <span>
#include <string>

#include "analysis/summary.h"

namespace opscope {

// "train.py:42"
std::string location_text(const SourceFrame& frame);
std::string location_text(const OpPlace& place);

// "blocks.1.attention (Attention)"; empty outside modules.
std::string module_text(const OpPlace& place);

// "float32[2, 16]"
std::string type_text(const TensorSummary& tensor);

inline std::string_view nan_or_inf(bool is_nan) { return is_nan ? "NaN" : "Inf"; }

// "NaN 12, +Inf 3 of 64"; empty if all are finite.
std::string nonfinite_text(const Digest& digest);

// The non-finite elements, then the range of the rest.
std::string statistics_text(const TensorSummary& tensor);

// The first few, and how many more. Not yet printable.
std::string parameter_list(std::span<const std::string> names);

// As JSON has it too.
std::string_view parameter_name(std::string_view name);

// "1e-05", "[2, 16]"
std::string value_text(const ScalarSummary& scalar);

// "aten::softmax(dim=-1)"
std::string call_text(const OpSummary& op);

// A line for each input and output, up to `most` of either, the non-finite ones first among them.
std::string tensor_table(const OpSummary& op, std::string_view indent, std::size_t most);

// The source line that ran the op, and the user's own lines that led there.
std::string source_text(const OpPlace& place, std::string_view indent);

}  // namespace opscope
