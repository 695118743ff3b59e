# Add these two keys to koord-scheduler's KubeSchedulerConfiguration, and take DeviceShare out of its profile.
# docs/koordinator.md has the steps. They work unchanged for kube-scheduler.
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: http://127.0.0.1:7601/extender
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    weight: 20
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 30s
    managedResources:
      - {name: nvidia.com/gpu, ignoredByScheduler: true}
      - {name: koordinator.sh/gpu, ignoredByScheduler: true}
      - {name: koordinator.sh/gpu.shared, ignoredByScheduler: true}
      - {name: koordinator.sh/gpu-core, ignoredByScheduler: true}
      - {name: koordinator.sh/gpu-memory, ignoredByScheduler: true}
      - {name: koordinator.sh/gpu-memory-ratio, ignoredByScheduler: true}
      # Listed so that a pod that needs them is refused, and not bound without its devices.
      - {name: koordinator.sh/rdma, ignoredByScheduler: true}
      - {name: koordinator.sh/fpga, ignoredByScheduler: true}
      # For nodes that HAMi's device plugin serves.
      - {name: nvidia.com/gpumem, ignoredByScheduler: true}
      - {name: nvidia.com/gpumem-percentage, ignoredByScheduler: true}
      - {name: nvidia.com/gpucores, ignoredByScheduler: true}
