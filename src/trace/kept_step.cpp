#include "trace/kept_step.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/numbers.h"
#include "base/sizes.h"
#include "base/utf8.h"
#include "trace/block_format.h"
#include "trace/stored_json.h"

namespace opscope {
namespace {
namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::string_view kKeptPrefix = "kept-";
constexpr const char* kDraftSuffix = ".part";
constexpr int kKeptFormat = 1;

// Python reads the contents, and takes them as they are.
std::string contents_checksum(std::string_view contents) { return std::to_string(block_checksum(contents)); }

safetensors::Header header_of(const KeptStep& kept) {
  const json facts{{"format", kKeptFormat},
                   {"bad_step", BadStep::fields(kept.bad)},
                   {"invocation", kept.invocation.encode()},
                   {"world_size", kept.world_size},
                   {"twins", kept.twins}};
  return {kept.tensors,
          {{"opscope", facts.dump()}, {"contents", kept.contents}, {"checksum", contents_checksum(kept.contents)}}};
}

}  // namespace

std::string Invocation::encode() const {
  std::vector<Bytes> words(command.size());
  std::ranges::transform(command, words.begin(), bytes_of_text);
  return json{words, bytes_of_text(directory.native()), is_masked, is_of_one_rank, block}.dump();
}

Invocation Invocation::decode(std::string_view text) {
  try {
    const json stored = parse_counts(text);
    Invocation invocation{{}, text_of_bytes(stored.at(1)), stored.at(2), stored.at(3), stored.at(4)};
    std::ranges::transform(stored.at(0).get<std::vector<Bytes>>(), std::back_inserter(invocation.command),
                           text_of_bytes);
    return invocation;
  } catch (const json::exception&) {
    throw Error("the stored command is damaged");
  }
}

KeptStepWriter::KeptStepWriter(const fs::path& process_folder, const KeptStep& kept)
    : path_(kept_step_path(process_folder, kept.bad.step)),
      draft_(path_.native() + kDraftSuffix),
      file_(::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, safetensors::kOwnerOnly)) {
  check(file_.is_open() ? 0 : errno);
  try {
    const std::string header = safetensors::encode(header_of(kept));
    std::uint64_t size = header.size();
    for (const safetensors::Entry& tensor : kept.tensors) size += tensor.size;
    const auto require_room = [&](std::uint64_t bytes) {
      std::error_code unknown;
      if (const std::uint64_t room = fs::space(process_folder, unknown).available; room < bytes)
        throw Error(fmt::format("it takes {}, which is more than half of the room left on the disk", size_text(size)));
    };
    require_room(2 * size);
    // Other ranks are doing the same, so the room is taken at once and then counted again.
    const bool is_reserved = ::fallocate(file_.get(), 0, 0, static_cast<off_t>(size)) == 0;
    check(is_reserved || errno == EOPNOTSUPP ? 0 : errno);
    require_room(size);
    append(header);
  } catch (const Error&) {
    ::unlink(draft_.c_str());
    throw;
  }
}

KeptStepWriter::~KeptStepWriter() { ::unlink(draft_.c_str()); }

void KeptStepWriter::append(std::string_view bytes) { check(write_all(file_.get(), bytes)); }

void KeptStepWriter::finish() {
  check(::fsync(file_.get()) == 0 && ::rename(draft_.c_str(), path_.c_str()) == 0 ? 0 : errno);
}

void KeptStepWriter::check(int error) const {
  if (error != 0) throw system_failure("cannot write " + path_.string(), error);
}

KeptStep read_kept_step(const fs::path& file) {
  safetensors::Header header = safetensors::read_header(file);
  try {
    const json facts = parse_counts(header.metadata["opscope"]);
    if (facts.at("format") != kKeptFormat) throw Error(file.string() + " is from a later version of opscope");
    KeptStep kept{.invocation = Invocation::decode(facts.at("invocation").get<std::string>()),
                  .world_size = facts.at("world_size"),
                  .twins = facts.at("twins"),
                  .contents = std::move(header.metadata["contents"]),
                  .tensors = std::move(header.entries)};
    BadStep::fields(kept.bad) =
        facts.at("bad_step")
            .get<std::tuple<std::uint64_t, Trouble, std::uint64_t, std::uint64_t, std::uint64_t, bool>>();
    const auto checksum = header.metadata.find("checksum");
    const bool is_intact = checksum == header.metadata.end() || checksum->second == contents_checksum(kept.contents);
    const auto is_later = [](const auto& twin) { return twin.second > twin.first; };
    if (kept.bad.trouble <= highest(Trouble{}) && kept.twins.contains(kept.bad.step) &&
        std::ranges::none_of(kept.twins, is_later) && is_intact)
      return kept;
  } catch (const json::exception& error) {
    throw Error(fmt::format("{} is damaged, or not opscope's: {}", file.string(), error.what()));
  }
  throw Error(file.string() + " is damaged, or not opscope's");
}

fs::path kept_step_path(const fs::path& process_folder, std::uint64_t step) {
  return process_folder / fmt::format("{}{:08}.safetensors", kKeptPrefix, step);
}

bool is_kept_step_name(const fs::path& file) {
  const std::string name = file.filename();
  if (!name.starts_with(kKeptPrefix)) return false;
  const auto step = leading_number<std::uint64_t>(name.substr(kKeptPrefix.size()));
  const std::string own = kept_step_path({}, step.value_or(0));
  return name == own || name == own + kDraftSuffix;
}

std::vector<fs::path> list_kept_steps(const fs::path& process_folder) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(process_folder, absent)) {
    if (is_kept_step_name(entry.path()) && entry.path().extension() != kDraftSuffix) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

fs::path bad_step_board_path(const fs::path& recording) { return recording / ".opscope-bad-steps"; }

}  // namespace opscope
