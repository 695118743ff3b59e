"""Nodes with a real kubelet, which runs unprivileged and starts no real container.

cluster     `Live` on such nodes, and the checks of what their containers were given
trials      bursts of pods during a fault, for the tests and the comparison with HAMi's scheduler
node        one node: its kubelet, runtime and device plugin
sandbox     runs a program in namespaces of its own, with a relay to the API server
relay       that relay, which can be paused
containers  the runtime's journal of containers, and how a pod tells the runtime to behave
peer_plugin HAMi's real device plugin on a stub NVML, where there is one

These run as programs:

enter       builds a sandbox from within
runtime     a container runtime that only keeps tables
plugin      a device plugin: plain, or with HAMi's hand-off
rpc         what the last two share: gRPC with dicts for messages
"""
