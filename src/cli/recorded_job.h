#pragma once

#include <functional>
#include <memory>
#include <string>

#include "api/claim.h"
#include "api/record_settings.h"
#include "cli/parser.h"

namespace opscope::cli {

// Without its secrets, and quoted for a shell.
std::string command_text(const Arguments& words);

// A command that is run with its Pythons recording, and the folder that they record into.
class RecordedJob {
 public:
  // Fills in the rest of the settings, which must outlive this. Throws Error.
  RecordedJob(Arguments command, const std::string& recording, bool force, RecordSettings& settings);
  RecordedJob(const RecordedJob&) = delete;
  RecordedJob& operator=(const RecordedJob&) = delete;
  ~RecordedJob() { release(); }

  // As run_child(). A dry run and a replay change no file.
  int run(const std::function<void()>& prepare = {});

  // Removes the folder if it is new, and nothing was recorded.
  void release();

 private:
  Arguments command_;
  const RecordSettings& settings_;
  bool folder_is_new_;
  std::unique_ptr<Claim> claim_;
};

}  // namespace opscope::cli
