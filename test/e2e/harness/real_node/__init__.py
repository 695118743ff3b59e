"""Nodes with a real kubelet, which runs unprivileged and starts no real container.

cluster       `Live` on such nodes
audit         the checks of what their containers were given
trials        bursts of pods during a fault, for the tests and the comparison with HAMi's scheduler
node          one node: its kubelet, runtime and device plugin
sandbox       runs a program in namespaces of its own, with a relay to the API server
relay         that relay, which can be paused
containers    the runtime's journal of containers, and how a pod tells the runtime to behave
cards         a node's cards, with their MIG profiles and instances
counted       the setups of a plugin that only counts: static MIG, replicas, other vendors
settings      all that a node's plugin is to offer

The real device plugins, where variables name them:

peer_plugin   HAMi's
nvidia_peers  NVIDIA's, and GPU Feature Discovery
nvml          builds the stub NVML that they run on

These run as programs, or as parts of one:

enter         builds a sandbox from within
runtime       a container runtime that only keeps tables
plugin        the stand-in for a device plugin
dra_driver    the stand-in for DRA drivers
hand_off      its imitation of HAMi's plugin
mig_hand_off  the same in MIG mode
rpc           what the runtime and the plugin share: gRPC with dicts for messages
"""
