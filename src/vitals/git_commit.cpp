#include "vitals/git_commit.h"

#include <algorithm>
#include <cctype>
#include <sstream>

#include "base/files.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

bool remove_prefix(std::string& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.erase(0, prefix.size());
  return true;
}

fs::path git_folder_around(fs::path folder) {
  for (std::error_code ignored;; folder = folder.parent_path()) {
    if (fs::exists(folder / ".git" / "HEAD", ignored)) return folder / ".git";
    // In a worktree or a submodule, .git is a file that says where the folder is.
    if (std::string link = first_line_of(folder / ".git"); remove_prefix(link, "gitdir: ")) return folder / link;
    if (!folder.has_relative_path()) return {};
  }
}

std::string resolve_branch(const fs::path& git_folder, const std::string& branch) {
  const fs::path shared = git_folder / first_line_of(git_folder / "commondir");
  if (std::string commit = first_line_of(shared / branch); !commit.empty()) return commit;
  std::istringstream packed(try_read_file(shared / "packed-refs").value_or(""));
  for (std::string line; std::getline(packed, line);) {
    if (line.ends_with(" " + branch)) return line.substr(0, line.find(' '));
  }
  return {};
}

}  // namespace

std::string git_commit(const fs::path& folder) {
  const fs::path git_folder = git_folder_around(folder);
  if (git_folder.empty()) return {};
  std::string head = first_line_of(git_folder / "HEAD");
  if (remove_prefix(head, "ref: ")) head = resolve_branch(git_folder, head);
  return std::ranges::all_of(head, [](unsigned char digit) { return std::isxdigit(digit) != 0; }) ? head : "";
}

}  // namespace opscope
