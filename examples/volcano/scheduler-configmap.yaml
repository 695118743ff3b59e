# Makes Volcano's scheduler ask Cardroom. Volcano reloads it without a restart. See docs/volcano.md.
# For a shim beyond loopback, the URL holds a password, so keep this config in a Secret instead.
apiVersion: v1
kind: ConfigMap
metadata:
  name: volcano-scheduler-configmap
  namespace: volcano-system
data:
  volcano-scheduler.conf: |
    # No enqueue: it can hold a job back before the job gets to preempt.
    actions: "allocate, preempt, reclaim, backfill"
    # The members of a job go to different nodes, so one's refusal must not be reused for the next.
    configurations:
    - {name: allocate, arguments: {predicateErrorCacheEnable: false}}
    - {name: preempt, arguments: {predicateErrorCacheEnable: false}}
    - {name: reclaim, arguments: {predicateErrorCacheEnable: false}}
    # One tier, because an empty vote only passes the question on to the next tier. No deviceshare.
    tiers:
    - plugins:
      - name: priority
      # Cardroom keeps victim gangs whole. With gang's vote, a job at its minimum is never a victim.
      - {name: gang, enablePreemptable: false, enableReclaimable: false}
      - name: conformance
      - name: predicates
      - name: proportion
      # Last. Never set onSessionOpenVerb or ignorable: after a failed call, pods would be bound with no card.
      - name: extender
        arguments:
          extender.urlPrefix: http://127.0.0.1:7601/volcano
          extender.httpTimeout: 5s
          extender.ignorable: false
          extender.managedResources:
          - volcano.sh/vgpu-number
          - volcano.sh/vgpu-memory
          - volcano.sh/vgpu-cores
          - volcano.sh/gpu-memory
          - volcano.sh/gpu-number
          - nvidia.com/gpu
          extender.predicateVerb: predicate
          extender.prioritizeVerb: prioritize
          extender.preemptableVerb: preemptable
          extender.reclaimableVerb: reclaimable
          extender.allocateFuncVerb: allocate
          extender.deallocateFuncVerb: deallocate
          extender.onSessionCloseVerb: close
