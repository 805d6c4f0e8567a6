#include "base/process.h"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <sstream>

#include "base/files.h"
#include "base/numbers.h"
#include "base/strings.h"

namespace opscope {
namespace {

// Process ids mean something only within this.
std::string world() {
  const std::string boot = first_line_of("/proc/sys/kernel/random/boot_id");
  std::error_code ignored;
  return boot + "/" + std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string() + "/";
}

std::string process_file(std::int64_t id, const char* name) {
  return try_read_file("/proc/" + std::to_string(id) + "/" + name).value_or("");
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<std::string> command_line() {
  std::vector<std::string> words;
  std::istringstream file(try_read_file("/proc/self/cmdline").value_or(""));
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

std::int64_t process_status(std::int64_t id, std::string_view field) {
  const std::string label = std::string(field) + ":";
  for (const std::string& line : split(process_file(id, "status"), '\n')) {
    if (line.starts_with(label)) return leading_number<std::int64_t>(trimmed(line.substr(label.size()))).value_or(0);
  }
  return 0;
}

std::string process_birth(std::int64_t id) {
  // The fields of proc(5) are counted from after the name, which may hold anything.
  constexpr int kStateField = 3;
  constexpr int kStartField = 22;
  const std::string line = process_file(id, "stat");
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string field;
  if (!(fields >> field) || field == "Z" || field == "X") return {};
  for (int number = kStateField; number < kStartField; ++number) fields >> field;
  return world() + field;
}

Liveness process_liveness(std::int64_t id, std::string_view birth) {
  if (!birth.starts_with(world())) return Liveness::kOutOfSight;
  return process_birth(id) == birth ? Liveness::kRunning : Liveness::kGone;
}

}  // namespace opscope
