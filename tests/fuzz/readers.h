// Every file reader behind one interface, for libFuzzer and for the seeded tests.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opscope::fuzz {

struct Reader {
  std::string_view name;
  std::vector<std::string> (*seeds)();
  void (*read)(const std::filesystem::path& folder, std::string_view bytes);
  int trials = 400;  // in the seeded test; fewer where each takes long
};

std::span<const Reader> readers();

// Its parts, each from a file of that name.
std::span<const Reader> run_readers();
std::span<const Reader> side_file_readers();
std::span<const Reader> message_readers();
std::span<const Reader> plan_readers();

// Saves the bytes in an empty folder, and does with them what a user would. Returns false if they are refused with an
// Error. Any other exception is a defect.
bool feed(const Reader& reader, std::string_view bytes);

}  // namespace opscope::fuzz
