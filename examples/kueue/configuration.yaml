# Add these keys to Kueue's Configuration, in the ConfigMap kueue-manager-config. See docs/kueue.md.
resources:
  # nvidia.com/gpu counts cards that a pod has any part of. Kueue charges their memory instead, and no cores.
  transformations:
    - {input: nvidia.com/gpumem, multiplyBy: nvidia.com/gpu, strategy: Replace, outputs: {nvidia.com/total-gpumem: "1"}}
    - {input: nvidia.com/gpucores, strategy: Replace}
    - {input: nvidia.com/gpu, strategy: Replace}
# A job that is within its quota may still fit on no card. Kueue then takes the quota back, and tries the job again later.
waitForPodsReady:
  timeout: 10m
