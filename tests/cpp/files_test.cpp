#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "base/error.h"
#include "base/held_file.h"
#include "sandbox/overlay.h"
#include "sandbox/requests.h"
#include "sandbox/tracee.h"
#include "scratch_folder.h"

namespace opscope {
namespace {

TEST(HeldFile, LeavesAloneTheFileThatTookItsNumber) {
  const ScratchFolder folder;
  int theirs = -1;
  {
    HeldFile ours(folder.path() / "ours", O_WRONLY | O_CREAT);
    const int number = ours.descriptor();
    ::close(number);
    const int opened = ::open((folder.path() / "theirs").c_str(), O_WRONLY | O_CREAT, 0600);
    theirs = ::dup2(opened, number);
    if (opened != theirs) ::close(opened);
    EXPECT_EQ(::write(ours.descriptor(), "a", 1), 1);
  }
  EXPECT_EQ(::write(theirs, "b", 1), 1);
  ::close(theirs);
  EXPECT_EQ(file_bytes(folder.path() / "ours"), "a");
  EXPECT_EQ(file_bytes(folder.path() / "theirs"), "b");
}

TEST(HeldFile, DoesNotMakeItsFileAgain) {
  const ScratchFolder folder;
  HeldFile ours(folder.path() / "ours", O_WRONLY | O_CREAT);
  ::close(ours.descriptor());
  std::filesystem::remove(ours.path());
  EXPECT_THROW(ours.descriptor(), Error);
}

TEST(Requests, OnlyThoseThatReadAreSent) {
  using namespace std::string_literals;
  const std::string hello = "\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03"s;
  for (const std::string& bytes : {"PUT /bucket/last.ckpt HTTP/1.1\r\n"s, "SSH-2.0-OpenSSH"s, hello})
    EXPECT_TRUE(may_change_server(bytes)) << bytes;
  for (const std::string& bytes : {"GET /a HTTP/1.1\r\n"s, "POST training loss"s, hello + "opscope-dry-run", ""s})
    EXPECT_FALSE(may_change_server(bytes)) << bytes;
}

class OverlayTest : public testing::Test {
 protected:
  OverlayTest() {
    std::filesystem::create_directories(root_ / "old");
    std::filesystem::create_directories(root_ / "exempt");
    set_file_bytes(root_ / "old/weights", "good");
    std::filesystem::create_symlink("old/weights", root_ / "last");
  }

  Place at(const std::string& path) const { return overlay_.resolve(::getpid(), root_, path, true); }

  std::vector<std::string> listing(const std::string& path) const {
    std::vector<std::string> names;
    for (const auto& [name, status] : overlay_.entries(at(path).seen)) names.push_back(name);
    return names;
  }

  const ScratchFolder folder_;
  const std::filesystem::path root_ = std::filesystem::canonical(folder_.path());
  const SandboxRules rules_{
      [this](const std::filesystem::path& path) { return path.parent_path() == root_ / "exempt"; }};
  Overlay overlay_{rules_};
};

TEST_F(OverlayTest, AWriteThroughALinkGoesToACopy) {
  std::ofstream(overlay_.copy_up(at("last"), true), std::ios::app) << "+";
  EXPECT_EQ(file_bytes(at("old/../old/weights").actual), "good+");
  EXPECT_EQ(file_bytes(root_ / "old/weights"), "good");
}

TEST_F(OverlayTest, ARenamedFolderTakesItsChangesAlong) {
  std::ofstream(overlay_.create(at("old/log"))) << "new";
  overlay_.rename(at("old"), at("moved"), false);
  overlay_.remove(at("moved/weights"), false);
  EXPECT_EQ(listing("."), (std::vector<std::string>{"exempt", "last", "moved"}));
  EXPECT_EQ(listing("moved"), std::vector<std::string>{"log"});
  EXPECT_THROW(at("old/weights"), Refusal);
  EXPECT_EQ(file_bytes(root_ / "old/weights"), "good");
  EXPECT_FALSE(std::filesystem::exists(root_ / "old/log"));
}

TEST_F(OverlayTest, RefusesWhatTheKernelWould) {
  EXPECT_THROW(overlay_.create(at("old/weights")), Refusal);
  EXPECT_THROW(overlay_.remove(at("old"), true), Refusal);
  EXPECT_THROW(overlay_.rename(at("old"), at("old/inner"), true), Refusal);
}

TEST_F(OverlayTest, WhatIsExemptIsWrittenInPlace) {
  EXPECT_EQ(overlay_.create(at("exempt/index")), root_ / "exempt/index");
}

}  // namespace
}  // namespace opscope
