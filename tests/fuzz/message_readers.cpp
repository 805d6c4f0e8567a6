// Text and bytes that come from no file: the messages of a shared diagnosis, and whatever may hold a secret.
#include <fmt/core.h>

#include <stdexcept>

#include "analysis/sharing/messages.h"
#include "api/shared_diagnose.h"
#include "base/secrets.h"
#include "base/strings.h"
#include "inputs.h"
#include "readers.h"
#include "report/results/diagnosis_report.h"

namespace opscope::fuzz {
namespace fs = std::filesystem;
namespace {

// Plays the first process, gives the other all that it offers, and notes the offer, the answer and the share.
class NotingLeader : public Peers {
 public:
  std::vector<std::string> collect() override { return {}; }
  void reply(std::span<const std::string> /*messages*/) override {}

  std::string ask(const std::string& message) override {
    (messages_ += message) += kNextFile;
    if (!share_.empty()) return "";
    const std::string terms = message.substr(0, message.find('\n') + 1);
    sharing::Share share{.scope = {.has_other_processes = true, .read_limit = 1 << 20}};
    for (const auto& [folder, size] : sharing::decode<sharing::Offer>(message.substr(terms.size())).folders)
      share.folders.push_back(folder);
    return share_ = terms + sharing::encode(share);
  }

  std::string messages() const { return messages_ + share_; }

 private:
  std::string messages_;
  std::string share_;
};

// Each message is the input's next part.
class ScriptedPeers : public Peers {
 public:
  explicit ScriptedPeers(std::string_view bytes) : bytes_(bytes) {}

  std::vector<std::string> collect() override { return {ask("")}; }
  void reply(std::span<const std::string> /*messages*/) override {}
  std::string ask(const std::string& /*message*/) override { return std::string(take_part(bytes_)); }

 private:
  std::string_view bytes_;
};

// Each seed is of a job whose two ranks are fixtures.
std::vector<std::string> sharing_seeds() {
  std::vector<std::string> seeds;
  for (const auto& [first, second] :
       {std::pair{"format-1", "facts/trained"}, {"facts/stalled", "unmasked"}, {"facts/watched", "facts/replayed"}}) {
    const ScratchFolder job;
    fs::copy(in_project("tests/fixtures") / first / "rank-0", job.path() / "rank-0");
    fs::copy(in_project("tests/fixtures") / second / "rank-0", job.path() / "rank-1");
    NotingLeader leader;
    help_with_diagnosis(leader, job.path(), {});
    seeds.push_back(leader.messages());
  }
  return seeds;
}

void read_shared_messages(const fs::path& folder, std::string_view bytes) {
  ScriptedPeers peers(bytes);
  const Diagnosis diagnosis = lead_diagnosis(peers, folder, {}, {});
  diagnosis_text(diagnosis, Detail::kEverything);
  diagnosis_json(diagnosis);
  help_with_diagnosis(peers, folder, {});
}

std::vector<std::string> secret_seeds() {
  return split(file_bytes(in_project("tests/fuzz/seeds/secrets.txt")).append("token=a"), '\n');
}

// Text is masked as it is stored and again as it is read, and the second time must change nothing.
void mask_text(const fs::path& /*folder*/, std::string_view bytes) {
  bool has_secret = false;
  for (const TextKind kind : {TextKind::kName, TextKind::kProse, TextKind::kCode}) {
    const std::string masked = mask_secrets(bytes, kind);
    if (const std::string again = mask_secrets(masked, kind); again != masked)
      throw std::logic_error(fmt::format("masking again makes\n{}\nof\n{}", again, masked));
    has_secret |= masked != bytes;
  }
  const std::vector<std::string> words = split(bytes, ' ');
  has_secret |= mask_command(words) != words;
  mask_named_value(words.front(), words.back());
  if (!has_secret) throw Error("it has no secret");
}

constexpr Reader kMessageReaders[] = {{"sharing", sharing_seeds, read_shared_messages},
                                      {"secrets", secret_seeds, mask_text}};

}  // namespace

std::span<const Reader> message_readers() { return kMessageReaders; }

}  // namespace opscope::fuzz
