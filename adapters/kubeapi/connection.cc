#include "adapters/kubeapi/connection.h"

#include <arpa/inet.h>

#include <cstdlib>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "adapters/kubeapi/reply.h"
#include "core/base/status.h"

namespace cardroom::kubeapi {
namespace {

constexpr size_t kMaxErrorBodyBytes = 1 << 20;
constexpr long kConnectTimeoutSeconds = 10;
constexpr long kReadBufferBytes = 128 << 10;

using Url = std::unique_ptr<CURLU, Deleter<curl_url_cleanup>>;
using StringList = std::unique_ptr<curl_slist, Deleter<curl_slist_free_all>>;

void Append(StringList& list, const std::string& item) {
  list.reset(curl_slist_append(list.release(), item.c_str()));
}

std::string Part(const Url& url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url.get(), part, &text, flags) != CURLUE_OK) return "";
  const absl::Cleanup free = [text] { curl_free(text); };
  return text;
}

bool IsLoopback(const std::string& host) {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
  return host == "localhost" || host == "[::1]";
}

// The proxy that libcurl would take from the environment, or an empty text.
std::string ProxyOfEnvironment(const std::string& scheme) {
  const bool secure = scheme == "https";
  for (const char* name :
       {secure ? "https_proxy" : "http_proxy", secure ? "HTTPS_PROXY" : "", "all_proxy", "ALL_PROXY"}) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

// To kubectl, socks5 means that the proxy looks the server's name up. libcurl calls that socks5h.
std::string ForCurl(const std::string& proxy) {
  constexpr absl::string_view kSocks = "socks5://";
  return absl::StartsWithIgnoreCase(proxy, kSocks) ? "socks5h://" + proxy.substr(kSocks.size()) : proxy;
}

const char* Method(Verb verb) {
  switch (verb) {
    case Verb::kGet:
      return "GET";
    case Verb::kPost:
      return "POST";
    case Verb::kPut:
      return "PUT";
    case Verb::kDelete:
      return "DELETE";
    case Verb::kMergePatch:
    case Verb::kStrategicPatch:
      break;
  }
  return "PATCH";
}

const char* MediaType(Encoding encoding) {
  return encoding == Encoding::kProtobuf ? "application/vnd.kubernetes.protobuf" : "application/json";
}

const char* ContentType(const Request& request) {
  if (request.verb == Verb::kMergePatch) return "application/merge-patch+json";
  if (request.verb == Verb::kStrategicPatch) return "application/strategic-merge-patch+json";
  return MediaType(request.encoding);
}

}  // namespace

absl::StatusOr<Endpoint> Endpoint::For(const Config& config) {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (initialised != CURLE_OK) return absl::InternalError(curl_easy_strerror(initialised));

  const Url url(curl_url());
  const bool parsed =
      curl_url_set(url.get(), CURLUPART_URL, config.server.c_str(), CURLU_DEFAULT_SCHEME) == CURLUE_OK;
  const std::string scheme = Part(url, CURLUPART_SCHEME);
  if (!parsed || (scheme != "https" && scheme != "http") || !Part(url, CURLUPART_QUERY).empty()) {
    return absl::InvalidArgumentError("the cluster's server is no http or https URL");
  }
  const std::string host = Part(url, CURLUPART_HOST);
  const std::string port = Part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
  const bool loopback = IsLoopback(host);
  // The agent also names us in managedFields.
  Endpoint endpoint{.headers = {"User-Agent: cardroom"}};
  if (scheme == "http" && !loopback && (!config.token.empty() || config.exec)) {
    return absl::InvalidArgumentError(
        "the cluster's server is plain http, over which credentials are not sent");
  }

  endpoint.proxy =
      ForCurl(config.proxy_url.empty() && !loopback ? ProxyOfEnvironment(scheme) : config.proxy_url);

  if (const std::string& name = config.tls_server_name; scheme == "https" && !name.empty()) {
    const std::string url_host = absl::StrContains(name, ':') ? absl::StrCat("[", name, "]") : name;
    if (curl_url_set(url.get(), CURLUPART_HOST, url_host.c_str(), 0) != CURLUE_OK) {
      return absl::InvalidArgumentError("the cluster's tls-server-name is no host name");
    }
    endpoint.connect_to = absl::StrCat("::", host, ":", port);
    endpoint.headers.push_back(absl::StrCat("Host: ", host, ":", port));
  }
  endpoint.base_url = Part(url, CURLUPART_URL);
  while (endpoint.base_url.ends_with('/')) endpoint.base_url.pop_back();

  if (!config.impersonate_user.empty())
    endpoint.headers.push_back("Impersonate-User: " + config.impersonate_user);
  for (const std::string& group : config.impersonate_groups)
    endpoint.headers.push_back("Impersonate-Group: " + group);
  for (const std::string& header : endpoint.headers) {
    if (std::ranges::any_of(header, absl::ascii_iscntrl)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the value for ", header.substr(0, header.find(':')), " holds a control character"));
    }
  }
  return endpoint;
}

