// Early returns for absl::Status.
#pragma once

#include <utility>

#include "absl/status/statusor.h"

#define CARDROOM_RETURN_IF_ERROR(expression)                                \
  do {                                                                      \
    if (absl::Status status_ = (expression); !status_.ok()) return status_; \
  } while (false)

// Declares `name` with the value of a StatusOr, or returns its error.
#define CARDROOM_ASSIGN(name, expression)         \
  auto name##_or = (expression);                  \
  if (!name##_or.ok()) return name##_or.status(); \
  auto name = *std::move(name##_or)
