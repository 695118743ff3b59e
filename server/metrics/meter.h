// Counts what the server does.
#pragma once

#include <memory>
#include <vector>

#include "server/journal/observer.h"

namespace prometheus {
struct MetricFamily;
}

namespace cardroom::server {

// Thread-safe. No label holds a user's text, so the number of series is bounded.
class Meter final : public Observer {
 public:
  Meter();
  ~Meter() override;

  void OnEvent(const Event& event) override;
  void OnCall(std::string_view method, absl::StatusCode code, absl::Duration time) override;
  void OnLockHeld(absl::Duration time) override;

  std::vector<prometheus::MetricFamily> Collect() const;

 private:
  struct Families;
  const std::unique_ptr<Families> families_;
};

}  // namespace cardroom::server
