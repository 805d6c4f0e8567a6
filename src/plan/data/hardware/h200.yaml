description: NVIDIA H200 SXM 141 GB, 8 to a node, 400 Gb/s each
base: h100
constants:
  device_memory: [139.8 GiB, what CUDA reports of the 141 GB]
  memory_bandwidth: [4800e9, NVIDIA's specification]
