#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace opscope {

// Throws Error if the file could not be written, or would replace an input or a part of a recording.
// It is quick, so that a mistake can be told before the work.
void check_output_file(const std::filesystem::path& file, const std::vector<std::string>& inputs = {});

// With either of these, the file appears whole or not at all, and keeps its permissions. Both throw Error.
void replace_atomically(const std::filesystem::path& file,
                        const std::function<void(const std::filesystem::path& draft)>& write);
void write_atomically(const std::string& path, std::string_view text);

// In either case of letters.
bool has_extension(const std::filesystem::path& file, const char* extension);

}  // namespace opscope
