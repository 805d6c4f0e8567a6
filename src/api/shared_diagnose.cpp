#include "api/shared_diagnose.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/diagnose/diagnose_run.h"
#include "analysis/diagnose/join.h"
#include "analysis/sharing/messages.h"
#include "analysis/vitals.h"
#include "api/diagnose.h"
#include "api/runs.h"
#include "api/version.h"
#include "base/error.h"
#include "base/numbers.h"
#include "report/warning_text.h"
#include "trace/record_file.h"
#include "trace/survey.h"

namespace opscope {
namespace {

using sharing::Answer;
using sharing::FolderKey;
using sharing::Offer;
using sharing::Share;

// The rank folders of one process's disk. A machine may have none.
class OwnFolders {
 public:
  OwnFolders(const std::filesystem::path& recording, StepRange steps) {
    if (std::error_code ignored; !std::filesystem::is_directory(recording, ignored)) return;
    for (const ProcessFolder& folder : list_process_folders(recording)) {
      const auto start = parse_number<std::uint64_t>(opening_property(folder.path, "started_unix_ns"));
      const FolderKey key{folder.rank, folder.attempt, start.value_or(0)};
      folders_[key] = folder;
      offer_.folders[key] = size_of_steps(folder.path, steps);
    }
    offer_.world_size = stated_world_size(recording);
  }

  const Offer& offer() const { return offer_; }

  Answer diagnose(const Share& share) const {
    std::vector<ProcessFolder> chosen;
    for (const auto& [key, folder] : folders_) {
      if (std::ranges::binary_search(share.folders, key)) chosen.push_back(folder);
    }
    Answer answer;
    diagnose_processes(parts_of(chosen), share.scope,
                       [&](ProcessDiagnosis process) { answer.push_back(std::move(process)); });
    return answer;
  }

 private:
  std::map<FolderKey, ProcessFolder> folders_;
  Offer offer_;
};

// A message begins with what all processes must agree on.
std::string terms_of(StepRange steps) { return fmt::format("opscope {}, steps {}\n", version(), steps.text()); }

template <class Message>
Message opened(std::string_view bytes, StepRange steps, std::size_t sender) {
  const std::string terms = terms_of(steps);
  if (!bytes.starts_with(terms))
    throw Error(fmt::format("process {} of this command has another version of opscope, or other --steps", sender));
  try {
    return sharing::decode<Message>(bytes.substr(terms.size()));
  } catch (const Error& error) {
    throw Error(fmt::format("the message of process {} of this command cannot be read: {}", sender, error.what()));
  }
}

// A folder that several see, on one machine or a shared disk, goes to the one with the least to do.
std::vector<Share> share_out(std::span<const Offer> offers, StepRange steps) {
  std::map<FolderKey, std::vector<std::size_t>> readers;
  std::vector<std::uint64_t> sizes;
  for (std::size_t i = 0; i < offers.size(); ++i) {
    for (const auto& [folder, size] : offers[i].folders) {
      if (readers[folder].empty()) sizes.push_back(size);
      readers[folder].push_back(i);
    }
  }
  std::vector<Share> shares(offers.size(), {.scope = {steps, readers.size() > 1, shared_read_limit(sizes)}});
  for (const auto& [folder, able] : readers)
    shares[std::ranges::min(able, {}, [&](std::size_t i) { return shares[i].folders.size(); })].folders.push_back(
        folder);
  return shares;
}

class Leader {
 public:
  Leader(Peers& peers, StepRange steps) : peers_(peers), steps_(steps) {}

  // Nothing if no process has a rank folder.
  std::optional<Diagnosis> run(const OwnFolders& own) {
    const std::vector<Offer> offers = gathered(own.offer());
    const std::vector<Share> shares = share_out(offers, steps_);
    std::vector<std::string> replies;
    replies.reserve(shares.size());
    for (const Share& share : std::span(shares).subspan(1))
      replies.push_back(terms_of(steps_) + sharing::encode(share));
    peers_.reply(replies);
    std::vector<Answer> answers = gathered(own.diagnose(shares.front()));

    std::map<FolderKey, ProcessDiagnosis*> in_order;
    for (std::size_t i = 0; i < answers.size(); ++i) {
      for (std::size_t j = 0; j < std::min(answers[i].size(), shares[i].folders.size()); ++j)
        in_order[shares[i].folders[j]] = &answers[i][j];
    }
    if (in_order.empty() && silent_.empty()) return std::nullopt;
    RunDiagnosis run;
    for (const auto& [key, process] : in_order) run.add(std::move(*process));
    const auto stating = std::ranges::find_if(offers, [](const Offer& offer) { return offer.world_size.has_value(); });
    return std::move(run).finish(stating == offers.end() ? std::nullopt : stating->world_size);
  }

  const std::set<std::uint64_t>& silent() const { return silent_; }

 private:
  template <class Message>
  std::vector<Message> gathered(Message own) {
    const std::vector<std::string> others = peers_.collect();
    std::vector<Message> all(others.size() + 1);
    all.front() = std::move(own);
    for (std::size_t i = 1; i < all.size(); ++i) {
      if (others[i - 1].empty()) {
        silent_.insert(i);
      } else {
        all[i] = opened<Message>(others[i - 1], steps_, i);
      }
    }
    return all;
  }

  Peers& peers_;
  StepRange steps_;
  std::set<std::uint64_t> silent_;
};

}  // namespace

Diagnosis lead_diagnosis(Peers& peers, const std::filesystem::path& recording, StepRange steps,
                         std::span<const std::string> ignored) {
  std::ranges::for_each(ignored, check_ignorable);
  Leader leader(peers, steps);
  auto whole = leader.run(OwnFolders(recording, steps));
  if (!whole) return diagnose(recording, steps, ignored);
  if (leader.silent().empty()) return finished(*std::move(whole), recording, steps, ignored);
  const Warning silence{.kind = WarningKind::kSilentProcesses,
                        .counts = {leader.silent().begin(), leader.silent().end()}};
  narrow(*whole, silence);
  if (whole->has_findings()) whole = finished(*std::move(whole), recording, steps, ignored);
  if (!whole->has_findings()) throw Error("no verdict: " + warning_text(silence));
  return *std::move(whole);
}

void help_with_diagnosis(Peers& peers, const std::filesystem::path& recording, StepRange steps) {
  const OwnFolders own(recording, steps);
  const auto share = opened<Share>(peers.ask(terms_of(steps) + sharing::encode(own.offer())), steps, 0);
  peers.ask(terms_of(steps) + sharing::encode(own.diagnose(share)));
}

}  // namespace opscope
