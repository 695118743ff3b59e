# Add these two keys to koord-scheduler's KubeSchedulerConfiguration, and take DeviceShare out of its profile.
# docs/koordinator.md has the steps. They work unchanged for kube-scheduler.
# Leave the scheduler's feature gate DRAExtendedResource off, as it is up to Koordinator 1.8, or it refuses pods that
# share a card. To have Cardroom serve resource claims, use ../dra instead.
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
      # Counted devices. List only names that match kubernetes.countedResources, and drop those that you lack.
      - {name: nvidia.com/gpu.shared, ignoredByScheduler: true}
      - {name: amd.com/gpu, ignoredByScheduler: true}
      - {name: gpu.intel.com/i915, ignoredByScheduler: true}
      - {name: gpu.intel.com/xe, ignoredByScheduler: true}
      - {name: habana.ai/gaudi, ignoredByScheduler: true}
      - {name: metax-tech.com/gpu, ignoredByScheduler: true}
      - {name: enflame.com/gcu, ignoredByScheduler: true}
      # HAMi's other vendors, as its ConfigMap hami-scheduler-device names them.
      - {name: hygon.com/dcunum, ignoredByScheduler: true}
      - {name: hygon.com/dcumem, ignoredByScheduler: true}
      - {name: hygon.com/dcucores, ignoredByScheduler: true}
      - {name: amd.com/gpumem, ignoredByScheduler: true}
      - {name: amd.com/gpucores, ignoredByScheduler: true}
      - {name: birentech.com/gpu, ignoredByScheduler: true}
      - {name: vastaitech.com/va, ignoredByScheduler: true}
      - {name: iluvatar.ai/MR-V100-vgpu, ignoredByScheduler: true}
      - {name: iluvatar.ai/MR-V100.vMem, ignoredByScheduler: true}
      - {name: iluvatar.ai/MR-V100.vCore, ignoredByScheduler: true}
      - {name: iluvatar.ai/MR-V50-vgpu, ignoredByScheduler: true}
      - {name: iluvatar.ai/MR-V50.vMem, ignoredByScheduler: true}
      - {name: iluvatar.ai/MR-V50.vCore, ignoredByScheduler: true}
      - {name: iluvatar.ai/BI-V100-vgpu, ignoredByScheduler: true}
      - {name: iluvatar.ai/BI-V100.vMem, ignoredByScheduler: true}
      - {name: iluvatar.ai/BI-V100.vCore, ignoredByScheduler: true}
      - {name: iluvatar.ai/BI-V150-vgpu, ignoredByScheduler: true}
      - {name: iluvatar.ai/BI-V150.vMem, ignoredByScheduler: true}
      - {name: iluvatar.ai/BI-V150.vCore, ignoredByScheduler: true}
      - {name: huawei.com/Ascend310P, ignoredByScheduler: true}
      - {name: huawei.com/Ascend310P-memory, ignoredByScheduler: true}
      - {name: huawei.com/Ascend310P-core, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910A, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910A-memory, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910A-core, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B2, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B2-memory, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B2-core, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B3, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B3-memory, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B3-core, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B4, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B4-memory, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B4-core, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B4-1, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B4-1-memory, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910B4-1-core, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910C, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910C-memory, ignoredByScheduler: true}
      - {name: huawei.com/Ascend910C-core, ignoredByScheduler: true}
      # MIG on A30.
      - {name: nvidia.com/mig-1g.6gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.6gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.6gb.me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.6gb.me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.12gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.12gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.12gb.me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.12gb.me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.24gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.24gb.shared, ignoredByScheduler: true}
      # MIG on A100 and A800 with 40 GB.
      - {name: nvidia.com/mig-1g.5gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.5gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.5gb.me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.5gb.me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.10gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.10gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.10gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.10gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.20gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.20gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.20gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.20gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.40gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.40gb.shared, ignoredByScheduler: true}
      # MIG on A100, A800, H100 and H800 with 80 GB.
      - {name: nvidia.com/mig-1g.10gb.me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.10gb.me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.20gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.20gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.20gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.20gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.40gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.40gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.40gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.40gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.79gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.79gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.80gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.80gb.shared, ignoredByScheduler: true}
      # MIG on H100 NVL and H800 NVL.
      - {name: nvidia.com/mig-1g.12gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.12gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.12gb.me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.12gb.me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.24gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.24gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.24gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.24gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.47gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.47gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.47gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.47gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.94gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.94gb.shared, ignoredByScheduler: true}
      # MIG on H20, H100 and GH200 with 96 GB.
      - {name: nvidia.com/mig-3g.48gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.48gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.48gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.48gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.96gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.96gb.shared, ignoredByScheduler: true}
      # MIG on H200.
      - {name: nvidia.com/mig-1g.18gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.18gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.18gb.me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.18gb.me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.35gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.35gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.35gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.35gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.71gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.71gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.71gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.71gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.141gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.141gb.shared, ignoredByScheduler: true}
      # MIG on GH200 with 144 GB.
      - {name: nvidia.com/mig-1g.36gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.36gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.36gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.36gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.72gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.72gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.72gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.72gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.144gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.144gb.shared, ignoredByScheduler: true}
      # MIG on B200.
      - {name: nvidia.com/mig-1g.23gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.23gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.23gb.me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.23gb.me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.45gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.45gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.45gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.45gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.90gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.90gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.90gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.90gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.180gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.180gb.shared, ignoredByScheduler: true}
      # MIG on GB200.
      - {name: nvidia.com/mig-1g.24gb.me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.24gb.me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.47gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.47gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.47gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.47gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.93gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.93gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.95gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.95gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.93gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.93gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.95gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.95gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.186gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.186gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.189gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.189gb.shared, ignoredByScheduler: true}
      # MIG on B300.
      - {name: nvidia.com/mig-1g.34gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.34gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.34gb.me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.34gb.me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.67gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.67gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.67gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.67gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.135gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.135gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.135gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.135gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.269gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.269gb.shared, ignoredByScheduler: true}
      # MIG on GB300.
      - {name: nvidia.com/mig-1g.35gb.me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.35gb.me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.70gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.70gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.70gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.70gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.139gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-3g.139gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.139gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.139gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.278gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-7g.278gb.shared, ignoredByScheduler: true}
      # MIG on RTX PRO 4500.
      - {name: nvidia.com/mig-1g.16gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.16gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.16gb.gfx, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.16gb.gfx.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.16gb.me.all, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.16gb.me.all.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.16gb-me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.16gb-me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.32gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.32gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.32gb.gfx, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.32gb.gfx.shared, ignoredByScheduler: true}
      # MIG on RTX PRO 5000.
      - {name: nvidia.com/mig-1g.12gb.gfx, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.12gb.gfx.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.12gb-me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.12gb-me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.24gb-me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.24gb-me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.48gb.gfx, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.48gb.gfx.shared, ignoredByScheduler: true}
      # MIG on RTX PRO 6000.
      - {name: nvidia.com/mig-1g.24gb.gfx, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.24gb.gfx.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.24gb.me.all, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.24gb.me.all.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.24gb-me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-1g.24gb-me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.48gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.48gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.48gb.gfx, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.48gb.gfx.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.48gb.me.all, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.48gb.me.all.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.48gb-me, ignoredByScheduler: true}
      - {name: nvidia.com/mig-2g.48gb-me.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.96gb, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.96gb.shared, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.96gb.gfx, ignoredByScheduler: true}
      - {name: nvidia.com/mig-4g.96gb.gfx.shared, ignoredByScheduler: true}
