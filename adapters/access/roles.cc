#include "adapters/access/roles.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <algorithm>
#include <memory>

#include "absl/strings/str_join.h"

namespace cardroom::access {
namespace {

std::vector<std::string> ValuesOf(const X509_NAME* subject, int attribute) {
  std::vector<std::string> values;
  for (int at = -1; (at = X509_NAME_get_index_by_NID(subject, attribute, at)) >= 0;) {
    unsigned char* text = nullptr;
    const int size = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
    if (size >= 0) values.emplace_back(text, text + size);
    OPENSSL_free(text);
  }
  return values;
}

}  // namespace

std::string_view Name(Role role) {
  switch (role) {
    case Role::kReader:
      return "cardroom:reader";
    case Role::kScheduler:
      return "cardroom:scheduler";
    case Role::kApprover:
      return "cardroom:approver";
    case Role::kAdmin:
      break;
  }
  return "cardroom:admin";
}

Caller ReadCaller(const X509& certificate) {
  const X509_NAME* subject = X509_get_subject_name(&certificate);
  const std::vector<std::string> names = ValuesOf(subject, NID_commonName);
  return {names.empty() ? "" : names.back(), ValuesOf(subject, NID_organizationName)};
}

Caller ReadCaller(std::string_view pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      input ? PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr) : nullptr, X509_free);
  ERR_clear_error();
  return certificate ? ReadCaller(*certificate) : Caller{};
}

absl::Status Authorize(const Caller& caller, Role needed, std::string_view action) {
  const auto has = [&](Role role) { return std::ranges::count(caller.organizations, Name(role)) > 0; };
  if (needed == Role::kReader || has(needed) || has(Role::kAdmin)) return absl::OkStatus();
  return absl::PermissionDeniedError(
      std::string(action) + " needs the role " + std::string(Name(needed)) +
      " as an Organization (O) of the client certificate; that of \"" + caller.name + "\" has " +
      (caller.organizations.empty() ? "none" : absl::StrJoin(caller.organizations, ", ")));
}

}  // namespace cardroom::access
