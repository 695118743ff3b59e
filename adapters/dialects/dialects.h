// The one place that knows every dialect.
#pragma once

#include "absl/status/statusor.h"
#include "adapters/dialects/hami/dialect.h"
#include "adapters/dialects/koordinator/dialect.h"
#include "adapters/dialects/volcano/dialect.h"
#include "adapters/kube/converter.h"

namespace cardroom::dialects {

struct Options {
  kube::Options kube;
  hami::Options hami;
  volcano::Options volcano;
};

// InvalidArgument names the first setting that is out of range.
absl::StatusOr<kube::Converter> MakeConverter(const Options& options = {});

}  // namespace cardroom::dialects
