// Reads the calling thread's interpreter frames without the GIL. Only this thread changes them, and it is here.
// It is C because CPython's internal headers are. On a version of Python with an unknown layout it finds no frames.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

// `module` is the frame's `self` if its code is the one asked about, and otherwise null. `offset` is in bytes.
typedef void (*OpscopeFrameVisitor)(void* context, const void* code, const void* module, int offset);

const void* opscope_innermost_frame(void);

// Visits the frames, innermost first, stopping short of `outer`.
void opscope_walk_frames(const void* outer, const void* module_call_code, OpscopeFrameVisitor visit, void* context);

#ifdef __cplusplus
}
#endif
