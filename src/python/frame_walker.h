// Reads the calling thread's interpreter frames without the GIL. Only this thread changes them, and it is here.
// It is C because CPython's internal headers are.
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

// `module` is the frame's `self` if its code is the one asked about, and otherwise null. `offset` is in bytes.
typedef void (*OpscopeFrameVisitor)(void* context, const void* code, const void* module, int offset);

// Visits the frames, innermost first. False if this version of Python has an unknown layout.
bool opscope_walk_frames(const void* module_call_code, OpscopeFrameVisitor visit, void* context);

#ifdef __cplusplus
}
#endif
