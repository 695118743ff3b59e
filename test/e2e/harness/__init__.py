"""A real Kubernetes control plane on loopback, with simulated GPU nodes. Independent of pytest.

control_plane   etcd and kube-apiserver; kubeconfigs; adding objects; wiping them
scheduler       kube-scheduler with an extender
controllers     kube-controller-manager, and builders of Deployments, StatefulSets and Jobs
live            the server, the shim and kube-scheduler together, and the check that ends a test
kubelet         a stand-in for the kubelets of all nodes
kubelet_node    one node of that stand-in: its line for admission, and what its containers hold
real_node       `live` on nodes with a real kubelet, a stub runtime and a real device plugin
device_plugins  what a stand-in for a device plugin implements; the plain one
hami_plugin     HAMi's device plugins, which also check what a scheduler wrote, with `side_records`
objects         builders of nodes, pods, priority classes and budgets
vendors         builders of nodes and pods for MIG, HAMi's other vendors and counted devices
dialects        the same situation in each device stack, as objects of a snapshot
koordinator     Koordinator's objects, and a koordlet that checks what a scheduler wrote
dra             builders of slices, classes, claims and pods with claims, and how to use them
dra_live        `live` with claims, under either scheduler or a stock one, judged by `dra_audit`
dra_oracle      allocation by brute force, for `random_claims`
dra_trials      what a real scheduler and Cardroom give one pod with claims on one node
dra_contest     plays `random_claim_cases`, which need victims, on a live cluster
hami_scheduler  HAMi's real extender, where there is one
side_by_side    that extender and Cardroom on one API server, with `comparison` and `random_vendors`
koord_scheduler the real koord-scheduler, where there is one
stack           `live` on Koordinator's nodes
hosts           each of the three schedulers behind one interface, for the `situations`, with `storage`
moves           pods that controllers replace, and where they are after a drain or moves
evictions       what a tenant and an operator are told about evictions
gangs           every spelling of a gang; preemption policies
volcano         vc-scheduler and its controllers, a tap on its calls, and Cardroom beside them
volcano_objects builders of PodGroups, queues, and vGPU nodes and pods
vgpu_plugin     Volcano's device plugin, which also checks what a scheduler wrote
random_cases    random clusters that need victims, and their answer by brute force
random_rules    random clusters with affinity, spread and volumes, with `random_rules_dice` and `_volumes`
passed_nodes    the nodes that the filters of kube-scheduler pass for a pod
fault_run       pods that come and go under faults, with `owners`, `node_faults`, `history` and `checker`
claim_owners    the same run's pods with claims, with `claim_checker`
replay          the same questions for a cluster, its snapshot and its anonymized snapshot
programs        cardroom-server, cardroom-shim and cardroomctl
browser         a headless Chromium, for the page of `cardroomctl report`
api             the API client
api_tap         records, delays or fails single requests to the API server
proxy           a TCP proxy that can cut or silence connections
processes       child processes with logs, ports, and where the built programs are
waiting         polling with a useful failure message
"""
