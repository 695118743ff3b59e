#include "adapters/dialects/dialects.h"

#include "core/base/status.h"

namespace cardroom::dialects {

absl::StatusOr<kube::Converter> MakeConverter(const Options& options) {
  if (options.kube.whole_gpu_resource.empty()) {
    return absl::InvalidArgumentError("the resource name of whole GPUs must not be empty");
  }
  CARDROOM_RETURN_IF_ERROR(kube::Validate(options.kube.victim_groups));
  CARDROOM_RETURN_IF_ERROR(hami::Validate(options.hami));
  CARDROOM_RETURN_IF_ERROR(volcano::Validate(options.volcano));
  std::vector<std::shared_ptr<const kube::Dialect>> dialects = hami::MakeDialects(options.hami);
  dialects.insert(dialects.begin() + 1,
                  {volcano::MakeVgpuDialect(options.volcano), volcano::MakeGpuShareDialect(options.volcano),
                   koordinator::MakeDialect()});
  return kube::Converter(options.kube, std::move(dialects));
}

}  // namespace cardroom::dialects
