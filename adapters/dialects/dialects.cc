#include "adapters/dialects/dialects.h"

namespace cardroom::dialects {

absl::StatusOr<kube::Converter> MakeConverter(const Options& options) {
  if (options.kube.whole_gpu_resource.empty()) {
    return absl::InvalidArgumentError("the resource name of whole GPUs must not be empty");
  }
  if (absl::Status status = kube::Validate(options.kube.victim_groups); !status.ok()) return status;
  if (absl::Status status = hami::Validate(options.hami); !status.ok()) return status;
  if (absl::Status status = volcano::Validate(options.volcano); !status.ok()) return status;
  return kube::Converter(options.kube,
                         {hami::MakeDialect(options.hami), volcano::MakeVgpuDialect(options.volcano),
                          volcano::MakeGpuShareDialect(options.volcano), koordinator::MakeDialect()});
}

}  // namespace cardroom::dialects
