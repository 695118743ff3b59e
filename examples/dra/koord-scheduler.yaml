# ../koordinator/extender.yaml for a server with `kubernetes.dra: true`, and Koordinator 1.8 or later. Merge it into
# koord-scheduler's config, and take DeviceShare out of its profile. Apply rbac.yaml and guard.yaml too.
# kube-scheduler.yaml says why each line is there. With this, the scheduler can bind no Reservation.
profiles:
  - schedulerName: koord-scheduler
    plugins:
      multiPoint:
        disabled: [{name: DynamicResources}]
    pluginConfig:
      # The shipped profile has this entry already. Keep its other arguments.
      - name: NodeResourcesFit
        args:
          # Add those other names of extender.yaml's managedResources that your cluster has.
          ignoredResources:
            - nvidia.com/gpu
            - nvidia.com/gpumem
            - nvidia.com/gpumem-percentage
            - nvidia.com/gpucores
            - koordinator.sh/gpu
            - koordinator.sh/gpu.shared
            - koordinator.sh/gpu-core
            - koordinator.sh/gpu-memory
            - koordinator.sh/gpu-memory-ratio
            - koordinator.sh/rdma
            - koordinator.sh/fpga
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: http://127.0.0.1:7601/extender
    filterVerb: dra/filter
    preemptVerb: dra/preempt
    prioritizeVerb: prioritize
    bindVerb: bind
    weight: 20
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 30s
