# Values for taking over from HAMi's scheduler while pods run. docs/install.md has the steps.
# Add the values that `cardroomctl doctor` prints under `hami`, such as HAMi's runtimeClassName.

# A pending pod cannot change the scheduler that it names.
schedulerName: hami-scheduler
kubeScheduler:
  # HAMi's own Lease, in HAMi's namespace. While either scheduler holds it, the other stands by.
  lease:
    name: hami-scheduler
    namespace: kube-system
config:
  hami:
    # In HAMi's namespace. It has the names and sizes of the other vendors' cards.
    deviceConfig: kube-system/hami-scheduler-device
  preemption:
    # HAMi evicts nobody for a card, so the backlog may be long.
    mode: OnApproval
  placement:
    # HAMi's default.
    cardPolicy: spread
