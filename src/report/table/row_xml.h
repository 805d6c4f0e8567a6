// A sheet's rows as SpreadsheetML. libxlsxwriter prints each cell with fprintf and with its address, which also
// slows compression; through its public functions, a large comparison takes twice as long.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "report/table/table.h"

namespace opscope {

// "inf", "-inf" or "nan": a workbook has no such numbers.
const char* nonfinite_text(double number);

// `row` counts from 0. `styles` gives the workbook's format index for each Tone.
void append_row_xml(std::string& xml, std::uint32_t row, const Cells& cells, std::span<const std::int32_t> styles);

}  // namespace opscope
