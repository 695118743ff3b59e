# The server's default of kubernetes.countedResources, for an upgrade that reuses values without that key.
default:
  - nvidia.com/gpu.shared
  - nvidia.com/mig-*
  - amd.com/gpu
  - gpu.intel.com/i915
  - gpu.intel.com/xe
  - habana.ai/gaudi
  - metax-tech.com/gpu
  - enflame.com/gcu

# From NVIDIA's MIG User Guide and the GPU Operator's default MIG config. NVIDIA's device plugin advertises each as
# nvidia.com/mig-PROFILE, with a dot for the plus sign, and adds `.shared` when it renames time-sliced replicas.
migProfiles:
  - models: A30
    profiles: [1g.6gb, 1g.6gb+me, 2g.12gb, 2g.12gb+me, 4g.24gb]
  - models: A100 and A800 with 40 GB
    profiles: [1g.5gb, 1g.5gb+me, 1g.10gb, 2g.10gb, 3g.20gb, 4g.20gb, 7g.40gb]
  - models: A100, A800, H100 and H800 with 80 GB
    # HAMi's list has the whole A100 as 7g.79gb.
    profiles: [1g.10gb, 1g.10gb+me, 1g.20gb, 2g.20gb, 3g.40gb, 4g.40gb, 7g.79gb, 7g.80gb]
  - models: H100 NVL and H800 NVL
    profiles: [1g.12gb, 1g.12gb+me, 1g.24gb, 2g.24gb, 3g.47gb, 4g.47gb, 7g.94gb]
  - models: H20, H100 and GH200 with 96 GB
    profiles: [1g.12gb, 1g.12gb+me, 1g.24gb, 2g.24gb, 3g.48gb, 4g.48gb, 7g.96gb]
  - models: H200
    profiles: [1g.18gb, 1g.18gb+me, 1g.35gb, 2g.35gb, 3g.71gb, 4g.71gb, 7g.141gb]
  - models: GH200 with 144 GB
    profiles: [1g.18gb, 1g.18gb+me, 1g.36gb, 2g.36gb, 3g.72gb, 4g.72gb, 7g.144gb]
  - models: B200
    profiles: [1g.23gb, 1g.23gb+me, 1g.45gb, 2g.45gb, 3g.90gb, 4g.90gb, 7g.180gb]
  - models: GB200
    profiles: [1g.23gb, 1g.23gb+me, 1g.24gb, 1g.24gb+me, 1g.47gb, 2g.47gb, 3g.93gb, 3g.95gb, 4g.93gb, 4g.95gb,
      7g.186gb, 7g.189gb]
  - models: B300
    profiles: [1g.34gb, 1g.34gb+me, 1g.67gb, 2g.67gb, 3g.135gb, 4g.135gb, 7g.269gb]
  - models: GB300
    profiles: [1g.35gb, 1g.35gb+me, 1g.70gb, 2g.70gb, 3g.139gb, 4g.139gb, 7g.278gb]
  - models: RTX PRO 4500
    profiles: [1g.16gb, 1g.16gb+gfx, 1g.16gb+me.all, 1g.16gb-me, 2g.32gb, 2g.32gb+gfx]
  - models: RTX PRO 5000
    profiles: [1g.12gb, 1g.12gb+me, 1g.12gb+gfx, 1g.12gb-me, 2g.24gb-me, 4g.48gb, 4g.48gb+gfx]
  - models: RTX PRO 6000
    profiles: [1g.24gb, 1g.24gb+me, 1g.24gb+gfx, 1g.24gb+me.all, 1g.24gb-me, 2g.48gb, 2g.48gb+gfx, 2g.48gb+me.all,
      2g.48gb-me, 4g.96gb, 4g.96gb+gfx]
