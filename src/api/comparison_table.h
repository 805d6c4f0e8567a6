#pragma once

#include <filesystem>
#include <string>

#include "analysis/compare/comparison.h"

namespace opscope {

// Throws Error unless the name ends in .xlsx or .csv and the file could be written. Creates nothing.
void check_table_path(const std::filesystem::path& file);

// Writes the rows that CompareOptions::keep_rows kept. An existing file is replaced only by a complete one.
void write_comparison_table(const std::filesystem::path& file, const Comparison& comparison,
                            const std::string& summary_text);

}  // namespace opscope
