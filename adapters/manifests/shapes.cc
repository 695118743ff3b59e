#include "adapters/manifests/shapes.h"

#include <map>

#include "adapters/kube/text.h"

namespace cardroom::manifests {
namespace {

using Words = std::map<std::string_view, std::string_view>;

// The shapes `string` and `amount` are scalars, which check_fields.cc knows.
const Words kShapes = {
    {"any", "..."},
    {"metadata",
     "name generateName namespace labels={string} annotations={string} uid resourceVersion generation "
     "creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences=[any] finalizers "
     "managedFields selfLink"},
    {"selector", "matchLabels={string} matchExpressions=[expression]"},
    {"expression", "key! operator! values=[string]"},

    {"template", "metadata=metadata spec=pod!"},
    {"pod",
     "containers=[container]! initContainers=[container] ephemeralContainers volumes=[volume] restartPolicy "
     "terminationGracePeriodSeconds activeDeadlineSeconds dnsPolicy nodeSelector={string} serviceAccountName "
     "serviceAccount automountServiceAccountToken nodeName=string hostNetwork hostPID hostIPC "
     "shareProcessNamespace securityContext imagePullSecrets hostname subdomain affinity=affinity "
     "schedulerName=string tolerations=[toleration] hostAliases priorityClassName=string priority dnsConfig "
     "readinessGates runtimeClassName enableServiceLinks preemptionPolicy overhead={amount} "
     "topologySpreadConstraints=[spread] setHostnameAsFQDN os hostUsers schedulingGates "
     "resourceClaims=[podClaim] resources=resources hostnameOverride workloadRef schedulingGroup"},
    {"container",
     "name image command args workingDir ports=[port] envFrom env=[any] resources=resources resizePolicy "
     "restartPolicy restartPolicyRules volumeMounts=[any] volumeDevices livenessProbe readinessProbe "
     "startupProbe lifecycle terminationMessagePath terminationMessagePolicy imagePullPolicy securityContext "
     "stdin stdinOnce tty"},
    {"port", "name hostPort containerPort protocol hostIP"},
    {"resources", "limits={amount} requests={amount} claims=[containerClaim]"},
    {"toleration", "key operator value=string effect tolerationSeconds"},
    {"spread",
     "maxSkew topologyKey whenUnsatisfiable labelSelector=selector minDomains nodeAffinityPolicy "
     "nodeTaintsPolicy matchLabelKeys"},
    {"affinity", "nodeAffinity=nodeAffinity podAffinity=podAffinity podAntiAffinity=podAffinity"},
    {"nodeAffinity",
     "requiredDuringSchedulingIgnoredDuringExecution=nodeTerms "
     "preferredDuringSchedulingIgnoredDuringExecution=[preferredNodes]"},
    {"nodeTerms", "nodeSelectorTerms=[nodeTerm]!"},
    {"nodeTerm", "matchExpressions=[expression] matchFields=[expression]"},
    {"preferredNodes", "weight preference=nodeTerm"},
    {"podAffinity",
     "requiredDuringSchedulingIgnoredDuringExecution=[podTerm] "
     "preferredDuringSchedulingIgnoredDuringExecution=[preferredPods]"},
    {"podTerm",
     "labelSelector=selector namespaces topologyKey namespaceSelector=selector matchLabelKeys "
     "mismatchLabelKeys"},
    {"preferredPods", "weight podAffinityTerm=podTerm"},
    {"volume", "name=string! persistentVolumeClaim ephemeral=ephemeral ..."},
    {"ephemeral", "volumeClaimTemplate=claimTemplate!"},
    {"claimTemplate", "apiVersion kind metadata=metadata spec=claim! status"},
    {"claim",
     "accessModes selector=selector resources=claimResources volumeName storageClassName=string volumeMode "
     "dataSource dataSourceRef volumeAttributesClassName"},
    {"claimResources", "limits requests"},

    {"podClaim", "name! resourceClaimName resourceClaimTemplateName"},
    {"containerClaim", "name! request"},
    {"deviceClaimTemplate", "metadata=metadata spec=deviceClaim!"},
    {"deviceClaim", "devices=claimedDevices"},
    {"claimedDevices", "requests=[deviceRequest] constraints=[deviceConstraint] config"},
    {"deviceRequest", "name! exactly=exactRequest firstAvailable=[subrequest]"},
    {"exactRequest",
     "deviceClassName! selectors=[deviceSelector] allocationMode count adminAccess tolerations=[toleration] "
     "capacity=requestedCapacity derivedAttributes"},
    {"subrequest",
     "name! deviceClassName! selectors=[deviceSelector] allocationMode count tolerations=[toleration] "
     "capacity=requestedCapacity derivedAttributes"},
    {"requestedCapacity", "requests"},
    {"deviceSelector", "cel=cel!"},
    {"cel", "expression!"},
    {"deviceConstraint", "requests matchAttribute distinctAttribute"},
    {"deviceClass", "selectors=[deviceSelector] config extendedResourceName"},
    {"deviceTaintRule", "deviceSelector=taintedDevices taint=taint!"},
    {"taintedDevices", "driver pool device deviceClassName selectors"},
    {"slice",
     "driver! pool=pool! nodeName nodeSelector allNodes perDeviceNodeSelection devices=[device] "
     "sharedCounters"},
    {"pool", "name! generation resourceSliceCount"},
    {"device",
     "name! attributes capacity consumesCounters nodeName nodeSelector allNodes taints=[taint] bindsToNode "
     "bindingConditions bindingFailureConditions allowMultipleAllocations"},

    {"deployment",
     "replicas selector=selector! template=template! strategy minReadySeconds revisionHistoryLimit paused "
     "progressDeadlineSeconds"},
    {"replicaSet", "replicas selector=selector! template=template! minReadySeconds"},
    {"statefulSet",
     "replicas selector=selector! template=template! volumeClaimTemplates=[claimTemplate] serviceName "
     "podManagementPolicy updateStrategy revisionHistoryLimit minReadySeconds "
     "persistentVolumeClaimRetentionPolicy ordinals=ordinals"},
    {"ordinals", "start"},
    {"job",
     "parallelism completions activeDeadlineSeconds podFailurePolicy successPolicy backoffLimit "
     "backoffLimitPerIndex maxFailedIndexes selector manualSelector template=template! "
     "ttlSecondsAfterFinished completionMode suspend podReplacementPolicy managedBy"},
    {"jobTemplate", "metadata=metadata spec=job!"},
    {"cronJob",
     "schedule timeZone startingDeadlineSeconds concurrencyPolicy suspend jobTemplate=jobTemplate! "
     "successfulJobsHistoryLimit failedJobsHistoryLimit"},

    {"jobSet",
     "replicatedJobs=[replicatedJob]! network successPolicy failurePolicy startupPolicy suspend coordinator "
     "managedBy ttlSecondsAfterFinished volumeClaimPolicies=[claimPolicy]"},
    {"replicatedJob", "name! groupName template=jobTemplate! replicas dependsOn"},
    {"claimPolicy", "templates=[claimTemplate] retentionPolicy"},
    {"leaderWorkerSet",
     "replicas leaderWorkerTemplate=leaderWorker! rolloutStrategy startupPolicy networkConfig"},
    {"leaderWorker",
     "leaderTemplate=template workerTemplate=template! size restartPolicy subGroupPolicy=subGroups "
     "volumeClaimTemplates=[claimTemplate] persistentVolumeClaimRetentionPolicy"},
    {"subGroups", "subGroupPolicyType subGroupSize!"},

    {"volcanoJob",
     "schedulerName minAvailable volumes=[volcanoVolume] tasks=[task]! policies plugins runningEstimate "
     "queue "
     "maxRetry ttlSecondsAfterFinished priorityClassName minSuccess networkTopology=networkTopology"},
    {"volcanoVolume", "mountPath volumeClaimName volumeClaim=claim"},
    {"task",
     "name replicas minAvailable template=template! policies topologyPolicy maxRetry dependsOn "
     "partitionPolicy=partitions"},
    {"partitions", "totalPartitions! partitionSize! minPartitions networkTopology=networkTopology"},
    {"networkTopology", "mode highestTierAllowed highestTierName"},

    {"pytorchJob", "runPolicy=runPolicy pytorchReplicaSpecs={replicas}! elasticPolicy=elastic nprocPerNode"},
    {"tfJob", "runPolicy=runPolicy tfReplicaSpecs={replicas}! successPolicy enableDynamicWorker"},
    {"xgboostJob", "runPolicy=runPolicy xgbReplicaSpecs={replicas}!"},
    {"paddleJob", "runPolicy=runPolicy paddleReplicaSpecs={replicas}! elasticPolicy=elastic"},
    {"jaxJob", "runPolicy=runPolicy jaxReplicaSpecs={replicas}!"},
    {"mpiJob",
     "runPolicy=runPolicy mpiReplicaSpecs={replicas}! slotsPerWorker cleanPodPolicy mainContainer "
     "runLauncherAsWorker sshAuthMountPath launcherCreationPolicy mpiImplementation"},
    {"replicas", "replicas template=template! restartPolicy"},
    {"runPolicy",
     "cleanPodPolicy ttlSecondsAfterFinished activeDeadlineSeconds backoffLimit "
     "schedulingPolicy=schedulingPolicy suspend managedBy"},
    {"schedulingPolicy", "minAvailable queue minResources priorityClass scheduleTimeoutSeconds"},
    {"elastic",
     "minReplicas maxReplicas rdzvBackend rdzvPort rdzvHost rdzvId rdzvConf standalone nProcPerNode "
     "maxRestarts metrics"},

    {"trainJob",
     "runtimeRef=runtimeRef! initializer trainer=trainer labels={string} annotations={string} "
     "podSpecOverrides=[podPatch] podTemplateOverrides=[templatePatch] runtimePatches suspend "
     "activeDeadlineSeconds managedBy"},
    {"runtimeRef", "name! apiGroup kind"},
    {"trainer", "image command args env numNodes resourcesPerNode=moreResources numProcPerNode"},
    {"moreResources", "limits={amount} requests={amount} claims"},
    {"templatePatch", "targetJobs metadata=metadata spec=podPatch"},
    {"podPatch",
     "targetJobs serviceAccountName nodeSelector={string} affinity=affinity tolerations=[toleration] "
     "volumes=[volume] initContainers containers schedulingGates imagePullSecrets securityContext "
     "terminationGracePeriodSeconds"},
    {"runtime", "mlPolicy=mlPolicy podGroupPolicy=podGroupPolicy template=jobSetTemplate!"},
    {"mlPolicy", "numNodes torch mpi flux jax xgboost"},
    {"podGroupPolicy", "coscheduling volcano"},
    {"jobSetTemplate", "metadata=metadata spec=jobSet!"},

    {"node", "podCIDR podCIDRs providerID unschedulable taints=[taint] configSource externalID"},
    {"taint", "key! value=string effect! timeAdded"},
    {"budget", "minAvailable maxUnavailable selector=selector unhealthyPodEvictionPolicy"},
    {"quota", "hard scopes scopeSelector"},
};

// The fields that belong in each place.
const Words kHomes = {
    {"a pod's spec, beside containers",
     "nodeSelector affinity tolerations priorityClassName schedulerName nodeName topologySpreadConstraints "
     "volumes initContainers schedulingGates preemptionPolicy resourceClaims"},
    {"a pod's spec", "containers"},
    {"a container", "resources"},
    {"a container's resources", "limits requests"},
    {"a container's resources.limits", "cpu memory gpu"},
    {"metadata", "labels annotations namespace"},
    {"the spec of a Deployment or the like, beside template", "replicas selector volumeClaimTemplates"},
    {"a Job's spec, beside template", "parallelism completions completionMode"},
    {"a workload's spec", "template"},
    {"a job's spec, or a Kubeflow job's runPolicy", "suspend"},
    {"a Kubeflow job's runPolicy", "schedulingPolicy"},
    {"a LeaderWorkerSet's leaderWorkerTemplate", "size leaderTemplate workerTemplate"},
    {"affinity", "nodeAffinity podAffinity podAntiAffinity"},
    {"nodeAffinity, podAffinity or podAntiAffinity",
     "requiredDuringSchedulingIgnoredDuringExecution preferredDuringSchedulingIgnoredDuringExecution"},
    {"requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"},
    {"a selector", "matchLabels matchExpressions"},
    {"a device request's exactly", "deviceClassName allocationMode adminAccess"},
    {"a claim's spec, which a template has at spec.spec", "devices"},
    {"a device selector's cel", "expression"},
    {"a Node's spec", "taints unschedulable"},
    {"a Node's status", "allocatable capacity"},
};

}  // namespace

std::vector<Member> ParseMembers(std::string_view words) {
  std::vector<Member> members;
  for (std::string_view word : kube::Split(words, ' ')) {
    Member& member = members.emplace_back(Member{.required = word.ends_with('!')});
    if (member.required) word.remove_suffix(1);
    member.name = word.substr(0, word.find('='));
    if (member.name == word) continue;
    member.shape = word.substr(member.name.size() + 1);
    if (member.shape.starts_with('[')) member.form = Member::Form::kList;
    if (member.shape.starts_with('{')) member.form = Member::Form::kMap;
    if (member.form != Member::Form::kOne) member.shape = member.shape.substr(1, member.shape.size() - 2);
  }
  return members;
}

const std::vector<Member>& MembersOf(std::string_view shape) {
  static const auto kParsed = [] {
    std::map<std::string_view, std::vector<Member>> parsed;
    for (const auto& [name, words] : kShapes) parsed[name] = ParseMembers(words);
    return parsed;
  }();
  return kParsed.at(shape);
}

std::string_view HomeOf(std::string_view field) {
  static const Words kByField = [] {
    Words by_field;
    for (const auto& [home, words] : kHomes) {
      for (const std::string_view word : kube::Split(words, ' ')) by_field[word] = home;
    }
    return by_field;
  }();
  if (field.find('/') != std::string_view::npos) return "resources.limits, labels or annotations";
  const auto found = kByField.find(field);
  return found == kByField.end() ? "" : found->second;
}

}  // namespace cardroom::manifests
