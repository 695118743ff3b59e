// The requests that the server makes about ResourceClaims.
//
// Each write names the resource version of the read that it rests on, and is repeated from the read after a
// conflict. So pods that share a claim may be bound at once, and any change of a claim voids a write that is
// still on its way. Where the API server refuses JSON because it would change the bytes of opaque parameters,
// the same write is made in protobuf.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "adapters/kube/converter.h"
#include "adapters/kubeapi/client.h"

namespace cardroom::server {

// A claim that a bind has written to, or may have.
struct WrittenClaim {
  std::string name;
  bool in_doubt = false;  // A write has had no answer, and may be on its way.
};

// Thread-safe. Errors are as in kubeapi/client.h, and name the claim.
class ClaimCalls {
 public:
  ClaimCalls(kubeapi::Client& client, kube::Converter converter)
      : client_(client), converter_(std::move(converter)) {}

  // Gives the claim its finalizer and the grant's devices, and reserves it for the pod. The claim of extended
  // resources is created first. FailedPrecondition if the claim is gone, replaced, being deleted or has other
  // devices. Adds to `written` before it writes.
  absl::Status Reserve(const Pod& pod, const std::string& node, const ClaimGrant& grant,
                       std::vector<WrittenClaim>& written) const;

  // Creates the claim of extended resources as a dry run, which passes authorization, admission and quotas.
  absl::Status RehearseCreate(const Pod& pod, ClaimGrant grant) const;

  // Takes the pod off a claim that we reserved for it, and the allocation with the last pod. Our claim of its
  // extended resources is deleted too. The pod must be unable to run, so void its Binding first.
  //
  // False if the claim stays reserved for the pod, since someone else has written that or the allocation. The
  // last pod of such an allocation must stay, or Kubernetes' controller would never free it.
  absl::StatusOr<bool> Withdraw(const Pod& pod, const WrittenClaim& claim) const;

  // Changes a claim that has no allocation, so that none which is on its way can take effect. False if it has
  // one.
  absl::StatusOr<bool> VoidAllocation(const std::string& ns, const std::string& name) const;

 private:
  struct Copy;
  struct Edit;

  absl::StatusOr<Copy> Parse(const absl::StatusOr<std::string>& reply) const;
  absl::StatusOr<Copy> Send(const Copy& copy, const Edit& edit) const;
  absl::StatusOr<std::string> SendAsProtobuf(const Copy& copy, const Edit& edit) const;
  absl::StatusOr<Edit> NextForReserve(const Copy& copy, const Pod& pod, const std::string& node,
                                      const ClaimGrant& grant) const;
  absl::Status TryToReserve(const Pod& pod, const std::string& node, const ClaimGrant& grant,
                            absl::FunctionRef<void()> before_writing) const;
  absl::StatusOr<bool> TryToWithdraw(const Pod& pod, const WrittenClaim& claim) const;

  kubeapi::Client& client_;
  const kube::Converter converter_;
};

}  // namespace cardroom::server
