description: Huawei Atlas A3, one 64 GB die of an Ascend 910C, 16 to a node
caution: no measured run backs this profile, and it takes every link between nodes to be within one supernode
base: ascend-a2
constants:
  peak_flops: [376e12, commonly quoted for one die]
  node_gpus: [16, the level that SAPP-ND plans with]
  link_bandwidth: [200e9, the level that SAPP-ND plans with]
  network_bandwidth: [25e9, the level that SAPP-ND plans with]
