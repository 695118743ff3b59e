# ../kube-scheduler/config.yaml for a server with `kubernetes.dra: true`. Apply rbac.yaml and guard.yaml too.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: cardroom
    plugins:
      multiPoint:
        # This plugin would allocate claims itself, and when devices are short no extender would be called.
        disabled: [{name: DynamicResources}]
    pluginConfig:
      - name: NodeResourcesFit
        args:
          # In place of managedResources. Add those of its other names that your cluster has.
          ignoredResources:
            - nvidia.com/gpu
            - nvidia.com/gpumem
            - nvidia.com/gpumem-percentage
            - nvidia.com/gpucores
            - nvidia.com/priority
leaderElection:
  resourceName: cardroom-kube-scheduler
percentageOfNodesToScore: 100
extenders:
  # It has no managedResources, since a pod with only claims asks for none. So it is called for every pod.
  - urlPrefix: http://127.0.0.1:7601/extender
    # These two make GPU pods wait for a server with kubernetes.dra. Another would bind them without their devices.
    filterVerb: dra/filter
    preemptVerb: dra/preempt
    prioritizeVerb: prioritize
    bindVerb: bind
    weight: 1
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 30s
