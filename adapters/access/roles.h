// What a client certificate allows. Each Organization (O) of its subject that names a role gives that role.
#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace cardroom::access {

enum class Role : uint8_t {
  kReader,     // Every caller has it.
  kScheduler,  // Reserve, evict, bind.
  kApprover,   // Approve and reject plans.
  kAdmin,      // Every other role, and feeding objects.
};

// Such as "cardroom:scheduler".
std::string_view Name(Role role);

// The subject of a certificate that has been verified. Its texts are not yet safe to print.
struct Caller {
  std::string name;  // The Common Name.
  std::vector<std::string> organizations;
};

Caller ReadCaller(const X509& certificate);
// Of the first certificate in `pem`. Without one, a caller with no name and no organization.
Caller ReadCaller(std::string_view pem);

// PermissionDenied names the action, the role that it needs, and what the caller has.
absl::Status Authorize(const Caller& caller, Role needed, std::string_view action);

}  // namespace cardroom::access
