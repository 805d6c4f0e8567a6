// A term's value as a data sheet writes it, such as 80 gb or 400 Gb/s.
#pragma once

#include <optional>
#include <string_view>

#include "plan/formula/sheet.h"

namespace opscope::plan {

// Throws Error for a forgotten unit or a percentage, which would give a wrong plan, or an error far from its cause.
void check_hardware_constant(std::string_view name, double value, std::string_view place);

// In the term's own unit. Nothing if the text is no single number, with or without a unit, and so may be a formula.
// Throws Error, which starts with `place`, for a value that no hardware can have.
std::optional<double> read_quantity(const Term& term, std::string_view text, std::string_view place);

}  // namespace opscope::plan