class Connection::Transfer {
 public:
  Transfer(const Connection& connection, const Exchange& exchange, const Credentials& credentials)
      : config_(connection.config_),
        endpoint_(connection.endpoint_),
        exchange_(exchange),
        credentials_(credentials),
        multi_(connection.multi_.get()),
        easy_(connection.easy_.get()) {
    SetRoute();
    SetTls();
    SetRequest();
    curl_multi_add_handle(multi_, easy_);
  }

  ~Transfer() {
    curl_multi_remove_handle(multi_, easy_);  // Closes the connection if the reply is unfinished.
    curl_easy_reset(easy_);
  }

  absl::Status Run() {
    const std::stop_callback wake(exchange_.stop, [this] { curl_multi_wakeup(multi_); });
    Clock::time_point deadline = exchange_.deadline;
    while (!exchange_.stop.stop_requested()) {
      const auto& in_time = exchange_.request.options.in_time;
      if (Clock::now() >= deadline || (in_time && !in_time())) {
        return absl::DeadlineExceededError(
            absl::StrCat("the API server at ", config_.server, " did not answer in time"));
      }
      int running = 0;
      if (const CURLMcode code = curl_multi_perform(multi_, &running); code != CURLM_OK) {
        return absl::InternalError(curl_multi_strerror(code));
      }
      if (!received_.empty() && Succeeding()) {
        CARDROOM_RETURN_IF_ERROR(exchange_.on_chunk(received_));
        received_.clear();
        if (exchange_.data_extends_deadline) deadline = After(exchange_.request.options.timeout);
      }
      if (received_.size() > kMaxErrorBodyBytes) return Refusal();
      if (running == 0) return Outcome();
      curl_multi_poll(multi_, nullptr, 0, PollMilliseconds(deadline, std::chrono::minutes(1)), nullptr);
    }
    return Stopped();
  }

