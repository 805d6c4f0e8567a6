#include "trace/vitals_file.h"

#include <fcntl.h>

#include <array>
#include <charconv>
#include <fstream>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "base/secret_names.h"
#include "base/secrets.h"
#include "trace/record_file.h"

namespace opscope {
namespace fs = std::filesystem;
namespace {

constexpr std::uint64_t kMostBytesOfChanges = 256 << 10;

const std::string& apply_change(Vitals& vitals, const VitalChange& change) {
  auto entry = vitals.find(change.key);
  if (entry == vitals.end()) entry = vitals.emplace(change.key, "").first;
  if (!change.appends) entry->second.clear();
  return entry->second.append(change.text);
}

}  // namespace

VitalsWriter::VitalsWriter(fs::path process_folder) : folder_(std::move(process_folder)) { rewrite(); }

void VitalsWriter::store(const VitalChange& change) {
  const std::string& whole = apply_change(vitals_, change);
  // A secret may have begun in an earlier piece.
  constexpr std::size_t kLookBack = 256;
  const std::string_view latest =
      std::string_view(whole).substr(whole.size() - std::min(whole.size(), change.text.size() + kLookBack));
  encoder_.clear();
  const bool has_plain_key = plain_keys_.contains(change.key) ||
                             (classify_name(change.key) == SecretName::kNone && plain_keys_.emplace(change.key).second);
  if ((has_plain_key ? mask_secrets(latest) : mask_named_value(change.key, latest)) == latest) {
    encoder_.put_record(change);
  } else {
    encoder_.put_record(VitalChange{change.key, mask_named_value(change.key, whole)});
  }
  file_->append(encoder_.bytes());
  if (file_->size() > most_bytes_) rewrite();
}

void VitalsWriter::note_moved_to(fs::path process_folder) {
  folder_ = std::move(process_folder);
  file_->note_moved_to(vitals_path(folder_));
}

void VitalsWriter::seal() {
  encoder_.clear();
  encoder_.put_record(Seal{});
  file_->append(encoder_.bytes());
}

void VitalsWriter::rewrite() {
  auto draft = std::make_unique<BlockWriter>(vitals_draft_path(folder_), WriteMethod::kMapped);
  encoder_.clear();
  for (const auto& [key, value] : vitals_) encoder_.put_record(VitalChange{key, mask_named_value(key, value)});
  draft->append(encoder_.bytes());
  std::error_code error;
  fs::rename(vitals_draft_path(folder_), vitals_path(folder_), error);
  if (error) throw system_failure("cannot write " + vitals_path(folder_).string(), error.value());
  file_ = std::move(draft);
  file_->note_moved_to(vitals_path(folder_));
  most_bytes_ = 2 * file_->size() + kMostBytesOfChanges;
}

VitalsFile read_vitals_file(const fs::path& process_folder) {
  VitalsFile stored;
  if (process_folder.empty()) return stored;
  stored.damage = read_record_file(vitals_path(process_folder), [&](RecordType type, Decoder& fields) {
    if (type == VitalChange::kType) apply_change(stored.vitals, fields.record<VitalChange>());
  });
  for (auto& [key, value] : stored.vitals) value = mask_named_value(key, value);
  return stored;
}

bool vitals_are_sealed(const fs::path& process_folder) {
  bool is_sealed = false;
  skim_record_file(vitals_path(process_folder),
                   [&](RecordType type, Decoder& /*fields*/) { is_sealed = type == Seal::kType; });
  return is_sealed;
}

void write_exit_file(const char* path, ProcessExit exit) noexcept {
  const std::string_view kind = exit.by_signal ? "signal " : "status ";
  std::array<char, 32> line{};
  char* end = std::to_chars(std::ranges::copy(kind, line.data()).out, &line.back(), exit.number).ptr;
  *end++ = '\n';
  const FileDescriptor file(::open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  [[maybe_unused]] const auto written = ::write(file.get(), line.data(), static_cast<std::size_t>(end - line.data()));
}

std::optional<ProcessExit> read_exit_file(const fs::path& process_folder) {
  std::ifstream file(exit_file_path(process_folder));
  std::string kind;
  int number = 0;
  // Without the end of its line, "signal 1" may have been "signal 15".
  if (!(file >> kind >> number) || file.eof() || (kind != "signal" && kind != "status")) return std::nullopt;
  return ProcessExit{kind == "signal", number};
}

fs::path vitals_path(const fs::path& process_folder) { return process_folder / "vitals.ops"; }
fs::path exit_file_path(const fs::path& process_folder) { return process_folder / "exit.txt"; }
fs::path vitals_draft_path(const fs::path& process_folder) { return process_folder / "vitals.new"; }

}  // namespace opscope
