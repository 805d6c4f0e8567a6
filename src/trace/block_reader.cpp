#include "trace/block_reader.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "trace/block_format.h"
#include "trace/decoder.h"

namespace opscope {

BlockReader::BlockReader(std::filesystem::path path, std::uint64_t offset)
    : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), offset_(offset) {
  if (!file_.is_open()) throw system_failure("cannot read " + path_.string(), errno);
  if (offset == 0) skip_file_header();
}

std::optional<std::string_view> BlockReader::next() {
  const auto payload = read_block();
  // What looks like damage may be a block that was read while it was being written.
  return payload || damage_.empty() ? payload : read_block();
}

std::optional<std::string_view> BlockReader::read_block() {
  damage_.clear();
  if (offset_ == 0 && !skip_file_header()) return std::nullopt;
  block_offset_ = offset_;
  const auto head = peek(sizeof(BlockHeader));
  if (head.size() < sizeof(BlockHeader)) return stop(head.empty() ? "" : "it is cut short");
  const auto header = Decoder(head).fixed<BlockHeader>();
  if (header.length == 0) return stop("");
  if (header.length > kLargestBlock) return stop("a block has an impossible length");
  const std::size_t total = sizeof header + header.length;
  const auto block = peek(total);
  if (block.size() < total) return stop("it is cut short");
  const auto payload = block.substr(sizeof header);
  if (block_checksum(payload) != header.checksum) return stop("a block fails its checksum");
  consumed_ += total;
  offset_ += total;
  return payload;
}

std::string BlockReader::warning(std::string_view reason) const {
  return fmt::format("{} was read only up to byte {}: {}", path_.string(), block_offset_, reason);
}

bool BlockReader::skip_file_header() {
  const auto head = peek(sizeof(FileHeader));
  if (head.size() < sizeof(FileHeader)) {
    stop(head.empty() ? "" : "it is cut short");
    return false;
  }
  const auto header = Decoder(head).fixed<FileHeader>();
  if (header.magic != FileHeader{}.magic || header.version == 0) {
    stop("it does not begin like an opscope file");
    return false;
  }
  if (header.version > kFormatVersion) {
    throw Error(fmt::format("{} has format version {}, and this opscope reads up to version {}; upgrade opscope",
                            path_.string(), header.version, kFormatVersion));
  }
  consumed_ += sizeof header;
  offset_ += sizeof header;
  return true;
}

// Fewer than count bytes only at the end of the file.
std::string_view BlockReader::peek(std::size_t count) {
  constexpr std::size_t kChunk = 256 << 10;
  while (buffer_.size() - consumed_ < count) {
    buffer_.erase(0, consumed_);
    consumed_ = 0;
    const std::size_t held = buffer_.size();
    buffer_.resize(held + kChunk);
    const ssize_t got = ::pread(file_.get(), buffer_.data() + held, kChunk, static_cast<off_t>(offset_ + held));
    if (got < 0 && errno != EINTR) throw system_failure("cannot read " + path_.string(), errno);
    buffer_.resize(held + static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    if (got == 0) break;
  }
  return std::string_view(buffer_).substr(consumed_, count);
}

std::nullopt_t BlockReader::stop(std::string damage) {
  damage_ = std::move(damage);
  buffer_.clear();  // a live writer may yet fill in what was read as zeros
  consumed_ = 0;
  return std::nullopt;
}

}  // namespace opscope
