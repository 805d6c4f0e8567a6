// The names of the ops that stand for work which no dispatcher sees.
#pragma once

namespace opscope {

inline constexpr const char* kCompiledRegionOp = "compiled::region";
inline constexpr const char* kGraphReplayOp = "cuda::graph_replay";

// These are followed by the name of the kernel, or of the class whose code has called one.
inline constexpr const char* kTritonNamespace = "triton::";
inline constexpr const char* kExtensionNamespace = "extension::";

}  // namespace opscope
