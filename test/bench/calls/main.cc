// Times Filter over gRPC with every node of a running server as a candidate. busy_server.py runs it.
//
//   cardroom-bench-calls ADDRESS [ratio] [filter] [beside-gang]
#include <algorithm>
#include <chrono>
#include <iostream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/cpp/client.h"

namespace cardroom {
namespace {

constexpr int kCalls = 2000;

void Require(bool holds, const absl::Status& status) {
  if (holds) return;
  std::cerr << "unexpected reply: " << status << '\n';
  std::exit(1);
}

class Timings {
 public:
  template <typename Call>
  void Time(Call call) {
    const auto start = std::chrono::steady_clock::now();
    call();
    millis_.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }

  // Returns the median.
  double Print(const char* what) {
    std::ranges::sort(millis_);
    const double median = millis_[millis_.size() / 2];
    std::cout << absl::StrFormat("%s: median %.3f ms, p99 %.3f ms (%d calls)\n", what, median,
                                 millis_[millis_.size() * 99 / 100], millis_.size());
    return median;
  }

 private:
  std::vector<double> millis_;
};

class Bench {
 public:
  explicit Bench(const std::string& address) : address_(address), client_(client::Client::Connect(address)) {
    filter_.mutable_pod()->mutable_sketch()->set_priority(2000);
    const auto all = client_.Filter(filter_);
    Require(all.ok(), all.status());
    *filter_.mutable_candidates()->mutable_names() = all->fitting_nodes();
    // A negative limit is refused before anything else is looked at.
    *nothing_.mutable_candidates() = filter_.candidates();
    nothing_.set_limit(-1);
  }

  // The three kinds take turns, so that a drift in the machine's speed hits them alike.
  void Ratio() {
    Timings nothing;
    Timings by_position;
    Timings by_name;
    for (int i = 0; i < kCalls; ++i) {
      nothing.Time([&] {
        const absl::Status status = client_.Score(nothing_).status();
        Require(absl::IsInvalidArgument(status), status);
      });
      by_position.Time([&] { Filter(/*by_position=*/true); });
      by_name.Time([&] { Filter(/*by_position=*/false); });
    }
    std::cout << filter_.candidates().names_size() << " node names in each call\n";
    const double base = nothing.Print("a call that does nothing");
    const double first = by_position.Print("Filter, answered by position");
    const double second = by_name.Print("Filter, answered by name");
    std::cout << absl::StrFormat("ratios: %.2f by position, %.2f by name\n", first / base, second / base);
  }

  void Filters(const char* what) {
    Timings timings;
    for (int i = 0; i < 2 * kCalls; ++i) timings.Time([&] { Filter(/*by_position=*/true); });
    timings.Print(what);
  }

  void BesideGang() {
    Timings searches;
    std::jthread searcher([&](const std::stop_token& stop) {
      const auto other = client::Client::Connect(address_);
      for (int members = 1000; !stop.stop_requested(); --members) {
        const v1::SelectVictimsRequest request = Gang(members);
        searches.Time([&] {
          const auto reply = other.SelectVictims(request);
          Require(reply.ok() && reply->decision().victims_size() > 0, reply.status());
        });
      }
    });
    Filters("Filter beside gang searches");
    searcher = {};
    searches.Print("  those searches, for about 1,000 pods of 8 cards");
  }

 private:
  // No two calls ask the same.
  void Filter(bool by_position) {
    filter_.set_by_position(by_position);
    filter_.mutable_pod()->mutable_sketch()->set_gpu_memory_mib(4000 + ++asked_ * 7919 % 76000);
    const auto reply = client_.Filter(filter_);
    Require(reply.ok(), reply.status());
  }

  static v1::SelectVictimsRequest Gang(int members) {
    v1::SelectVictimsRequest request;
    for (int i = 0; i < members; ++i) {
      v1::PodSketch& pod = *(i == 0 ? request.mutable_pod() : request.add_gang_members())->mutable_sketch();
      pod.set_name(absl::StrCat("bench/member-", i));
      pod.set_priority(2000);
      pod.set_gpu_count(8);
      (*pod.mutable_annotations())["gang.scheduling.koordinator.sh/name"] = "urgent";
      (*pod.mutable_annotations())["gang.scheduling.koordinator.sh/min-available"] = absl::StrCat(members);
    }
    return request;
  }

  std::string address_;
  client::Client client_;
  v1::FilterRequest filter_;
  v1::ScoreRequest nothing_;
  int64_t asked_ = 0;
};

}  // namespace
}  // namespace cardroom

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: cardroom-bench-calls ADDRESS [ratio] [filter] [beside-gang]\n";
    return 2;
  }
  cardroom::Bench bench(argv[1]);
  for (const std::string& mode : std::vector<std::string>(argv + 2, argv + argc)) {
    if (mode == "ratio") {
      bench.Ratio();
    } else if (mode == "filter") {
      bench.Filters("Filter");
    } else if (mode == "beside-gang") {
      bench.BesideGang();
    } else {
      std::cerr << "unknown mode: " << mode << '\n';
      return 2;
    }
  }
  return 0;
}
