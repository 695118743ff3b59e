// Configs, credentials and single calls.
#include "adapters/kubeapi/client.h"

#include <gmock/gmock.h>

#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "adapters/kubeapi/resource.h"
#include "test/adapters/kubeapi/mock_server.h"

namespace cardroom::kubeapi {
namespace {

using absl::StatusCode;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

constexpr char kPem[] = "-----BEGIN CERTIFICATE-----\nAA==\n-----END CERTIFICATE-----\n";
constexpr char kExecVersion[] = "client.authentication.k8s.io/v1";
const MockReply kOk{.chunks = {"{}"}};
const MockReply kUnauthorized{.code = 401};
const MockReply kNoAnswer{.code = 0};
const Resource kPods{"", "v1", "pods", "Pod"};

std::string Message(const absl::Status& status) { return std::string(status.message()); }

std::string Kubeconfig(const std::string& cluster, const std::string& user) {
  return absl::StrCat(
      "current-context: a\n", "contexts:\n- {name: a, context: {cluster: c, user: u}}\n",
      "- {name: b, context: {cluster: d, namespace: team}}\n", "clusters:\n",
      "- {name: d, cluster: {server: 'https://127.0.0.1:2', insecure-skip-tls-verify: true}}\n",
      "- {name: c, cluster: {", cluster, "}}\n", "users:\n- {name: u, user: {", user, "}}\n");
}

TEST(Kubeconfig, ReadsTheCurrentContextWithPathsFromItsFolder) {
  const TempFolder folder;
  for (const char* name : {"ca.crt", "me.crt"}) folder.Write(name, kPem);
  folder.Write("token", "t");
  const auto config = LoadKubeconfig(folder.Write(
      "config",
      Kubeconfig(
          "server: 'https://127.0.0.1:1', certificate-authority: ca.crt, tls-server-name: api, "
          "proxy-url: 'http://127.0.0.1:3'",
          "tokenFile: token, client-certificate: me.crt, client-key-data: a2V5, as: bob, as-groups: [g]")));
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_EQ(config->server, "https://127.0.0.1:1");
  EXPECT_EQ(config->ca_pem, kPem);
  EXPECT_EQ(config->tls_server_name, "api");
  EXPECT_EQ(config->proxy_url, "http://127.0.0.1:3");
  EXPECT_EQ(config->token.file, folder.Path("token"));
  EXPECT_EQ(config->client_certificate.file, folder.Path("me.crt"));
  EXPECT_EQ(config->client_key.data, "key");
  EXPECT_EQ(config->impersonate_user, "bob");
  EXPECT_THAT(config->impersonate_groups, ElementsAre("g"));
  EXPECT_EQ(config->default_namespace, "default");
}

TEST(Kubeconfig, ReadsANamedContextAndIgnoresFaultsInOthers) {
  const TempFolder folder;
  const std::string path = folder.Write("config", Kubeconfig("server: 5", "token: []"));
  const auto config = LoadKubeconfig(path, "b");
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_TRUE(config->insecure_skip_tls_verify);
  EXPECT_TRUE(config->token.empty());
  EXPECT_EQ(config->default_namespace, "team");
  EXPECT_THAT(Message(LoadKubeconfig(path, "z").status()),
              HasSubstr(R"(no context "z"; the file has "a", "b")"));
}

TEST(Kubeconfig, ReadsAnExecPlugin) {
  const TempFolder folder;
  const auto config = LoadKubeconfig(folder.Write(
      "config",
      Kubeconfig(
          absl::StrCat("server: s, certificate-authority-data: ", absl::Base64Escape(kPem),
                       ", extensions: [{name: client.authentication.k8s.io/exec, extension: {a: 1}}]"),
          absl::StrCat(
              "exec: {apiVersion: ", kExecVersion,
              ", command: bin/login, args: [x], env: [{name: A, value: b}], provideClusterInfo: true}"))));
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_EQ(config->ca_pem, kPem);
  EXPECT_EQ(config->exec->command, folder.Path("bin/login"));
  EXPECT_THAT(config->exec->args, ElementsAre("x"));
  EXPECT_THAT(config->exec->env, ElementsAre(Pair("A", "b")));
  EXPECT_EQ(config->exec->cluster_config_json, R"({"a":1})");
}

TEST(Kubeconfig, NamesWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "no kubeconfig"},
      {"[1]", "no kubeconfig"},
      {"a: b\n c: [", "line 2"},
      {"clusters: []", "current-context is not set"},
      {"{clusters: [], current-context: a, contexts: 7}", "contexts must be a list"},
      {"{clusters: [], current-context: a, contexts: [7]}", "no context \"a\""},
      {Kubeconfig("", ""), "cluster \"c\": server is missing"},
      {Kubeconfig("server: s, insecure-skip-tls-verify: maybe", ""), "must be true or false"},
      {Kubeconfig("server: s, certificate-authority: gone", ""), "gone: No such file"},
      {Kubeconfig("server: s, certificate-authority-data: '%%'", ""), "is not base64"},
      {Kubeconfig("server: s, certificate-authority-data: a2V5", ""), "holds no PEM certificate"},
      {Kubeconfig("server: s, certificate-authority: x, insecure-skip-tls-verify: true", ""),
       "exclude each other"},
      {Kubeconfig("server: s", "token: [SECRET]"), "user \"u\": token must be a string"},
      {Kubeconfig("server: s", "tokenFile: gone"), "tokenFile: cannot read"},
      {Kubeconfig("server: s", "client-key-data: a2V5"), "must be given together"},
      {Kubeconfig("server: s", "auth-provider: {name: gcp}"), "auth-provider is not supported"},
      {Kubeconfig("server: s", "exec: {apiVersion: v0, command: c}"), "exec.apiVersion must be"},
      {Kubeconfig("server: s", "exec: {apiVersion: v0, command: c, args: [1]}"),
       "exec.args[0] must be a string"},
  };
  const TempFolder folder;
  for (const auto& [text, error] : cases) {
    EXPECT_THAT(Message(LoadKubeconfig(folder.Write("config", text)).status()),
                AllOf(HasSubstr(folder.Path("config")), HasSubstr(error), Not(HasSubstr("SECRET"))))
        << text;
  }
}

