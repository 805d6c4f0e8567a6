// Lets a program run as if it could write files, while none of them changes.
//
// A second process follows its system calls with ptrace, so native code and child processes are covered, no privilege
// is needed, and the sandbox can be left again. What the program writes goes to a scratch folder, where only it finds
// it, and servers are not asked for changes. This guards against a program's ordinary work, and not against one that
// tries to get out.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace opscope {

// Exists only inside a sandbox. A process that looks it up has acknowledged that it is in one.
inline constexpr const char* kSandboxMarker = "/proc/opscope-sandbox";

struct SandboxRules {
  // What is written for real. It is given absolute paths without links, and is called in the second process.
  std::function<bool(const std::filesystem::path&)> is_exempt;

  // A process that opens a file of this name before it has acknowledged the sandbox is killed, with this message.
  std::string guarded_file;
  std::string guard_message;
};

// For all threads of this process, and all that they start. Throws Error, and then nothing has changed.
void enter_sandbox(const SandboxRules& rules);

// Processes that were started inside stay there.
void leave_sandbox();

bool is_in_sandbox();

}  // namespace opscope
