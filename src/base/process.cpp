#include "base/process.h"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace opscope {
namespace {

// Process ids mean something only within this.
std::string world() {
  std::string boot;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot);
  std::error_code ignored;
  return boot + "/" + std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string() + "/";
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<std::string> command_line() {
  std::vector<std::string> words;
  std::ifstream file("/proc/self/cmdline");
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

std::int64_t process_status(std::int64_t id, std::string_view field) {
  std::ifstream file("/proc/" + std::to_string(id) + "/status");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(std::string(field) + ":")) return std::stoll(line.substr(field.size() + 1));
  }
  return 0;
}

std::string process_birth(std::int64_t id) {
  // The fields of proc(5) are counted from after the name, which may hold anything.
  constexpr int kStateField = 3;
  constexpr int kStartField = 22;
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(id) + "/stat"), line, '\0');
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