TEST(InCluster, ReadsTheServiceAccountOrSaysWhatIsMissing) {
  const TempFolder folder;
  unsetenv("KUBERNETES_SERVICE_HOST");
  EXPECT_THAT(Message(LoadInClusterConfig(folder.Path(".")).status()), HasSubstr("not running in a pod"));
  setenv("KUBERNETES_SERVICE_HOST", "::1", 1);
  setenv("KUBERNETES_SERVICE_PORT", "1", 1);
  EXPECT_THAT(Message(LoadInClusterConfig(folder.Path(".")).status()),
              HasSubstr("automountServiceAccountToken"));

  folder.Write("token", "t");
  folder.Write("ca.crt", kPem);
  folder.Write("namespace", "team\n");
  const auto config = LoadInClusterConfig(folder.Path("."));
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_EQ(config->server, "https://[::1]:1");
  EXPECT_EQ(config->default_namespace, "team");
}

TEST(NewClient, RefusesWhatItCannotUseSafely) {
  EXPECT_THAT(Message(NewClient({.server = "file:///x"}).status()), HasSubstr("no http or https URL"));
  EXPECT_THAT(Message(NewClient({.server = "http://a.invalid", .token = {"t"}}).status()),
              HasSubstr("plain http"));
  EXPECT_THAT(Message(NewClient({.server = "https://a.invalid", .impersonate_user = "a\nb"}).status()),
              HasSubstr("control character"));
}

