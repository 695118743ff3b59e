// An example of the client library: asks what an urgent pod would cost, and changes nothing.
//
//   build/bin/cardroom-server --snapshot examples/cluster.yaml &
//   build/bin/cardroom-client-example 127.0.0.1:7600
#include <iostream>

#include "clients/cpp/client.h"

int main(int argc, char** argv) {
  namespace v1 = cardroom::v1;
  const auto client = cardroom::client::Client::Connect(argc > 1 ? argv[1] : "127.0.0.1:7600");

  v1::SelectVictimsRequest request;
  v1::PodSketch& pod = *request.mutable_pod()->mutable_sketch();
  pod.set_priority(1000);
  pod.set_gpu_memory_mib(20000);

  const absl::StatusOr<v1::SelectVictimsResponse> response = client.SelectVictims(request);
  if (!response.ok()) {
    std::cerr << response.status() << '\n';
    return 1;
  }
  const v1::Decision& decision = response->decision();
  std::cout << v1::Outcome_Name(decision.outcome()) << ": " << decision.reason() << '\n';
  for (const v1::Placement& placement : decision.placements()) {
    for (const std::string& card : placement.card_ids()) {
      std::cout << "gets " << card << " on " << placement.node() << '\n';
    }
  }
  for (const v1::Victim& victim : decision.victims()) std::cout << "evicts " << victim.pod().name() << '\n';
  return 0;
}
