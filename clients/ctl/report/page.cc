#include "clients/ctl/report/page.h"

#include <openssl/sha.h>

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "clients/ctl/report/pack.h"
#include "clients/ctl/report/page_files.h"

namespace cardroom::report {
namespace {

// How a Content-Security-Policy allows this one script or style.
std::string PolicyHash(absl::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return "sha256-" + absl::Base64Escape(std::string(digest.begin(), digest.end()));
}

}  // namespace

void WritePage(const Contents& contents, std::ostream& out) {
  // Only a "<" can end a script element or open a comment in it, and JSON has one only inside a string.
  const std::string data = absl::StrReplaceAll(Pack(contents), {{"<", "\\u003c"}});
  out << absl::StrReplaceAll(kHtml, {{"@STYLE_HASH@", PolicyHash(kStyle)},
                                     {"@SCRIPT_HASH@", PolicyHash(kScript)},
                                     {"@STYLE@", kStyle},
                                     {"@SCRIPT@", kScript},
                                     {"@DATA@", data}});
}

}  // namespace cardroom::report