TEST(Paths, EscapeNames) {
  EXPECT_EQ(kPods.ObjectPath("a b", "x/../y?z=é", "status"),
            "/api/v1/namespaces/a%20b/pods/x%2F..%2Fy%3Fz%3D%C3%A9/status");
  EXPECT_EQ(WithQuery(WithQuery(Resource{"policy", "v1", "pdbs"}.CollectionPath(), "a", "b=c&d"), "e", "f"),
            "/apis/policy/v1/pdbs?a=b%3Dc%26d&e=f");
}

TEST(Client, NeverSendsAPathThatMayMeanAnotherObject) {
  const MockServer server;
  for (const char* name : {"", ".", "..", "b/log"}) {
    EXPECT_EQ(server.Connect()->Delete(kPods.ObjectPath("a", name)).status().code(),
              StatusCode::kInvalidArgument);
  }
  EXPECT_EQ(server.Connect()->Get("").status().code(), StatusCode::kInvalidArgument);
  EXPECT_TRUE(server.Requests().empty());
}

TEST(Client, SendsEveryVerbOnOneConnection) {
  const MockServer server(std::vector(6, kOk));
  const auto client = server.Connect({.token = {"t"}, .impersonate_user = "bob"});
  for (const auto& reply :
       {client->Post("/a", "1"), client->Put("/a", "2"), client->MergePatch("/a", "3"),
        client->StrategicPatch("/a", "4"), client->Delete("/a", "5"), client->Get("/a")}) {
    EXPECT_EQ(reply.value_or("failed"), "{}");
  }
  std::vector<std::string> seen;
  for (MockRequest& request : server.Requests()) {
    seen.push_back(absl::StrCat(request.method, " ", request.headers["Content-Type"], " ", request.body));
    EXPECT_EQ(request.connection, 0);
    EXPECT_EQ(request.headers["Authorization"], "Bearer t");
    EXPECT_EQ(request.headers["Impersonate-User"], "bob");
  }
  EXPECT_THAT(
      seen,
      ElementsAre("POST application/json 1", "PUT application/json 2", "PATCH application/merge-patch+json 3",
                  "PATCH application/strategic-merge-patch+json 4", "DELETE application/json 5", "GET  "));
}

TEST(Client, GoesThroughTheConfiguredProxy) {
  const MockServer proxy({kOk});
  const MockServer server;
  EXPECT_TRUE(server.Connect({.proxy_url = proxy.url()})->Get("/a").ok());
  EXPECT_EQ(proxy.Requests(1)[0].target, server.url() + "/a");
}

TEST(Client, TellsRefusalsApart) {
  const std::tuple<int, std::string, StatusCode, std::string> cases[] = {
      {403, R"({"message":"not you"})", StatusCode::kPermissionDenied, "not you (HTTP 403)"},
      {404, "404 page not found\n", StatusCode::kNotFound, "404 page not found (HTTP 404)"},
      {409, R"({"reason":"Conflict","message":"a\u001b\n"})", StatusCode::kAborted, "a\\x1"},
      {409, R"({"reason":"AlreadyExists"})", StatusCode::kAlreadyExists, "409"},
      {410, "[]", StatusCode::kOutOfRange, "410"},
      {422, "{", StatusCode::kInvalidArgument, "422"},
      {429, " ", StatusCode::kResourceExhausted, "no message"},
      {302, "moved", StatusCode::kUnknown, "302"},
      {502, std::string(5000, 'x'), StatusCode::kUnavailable, "x... (HTTP 502)"},
      {504, "{}", StatusCode::kDeadlineExceeded, "504"},
      {504, R"({"details":{"causes":[{"reason":"ResourceVersionTooLarge"}]}})", StatusCode::kOutOfRange,
       "504"},
  };
  for (const auto& [http_code, body, code, message] : cases) {
    const MockServer server({{.code = http_code, .chunks = {body}}});
    const absl::Status status = server.Connect()->Get("/a").status();
    EXPECT_EQ(status.code(), code) << status;
    EXPECT_EQ(HttpCode(status), http_code);
    EXPECT_THAT(Message(status), HasSubstr(message));
  }
}

