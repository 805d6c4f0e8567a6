#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "analysis/compare/comparison.h"

namespace opscope {

inline constexpr std::uint32_t kRowsPerSheet = (1U << 20) - 1;  // Excel's limit, less the header

// These throw Error with the cause alone, for the caller to name the file.
void write_workbook(const std::filesystem::path& file, const Comparison& comparison, const std::string& summary_text,
                    std::uint32_t rows_per_sheet = kRowsPerSheet);
void write_table_csv(const std::filesystem::path& file, const Comparison& comparison);

}  // namespace opscope
