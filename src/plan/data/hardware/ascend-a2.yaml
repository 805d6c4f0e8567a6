description: Huawei Atlas A2 (Ascend 910B) 64 GB, 8 to a node
caution: no measured run backs this profile; calibrate it before trusting its times
base: common
constants:
  device_memory: [64 GiB, commonly quoted]
  runtime_reserve: [6 GiB, MindFormers' examples allow 58 GB]
  peak_flops: [313e12, commonly quoted for the 910B3]
  fp8_flops: [0, no fp8]
  fp32_flops: [82e12, commonly quoted]
  memory_bandwidth: [1600e9, commonly quoted]
  idle_wave_outputs: [20 * 128 * 256 / 2, "assumed: half a wave on 20 cube cores"]
  link_bandwidth: [50e9, the level that SAPP-ND plans with]
  network_bandwidth: [10e9, the level that SAPP-ND plans with]
  link_efficiency: [1, SAPP-ND's levels are taken as achieved rates]
  network_efficiency: [1, SAPP-ND's levels are taken as achieved rates]
  host_bandwidth: [25e9, PCIe 4 x16]
  matmul_efficiency: [0.75, assumed]
  fp8_efficiency: [0, no fp8]
  flash2_efficiency: [vendor_attention_efficiency, only the vendor's kernel exists]
  vendor_attention_efficiency: [0.45, assumed]
