// A fuzz target for each parser of ours. Each takes any bytes, and aborts if a promise is broken.
// seeds/ has a folder of inputs for each, and scripts/fuzz runs them under libFuzzer.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace cardroom::fuzz {

using Target = void (*)(std::string_view input);

const std::map<std::string, Target>& Targets();

void Require(bool holds, const char* promise);

// The path of a file that holds the bytes, until the next call.
std::string AsFile(std::string_view bytes);

// YAML or JSON text, converted and planned.
void Snapshot(std::string_view input);
// The same, applied as manifests to a small cluster.
void Manifests(std::string_view input);
// The formats within annotations, labels and conditions. Each line is "PLACE KEY VALUE"; see objects.cc.
void Fields(std::string_view input);
// A victim's record, or a pod's approvals.
void PodRecord(std::string_view input);
void AdmittedPod(std::string_view input);
void Quantity(std::string_view input);
// A CEL expression, compiled and run on a device.
void Selector(std::string_view input);
void Config(std::string_view input);

void Kubeconfig(std::string_view input);
// What an API server sends: as a page of a list, as a watch's stream, and as a refusal.
void ApiReply(std::string_view input);

void ExtenderCall(std::string_view input);
void VolcanoCall(std::string_view input);
void AdmissionCall(std::string_view input);

void Address(std::string_view input);
// As the list of nodes and of pods at once.
void Trace(std::string_view input);

}  // namespace cardroom::fuzz