MockReply Throttled(int code, const std::string& seconds) {
  return {.code = code, .headers = {{"Retry-After", seconds}}};
}

TEST(Client, TriesAgainAfterRetryAfter) {
  const MockServer server({Throttled(429, "1"), Throttled(503, "0"), kOk});
  EXPECT_TRUE(server.Connect()->Post("/a", "body").ok());
  EXPECT_EQ(server.Requests(3)[2].body, "body");
}

TEST(Client, ReturnsRetryAfterThatItMustNotWaitOut) {
  const MockServer server({Throttled(429, "3600"), Throttled(429, "1"), Throttled(504, "1")});
  const auto client = server.Connect();
  EXPECT_EQ(RetryAfter(client->Get("/a").status()), absl::Hours(1));
  EXPECT_EQ(RetryAfter(client->Get("/a", {.wait_when_throttled = false}).status()), absl::Seconds(1));
  EXPECT_EQ(HttpCode(client->Post("/may-have-happened", "{}").status()), 504);
  EXPECT_EQ(server.Requests().size(), 3);
}

TEST(Client, FailsOnSilenceOrACutReplyAndThenWorks) {
  MockServer server({kNoAnswer, {.chunks = {"{"}, .end = MockReply::End::kCut}, kOk});
  const auto client = server.Connect();
  const absl::Status silent = client->Get("/a", {.timeout = absl::Milliseconds(500)}).status();
  EXPECT_EQ(silent.code(), StatusCode::kDeadlineExceeded);
  EXPECT_EQ(HttpCode(silent), std::nullopt);
  server.Requests(1);
  EXPECT_EQ(client->Get("/a").status().code(), StatusCode::kUnavailable);
  EXPECT_TRUE(client->Get("/a").ok());
}

TEST(Client, StopEndsACallOrTheWaitBeforeItsRetry) {
  for (const MockReply& reply : {kNoAnswer, Throttled(429, "3600")}) {
    for (const bool whole_client : {false, true}) {
      const MockServer server({reply});
      std::stop_source stop;
      const auto client = server.Connect({}, {.stop = whole_client ? stop.get_token() : std::stop_token()});
      const std::jthread stopper([&] {
        server.Requests(1);
        stop.request_stop();
      });
      const CallOptions call{.timeout = absl::InfiniteDuration(),
                             .stop = whole_client ? std::stop_token() : stop.get_token()};
      EXPECT_EQ(client->Get("/a", call).status().code(), StatusCode::kCancelled);
    }
  }
}

std::vector<std::string> Tokens(const MockServer& server) {
  std::vector<std::string> tokens;
  for (MockRequest& request : server.Requests()) tokens.push_back(request.headers["Authorization"].substr(7));
  return tokens;
}

TEST(Credentials, ARejectedTokenFileIsReadAgain) {
  const TempFolder folder;
  const MockServer server({kOk, kUnauthorized, kOk, kUnauthorized});
  const auto client = server.Connect({.token = {.file = folder.Write("token", "old\n")}});
  EXPECT_TRUE(client->Get("/a").ok());
  folder.Write("token", "new\n");
  EXPECT_TRUE(client->Get("/a").ok());
  EXPECT_EQ(client->Get("/a").status().code(), StatusCode::kUnauthenticated);
  EXPECT_THAT(Tokens(server), ElementsAre("old", "old", "new", "new"));
}

class ExecPluginTest : public testing::Test {
 protected:
  Config Script(const std::string& script) {
    return {.exec = ExecPlugin{.api_version = kExecVersion,
                               .command = "sh",
                               .args = {"-c", script},
                               .env = {{"FOLDER", folder_.Path(".")}}}};
  }

  static std::string Print(const std::string& status) {
    return absl::StrCat(R"(echo '{"kind":"ExecCredential","apiVersion":")", kExecVersion, R"(","status":{)",
                        status, "}}'");
  }

