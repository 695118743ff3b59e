// An HTTP server on loopback that plays a script, and a folder for a test's files.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "adapters/kubeapi/client.h"

namespace cardroom::kubeapi {

struct MockRequest {
  std::string method;
  std::string target;
  std::string body;
  std::map<std::string, std::string> headers;
  int connection = 0;  // Counts from 0.
};

struct MockReply {
  enum class End { kProperly, kCut, kSilence };

  int code = 200;                   // 0: not even the header is sent.
  std::vector<std::string> chunks;  // The body.
  std::map<std::string, std::string> headers;
  End end = End::kProperly;
};

// Answers requests with the script's replies in order. Past its end, a request waits for `Add`.
class MockServer {
 public:
  explicit MockServer(const std::vector<MockReply>& script = {});
  ~MockServer();

  void Add(const MockReply& reply);

  std::string url() const;

  // A client of this server, whatever `config.server` is.
  std::unique_ptr<Client> Connect(Config config = {}, ClientOptions options = {}) const;

  // All requests so far, once there are `at_least` so many. Fails the test if they never come.
  std::vector<MockRequest> Requests(size_t at_least = 0) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

class TempFolder {
 public:
  TempFolder();
  ~TempFolder();

  // Returns the file's path. It may be run as a program.
  std::string Write(const std::string& name, const std::string& text) const;
  std::string Read(const std::string& name) const;
  std::string Path(const std::string& name) const { return (path_ / name).string(); }

 private:
  std::filesystem::path path_;
};

}  // namespace cardroom::kubeapi
