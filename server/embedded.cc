#include "server/embedded.h"

namespace cardroom::server {

absl::StatusOr<std::unique_ptr<Embedded>> Embedded::Start(const EmbeddedOptions& /*options*/) {
  return absl::UnimplementedError("this build has no embedded server");
}

}  // namespace cardroom::server