  // Its token is the number of times it has run.
  Config Counting(const std::string& more_status = "", const std::string& before = "") {
    return Script(absl::StrCat("cd $FOLDER; echo >> runs; n=$(wc -l < runs); ", before,
                               Print(R"("token":"'$n'")" + more_status)));
  }

  TempFolder folder_;
};

TEST_F(ExecPluginTest, RunsOnceForManyThreads) {
  const MockServer server(std::vector(8, kOk));
  const auto client = server.Connect(Counting(R"(,"expirationTimestamp":"2999-01-01T00:00:00Z")"));
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) thread = std::jthread([&] { EXPECT_TRUE(client->Get("/a").ok()); });
  threads.clear();
  EXPECT_EQ(Tokens(server), std::vector<std::string>(8, "1"));
}

TEST_F(ExecPluginTest, RunsAgainAfterA401) {
  const MockServer server({kOk, kUnauthorized, kOk, kOk});
  const auto client = server.Connect(Counting());
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(client->Get("/a").ok());
  EXPECT_THAT(Tokens(server), ElementsAre("1", "1", "2", "2"));
}

TEST_F(ExecPluginTest, RunsAgainOnExpiryAndKeepsTheOldTokenIfThatFails) {
  const MockServer server({kOk, kOk, kOk});
  const auto client =
      server.Connect(Counting(R"(,"expirationTimestamp":"2001-01-01T00:00:00Z")", "[ $n = 3 ] && exit 1; "));
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(client->Get("/a").ok());
  EXPECT_THAT(Tokens(server), ElementsAre("1", "2", "2"));
}

TEST_F(ExecPluginTest, IsToldAboutTheCluster) {
  const MockServer server({kOk});
  Config config = Counting("", "echo $KUBERNETES_EXEC_INFO > info; ");
  config.exec->provide_cluster_info = true;
  config.exec->cluster_config_json = R"({"a":1})";
  EXPECT_TRUE(server.Connect(config)->Get("/a").ok());
  EXPECT_THAT(folder_.Read("info"),
              HasSubstr(absl::StrCat(R"("spec":{"cluster":{"config":{"a":1},"server":")", server.url(),
                                     R"("},"interactive":false})")));
}

TEST_F(ExecPluginTest, FailuresSayWhyWithoutQuotingSecrets) {
  const std::pair<Config, std::string> cases[] = {
      {{.exec = ExecPlugin{.command = folder_.Path("gone"), .install_hint = "Install it."}},
       "directory. Install it."},
      {Script("echo SECRET; exit 3"), "exited with 3"},
      {Script("kill $$"), "died of signal 15"},
      {Script("echo SECRET"), "did not print an ExecCredential"},
      {Script(R"(echo '{"kind":"ExecCredential","apiVersion":"v0"}')"), "configured apiVersion"},
      {Script(Print("")), "neither status.token"},
      {Script(Print(R"("clientKeyData":"SECRET")")), "only one of"},
      {Script(Print(R"("token":"SECRET","expirationTimestamp":"soon")")), "no RFC 3339 time"},
      {Script(Print(R"("token":"SECRET\u000aX: y")")), "control character"},
      {Script("exec yes SECRET"), "more than 1 MiB"},
  };
  const MockServer server;
  for (const auto& [config, error] : cases) {
    const absl::Status status = server.Connect(config)->Get("/a").status();
    EXPECT_EQ(status.code(), StatusCode::kUnauthenticated);
    EXPECT_THAT(Message(status), AllOf(HasSubstr(error), Not(HasSubstr("SECRET"))));
  }
  EXPECT_THAT(
      Message(
          server.Connect(Script("exec sleep 600"))->Get("/a", {.timeout = absl::Milliseconds(50)}).status()),
      HasSubstr("did not finish in time"));
  EXPECT_TRUE(server.Requests().empty());
}

}  // namespace
}  // namespace cardroom::kubeapi
