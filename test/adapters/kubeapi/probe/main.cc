// Lets test/e2e/test_kubeapi.py drive the API client against a real API server.
//
//   kubeapi-probe CONFIG call VERB PATH [BODY]    prints the reply, or the status and exits 1
//   kubeapi-probe CONFIG burst THREADS COUNT PATH merge-patches PATH COUNT times from each thread
//   kubeapi-probe CONFIG reflect GROUP VERSIONS PLURAL [FIELD_SELECTOR]
//                                                 prints the sink's calls and the state until SIGTERM
//
// CONFIG is a kubeconfig, or a folder that stands for a pod's service account.
#include <simdjson.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <map>
#include <syncstream>
#include <thread>

#include "absl/strings/str_split.h"
#include "adapters/kubeapi/reflector.h"

namespace cardroom::kubeapi {
namespace {

using Arguments = std::vector<std::string>;

void Print(const auto&... words) {
  ((std::osyncstream(std::cout) << std::emit_on_flush) << ... << words) << std::endl;
}

int Fail(const absl::Status& status) {
  Print(absl::StatusCodeToString(status.code()), ": ", status.message());
  return 1;
}

class PrintingSink : public Sink {
 public:
  void OnListBegin(const Resource& resource) override { Print("begin ", resource.ApiVersion()); }
  void OnListEnd(const Resource&) override { Print("end"); }
  void OnUpsert(const Resource&, simdjson::dom::element object) override { Print("upsert ", Name(object)); }
  void OnDelete(const Resource&, simdjson::dom::element object) override { Print("delete ", Name(object)); }
  void OnBatchEnd(const Resource&) override { Print("batch"); }
  void OnError(const Resource&, const absl::Status& error) override { Print("error ", error); }

 private:
  static std::string_view Name(simdjson::dom::element object) { return object["metadata"]["name"]; }
};

int Call(Client& client, const Arguments& arguments) {
  const std::map<std::string, Verb> verbs = {{"get", Verb::kGet},
                                             {"post", Verb::kPost},
                                             {"put", Verb::kPut},
                                             {"merge", Verb::kMergePatch},
                                             {"strategic", Verb::kStrategicPatch},
                                             {"delete", Verb::kDelete}};
  const auto reply =
      client.Send({verbs.at(arguments.at(0)), arguments.at(1), arguments.size() > 2 ? arguments[2] : ""});
  if (!reply.ok()) return Fail(reply.status());
  Print(*reply);
  return 0;
}

int Burst(Client& client, const Arguments& arguments) {
  std::atomic<int> exit_code = 0;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < std::stoi(arguments.at(0)); ++thread) {
    threads.emplace_back([&, thread] {
      for (int count = 1; count <= std::stoi(arguments.at(1)); ++count) {
        const auto reply =
            client.MergePatch(arguments.at(2), R"({"data":{"t)" + std::to_string(thread) + R"(":")" +
                                                   std::to_string(count) + R"("}})");
        if (!reply.ok()) exit_code = Fail(reply.status());
      }
    });
  }
  threads.clear();
  return exit_code;
}

int Reflect(Client& client, const Arguments& arguments) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  PrintingSink sink;
  const Reflector reflector(client,
                            {.group = arguments.at(0),
                             .versions = absl::StrSplit(arguments.at(1), ','),
                             .plural = arguments.at(2),
                             .field_selector = arguments.size() > 3 ? arguments[3] : "",
                             .optional = !arguments[0].empty()},
                            sink,
                            {.list = {.page_size = 3},
                             .watch_period = absl::Seconds(1),
                             .silence_grace = absl::Seconds(2),
                             .absent_poll = absl::Milliseconds(100),
                             .max_backoff = absl::Milliseconds(300)});
  constexpr const char* kPresence[] = {"unknown", "served", "absent", "forbidden"};
  const timespec interval{.tv_nsec = 20'000'000};
  ReflectorState last;
  while (sigtimedwait(&signals, nullptr, &interval) != SIGTERM) {
    const ReflectorState state = reflector.State();
    if (state.current_at != last.current_at) Print("current ", kPresence[static_cast<int>(state.presence)]);
    last = state;
  }
  return 0;
}

int Run(const std::string& path, const std::string& command, const Arguments& arguments) {
  const auto config = std::filesystem::is_directory(path) ? LoadInClusterConfig(path) : LoadKubeconfig(path);
  if (!config.ok()) return Fail(config.status());
  const auto client = NewClient(*config);
  if (!client.ok()) return Fail(client.status());
  const std::map<std::string, decltype(&Call)> commands = {
      {"call", Call}, {"burst", Burst}, {"reflect", Reflect}};
  return commands.at(command)(**client, arguments);
}

}  // namespace
}  // namespace cardroom::kubeapi

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  return cardroom::kubeapi::Run(argv[1], argv[2], {argv + 3, argv + argc});
}
