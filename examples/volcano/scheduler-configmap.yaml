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
          extender.predicateVerb: predicate
          extender.prioritizeVerb: prioritize
          extender.preemptableVerb: preemptable
          extender.reclaimableVerb: reclaimable
          extender.allocateFuncVerb: allocate
          extender.deallocateFuncVerb: deallocate
          extender.onSessionCloseVerb: close
          extender.managedResources:
          - volcano.sh/vgpu-number
          - volcano.sh/vgpu-memory
          - volcano.sh/vgpu-cores
          - volcano.sh/gpu-memory
          - volcano.sh/gpu-number
          - nvidia.com/gpu
          # Counted devices. List only names that match kubernetes.countedResources, and drop those that you lack.
          - nvidia.com/gpu.shared
          - amd.com/gpu
          - gpu.intel.com/i915
          - gpu.intel.com/xe
          - habana.ai/gaudi
          - metax-tech.com/gpu
          - enflame.com/gcu
          # MIG on A30.
          - nvidia.com/mig-1g.6gb
          - nvidia.com/mig-1g.6gb.shared
          - nvidia.com/mig-1g.6gb.me
          - nvidia.com/mig-1g.6gb.me.shared
          - nvidia.com/mig-2g.12gb
          - nvidia.com/mig-2g.12gb.shared
          - nvidia.com/mig-2g.12gb.me
          - nvidia.com/mig-2g.12gb.me.shared
          - nvidia.com/mig-4g.24gb
          - nvidia.com/mig-4g.24gb.shared
          # MIG on A100 and A800 with 40 GB.
          - nvidia.com/mig-1g.5gb
          - nvidia.com/mig-1g.5gb.shared
          - nvidia.com/mig-1g.5gb.me
          - nvidia.com/mig-1g.5gb.me.shared
          - nvidia.com/mig-1g.10gb
          - nvidia.com/mig-1g.10gb.shared
          - nvidia.com/mig-2g.10gb
          - nvidia.com/mig-2g.10gb.shared
          - nvidia.com/mig-3g.20gb
          - nvidia.com/mig-3g.20gb.shared
          - nvidia.com/mig-4g.20gb
          - nvidia.com/mig-4g.20gb.shared
          - nvidia.com/mig-7g.40gb
          - nvidia.com/mig-7g.40gb.shared
          # MIG on A100, A800, H100 and H800 with 80 GB.
          - nvidia.com/mig-1g.10gb.me
          - nvidia.com/mig-1g.10gb.me.shared
          - nvidia.com/mig-1g.20gb
          - nvidia.com/mig-1g.20gb.shared
          - nvidia.com/mig-2g.20gb
          - nvidia.com/mig-2g.20gb.shared
          - nvidia.com/mig-3g.40gb
          - nvidia.com/mig-3g.40gb.shared
          - nvidia.com/mig-4g.40gb
          - nvidia.com/mig-4g.40gb.shared
          - nvidia.com/mig-7g.79gb
          - nvidia.com/mig-7g.79gb.shared
          - nvidia.com/mig-7g.80gb
          - nvidia.com/mig-7g.80gb.shared
          # MIG on H100 NVL and H800 NVL.
          - nvidia.com/mig-1g.12gb
          - nvidia.com/mig-1g.12gb.shared
          - nvidia.com/mig-1g.12gb.me
          - nvidia.com/mig-1g.12gb.me.shared
          - nvidia.com/mig-1g.24gb
          - nvidia.com/mig-1g.24gb.shared
          - nvidia.com/mig-2g.24gb
          - nvidia.com/mig-2g.24gb.shared
          - nvidia.com/mig-3g.47gb
          - nvidia.com/mig-3g.47gb.shared
          - nvidia.com/mig-4g.47gb
          - nvidia.com/mig-4g.47gb.shared
          - nvidia.com/mig-7g.94gb
          - nvidia.com/mig-7g.94gb.shared
          # MIG on H20, H100 and GH200 with 96 GB.
          - nvidia.com/mig-3g.48gb
          - nvidia.com/mig-3g.48gb.shared
          - nvidia.com/mig-4g.48gb
          - nvidia.com/mig-4g.48gb.shared
          - nvidia.com/mig-7g.96gb
          - nvidia.com/mig-7g.96gb.shared
          # MIG on H200.
          - nvidia.com/mig-1g.18gb
          - nvidia.com/mig-1g.18gb.shared
          - nvidia.com/mig-1g.18gb.me
          - nvidia.com/mig-1g.18gb.me.shared
          - nvidia.com/mig-1g.35gb
          - nvidia.com/mig-1g.35gb.shared
          - nvidia.com/mig-2g.35gb
          - nvidia.com/mig-2g.35gb.shared
          - nvidia.com/mig-3g.71gb
          - nvidia.com/mig-3g.71gb.shared
          - nvidia.com/mig-4g.71gb
          - nvidia.com/mig-4g.71gb.shared
          - nvidia.com/mig-7g.141gb
          - nvidia.com/mig-7g.141gb.shared
          # MIG on GH200 with 144 GB.
          - nvidia.com/mig-1g.36gb
          - nvidia.com/mig-1g.36gb.shared
          - nvidia.com/mig-2g.36gb
          - nvidia.com/mig-2g.36gb.shared
          - nvidia.com/mig-3g.72gb
          - nvidia.com/mig-3g.72gb.shared
          - nvidia.com/mig-4g.72gb
          - nvidia.com/mig-4g.72gb.shared
          - nvidia.com/mig-7g.144gb
          - nvidia.com/mig-7g.144gb.shared
          # MIG on B200.
          - nvidia.com/mig-1g.23gb
          - nvidia.com/mig-1g.23gb.shared
          - nvidia.com/mig-1g.23gb.me
          - nvidia.com/mig-1g.23gb.me.shared
          - nvidia.com/mig-1g.45gb
          - nvidia.com/mig-1g.45gb.shared
          - nvidia.com/mig-2g.45gb
          - nvidia.com/mig-2g.45gb.shared
          - nvidia.com/mig-3g.90gb
          - nvidia.com/mig-3g.90gb.shared
          - nvidia.com/mig-4g.90gb
          - nvidia.com/mig-4g.90gb.shared
          - nvidia.com/mig-7g.180gb
          - nvidia.com/mig-7g.180gb.shared
          # MIG on GB200.
          - nvidia.com/mig-1g.24gb.me
          - nvidia.com/mig-1g.24gb.me.shared
          - nvidia.com/mig-1g.47gb
          - nvidia.com/mig-1g.47gb.shared
          - nvidia.com/mig-2g.47gb
          - nvidia.com/mig-2g.47gb.shared
          - nvidia.com/mig-3g.93gb
          - nvidia.com/mig-3g.93gb.shared
          - nvidia.com/mig-3g.95gb
          - nvidia.com/mig-3g.95gb.shared
          - nvidia.com/mig-4g.93gb
          - nvidia.com/mig-4g.93gb.shared
          - nvidia.com/mig-4g.95gb
          - nvidia.com/mig-4g.95gb.shared
          - nvidia.com/mig-7g.186gb
          - nvidia.com/mig-7g.186gb.shared
          - nvidia.com/mig-7g.189gb
          - nvidia.com/mig-7g.189gb.shared
          # MIG on B300.
          - nvidia.com/mig-1g.34gb
          - nvidia.com/mig-1g.34gb.shared
          - nvidia.com/mig-1g.34gb.me
          - nvidia.com/mig-1g.34gb.me.shared
          - nvidia.com/mig-1g.67gb
          - nvidia.com/mig-1g.67gb.shared
          - nvidia.com/mig-2g.67gb
          - nvidia.com/mig-2g.67gb.shared
          - nvidia.com/mig-3g.135gb
          - nvidia.com/mig-3g.135gb.shared
          - nvidia.com/mig-4g.135gb
          - nvidia.com/mig-4g.135gb.shared
          - nvidia.com/mig-7g.269gb
          - nvidia.com/mig-7g.269gb.shared
          # MIG on GB300.
          - nvidia.com/mig-1g.35gb.me
          - nvidia.com/mig-1g.35gb.me.shared
          - nvidia.com/mig-1g.70gb
          - nvidia.com/mig-1g.70gb.shared
          - nvidia.com/mig-2g.70gb
          - nvidia.com/mig-2g.70gb.shared
          - nvidia.com/mig-3g.139gb
          - nvidia.com/mig-3g.139gb.shared
          - nvidia.com/mig-4g.139gb
          - nvidia.com/mig-4g.139gb.shared
          - nvidia.com/mig-7g.278gb
          - nvidia.com/mig-7g.278gb.shared
          # MIG on RTX PRO 4500.
          - nvidia.com/mig-1g.16gb
          - nvidia.com/mig-1g.16gb.shared
          - nvidia.com/mig-1g.16gb.gfx
          - nvidia.com/mig-1g.16gb.gfx.shared
          - nvidia.com/mig-1g.16gb.me.all
          - nvidia.com/mig-1g.16gb.me.all.shared
          - nvidia.com/mig-1g.16gb-me
          - nvidia.com/mig-1g.16gb-me.shared
          - nvidia.com/mig-2g.32gb
          - nvidia.com/mig-2g.32gb.shared
          - nvidia.com/mig-2g.32gb.gfx
          - nvidia.com/mig-2g.32gb.gfx.shared
          # MIG on RTX PRO 5000.
          - nvidia.com/mig-1g.12gb.gfx
          - nvidia.com/mig-1g.12gb.gfx.shared
          - nvidia.com/mig-1g.12gb-me
          - nvidia.com/mig-1g.12gb-me.shared
          - nvidia.com/mig-2g.24gb-me
          - nvidia.com/mig-2g.24gb-me.shared
          - nvidia.com/mig-4g.48gb.gfx
          - nvidia.com/mig-4g.48gb.gfx.shared
          # MIG on RTX PRO 6000.
          - nvidia.com/mig-1g.24gb.gfx
          - nvidia.com/mig-1g.24gb.gfx.shared
          - nvidia.com/mig-1g.24gb.me.all
          - nvidia.com/mig-1g.24gb.me.all.shared
          - nvidia.com/mig-1g.24gb-me
          - nvidia.com/mig-1g.24gb-me.shared
          - nvidia.com/mig-2g.48gb
          - nvidia.com/mig-2g.48gb.shared
          - nvidia.com/mig-2g.48gb.gfx
          - nvidia.com/mig-2g.48gb.gfx.shared
          - nvidia.com/mig-2g.48gb.me.all
          - nvidia.com/mig-2g.48gb.me.all.shared
          - nvidia.com/mig-2g.48gb-me
          - nvidia.com/mig-2g.48gb-me.shared
          - nvidia.com/mig-4g.96gb
          - nvidia.com/mig-4g.96gb.shared
          - nvidia.com/mig-4g.96gb.gfx
          - nvidia.com/mig-4g.96gb.gfx.shared