 private:
  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(easy_, option, value);
  }

  void SetBlob(CURLoption option, const std::string& pem) {
    curl_blob blob{const_cast<char*>(pem.data()), pem.size(), CURL_BLOB_NOCOPY};
    if (!pem.empty()) Set(option, &blob);
  }

  void SetRoute() {
    Set(CURLOPT_URL, (endpoint_.base_url + exchange_.request.path).c_str());
    Set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_TCP_KEEPALIVE, 1L);
    Set(CURLOPT_CONNECTTIMEOUT, kConnectTimeoutSeconds);
    if (!endpoint_.connect_to.empty()) {
      Append(connect_to_, endpoint_.connect_to);
      Set(CURLOPT_CONNECT_TO, connect_to_.get());
    }
    Set(CURLOPT_PROXY, endpoint_.proxy.c_str());
    if (!config_.proxy_url.empty()) Set(CURLOPT_NOPROXY, "");
  }

  void SetTls() {
    Set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
    if (config_.insecure_skip_tls_verify) {
      Set(CURLOPT_SSL_VERIFYPEER, 0L);
      Set(CURLOPT_SSL_VERIFYHOST, 0L);
    }
    if (!config_.ca_pem.empty()) {
      // The cluster's authority replaces the system's.
      Set(CURLOPT_CAINFO, nullptr);
      Set(CURLOPT_CAPATH, nullptr);
      SetBlob(CURLOPT_CAINFO_BLOB, config_.ca_pem);
    }
    SetBlob(CURLOPT_SSLCERT_BLOB, credentials_.certificate_pem);
    SetBlob(CURLOPT_SSLKEY_BLOB, credentials_.key_pem);
  }

  void SetRequest() {
    const Request& request = exchange_.request;
    const Encoding accepted = request.verb == Verb::kGet ? request.encoding : Encoding::kJson;
    Append(headers_, absl::StrCat("Accept: ", MediaType(accepted)));
    for (const std::string& header : endpoint_.headers) Append(headers_, header);
    if (const std::string& token = credentials_.token; !token.empty()) {
      Append(headers_, "Authorization: Bearer " + token);
    }
    if (request.verb != Verb::kGet) {
      Append(headers_, absl::StrCat("Content-Type: ", ContentType(request)));
      Append(headers_, "Expect:");
      Set(CURLOPT_CUSTOMREQUEST, Method(request.verb));
      Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      Set(CURLOPT_POSTFIELDS, request.body.c_str());
    }
    Set(CURLOPT_HTTPHEADER, headers_.get());
    if (!config_.disable_compression) Set(CURLOPT_ACCEPT_ENCODING, "gzip");
    Set(CURLOPT_BUFFERSIZE, kReadBufferBytes);
    Set(CURLOPT_ERRORBUFFER, error_);
    Set(CURLOPT_WRITEDATA, &received_);
    Set(CURLOPT_WRITEFUNCTION, &Receive);
  }

  static size_t Receive(char* data, size_t /*one*/, size_t size, void* received) {
    static_cast<std::string*>(received)->append(data, size);
    return size;
  }

  int ReplyCode() const {
    long code = 0;
    curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &code);
    return static_cast<int>(code);
  }

  bool Succeeding() const { return ReplyCode() / 100 == 2; }

  absl::Status Refusal() const {
    curl_header* header = nullptr;
    if (curl_easy_header(easy_, "Retry-After", 0, CURLH_HEADER, -1, &header) != CURLHE_OK) {
      return StatusFromReply(ReplyCode(), received_);
    }
    curl_off_t seconds = 0;
    curl_easy_getinfo(easy_, CURLINFO_RETRY_AFTER, &seconds);
    return StatusFromReply(ReplyCode(), received_, absl::Seconds(std::max<curl_off_t>(seconds, 0)));
  }

  absl::Status Outcome() const {
    int queued = 0;
    const CURLMsg* message = curl_multi_info_read(multi_, &queued);
    const CURLcode result = message != nullptr ? message->data.result : CURLE_FAILED_INIT;
    if (result == CURLE_OK) return Succeeding() ? absl::OkStatus() : Refusal();
    return absl::UnavailableError(
        absl::StrCat("the connection to the API server at ", config_.server,
                     " failed: ", error_[0] != '\0' ? error_ : curl_easy_strerror(result)));
  }

  const Config& config_;
  const Endpoint& endpoint_;
  const Exchange& exchange_;
  const Credentials& credentials_;
  CURLM* const multi_;
  CURL* const easy_;
  StringList headers_;
  StringList connect_to_;
  std::string received_;
  char error_[CURL_ERROR_SIZE] = {};
};

absl::Status Connection::Perform(const Exchange& exchange, const Credentials& credentials) {
  if (!multi_ || !easy_) return absl::UnavailableError("libcurl could not create a handle");
  return Transfer(*this, exchange, credentials).Run();
}

}  // namespace cardroom::kubeapi
