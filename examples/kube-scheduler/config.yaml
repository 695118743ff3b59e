# kube-scheduler --config=config.yaml, beside cardroom-shim. It takes the pods with `schedulerName: cardroom`.
# docs/kube-scheduler.md explains each setting.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: cardroom
leaderElection:
  resourceName: cardroom-kube-scheduler
percentageOfNodesToScore: 100
extenders:
  # Cardroom must be the last extender.
  - urlPrefix: http://127.0.0.1:7601/extender
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    weight: 1
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 30s
    managedResources:
      - {name: nvidia.com/gpu, ignoredByScheduler: true}
      - {name: nvidia.com/gpumem, ignoredByScheduler: true}
      - {name: nvidia.com/gpumem-percentage, ignoredByScheduler: true}
      - {name: nvidia.com/gpucores, ignoredByScheduler: true}
      - {name: nvidia.com/priority, ignoredByScheduler: true}
