description: torchtitan with FSDP2
base: common
settings:
  zero: [3, 0]
  schedule: [1f1b, interleaved, gpipe, dualpipev]
  precision: [bf16, fp32, fp8]
  attention: [flash]
  overlap: [on]
  sp: [on]
  compile: [on, off]
  fused_loss: [on, off]
  async_tp: [off, on]
constants:
  eager_slowdown: [3, fitted]
  ring_slowdown: [0.3, fitted]
