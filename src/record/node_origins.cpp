#include "record/node_origins.h"

#include <algorithm>

namespace opscope {
namespace {

// Per thread, 56 MB at most. A node older than this when its backward runs has no forward stack.
constexpr std::size_t kRememberedClaims = 1 << 20;
constexpr std::uint64_t kRememberedSteps = 64;

}  // namespace

void NodeOrigins::claim(std::uint64_t thread, std::uint64_t first, std::uint64_t end, Origin origin) {
  auto& claims = claims_[thread];
  if (!claims.empty() && end <= claims.back().end) return;
  if (claims.size() == kRememberedClaims) claims.pop_front();
  claims.push_back({first, end, step_, origin});
}

void NodeOrigins::begin_step(std::uint64_t step) {
  step_ = step;
  for (auto& [thread, claims] : claims_) {
    while (!claims.empty() && claims.front().step + kRememberedSteps < step) claims.pop_front();
  }
  std::erase_if(claims_, [](const auto& entry) { return entry.second.empty(); });
}

NodeOrigins::Origin NodeOrigins::find(std::uint64_t thread, std::uint64_t sequence) const {
  const auto found = claims_.find(thread);
  if (found == claims_.end() || sequence < found->second.front().first) return {};
  // Each claim takes at least one number, which bounds how far back this one can be.
  const auto& claims = found->second;
  if (sequence >= claims.back().end) return {};
  const auto distance = std::min<std::uint64_t>(claims.back().end - sequence, claims.size());
  const auto earliest = claims.end() - static_cast<std::ptrdiff_t>(distance);
  if (earliest->end > sequence) return earliest->origin;
  return std::ranges::upper_bound(earliest, claims.end(), sequence, {}, &Claim::end)->origin;
}

}  // namespace opscope
