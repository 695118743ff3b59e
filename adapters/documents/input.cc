#include "adapters/documents/input.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <locale>

#include "adapters/documents/printable.h"

namespace cardroom::documents {

absl::Status ErrorAt(int64_t line, std::string_view cause) {
  return absl::InvalidArgumentError("line " + std::to_string(line) + ": " + std::string(cause));
}

absl::Status TooLarge(int64_t line) {
  return ErrorAt(line,
                 "an object is larger than the limit of " + std::to_string(kMaxObjectBytes >> 20) + " MiB");
}

absl::Status TooDeep(int64_t line) {
  return ErrorAt(line, "nested deeper than the limit of " + std::to_string(kMaxDepth) + " levels");
}

absl::Status InFile(const std::string& path, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(),
          (path == "-" ? "standard input" : Printable(path)) + ": " + std::string(status.message())};
}

absl::StatusOr<Input> Input::Open(const std::string& path) {
  Input input("");
  input.file_ = path == "-" ? File(stdin, [](std::FILE*) { return 0; })
                            : File(std::fopen(path.c_str(), "rbe"), &std::fclose);
  if (!input.file_) return absl::ErrnoToStatus(errno, "cannot open");
  struct stat info {};
  if (fstat(fileno(input.file_.get()), &info) == 0 && S_ISREG(info.st_mode))
    input.bytes_total_ = info.st_size;
  return input;
}

std::string_view Input::Peek(size_t at_least) {
  while (decoded_.size() - position_ < at_least && !ended_) {
    decoded_.erase(0, position_);
    position_ = 0;
    const bool first = bytes_read_ == 0;
    ReadChunk(utf16_ ? raw_ : decoded_);
    if (first && (decoded_.starts_with("\xff\xfe") || decoded_.starts_with("\xfe\xff"))) {
      utf16_ = true;
      swapped_ = std::memcmp(decoded_.data(), u"\ufeff", 2) != 0;
      decoded_.swap(raw_);
    }
    if (utf16_) DecodeUtf16();
    if (first && decoded_.starts_with("\xef\xbb\xbf")) decoded_.erase(0, 3);
    if (first && decoded_.find('\0') < 2)
      Fail("not UTF-8, nor UTF-16 with a byte order mark; save it as UTF-8");
  }
  return std::string_view(decoded_).substr(position_);
}

void Input::ReadChunk(std::string& buffer) {
  constexpr size_t kChunkBytes = size_t{256} << 10;
  const size_t kept = buffer.size();
  if (file_) {
    buffer.resize(kept + kChunkBytes);
    buffer.resize(kept + std::fread(buffer.data() + kept, 1, kChunkBytes, file_.get()));
    if (std::ferror(file_.get())) status_ = absl::ErrnoToStatus(errno, "cannot read");
  } else {
    buffer += text_.substr(static_cast<size_t>(bytes_read_), kChunkBytes);
  }
  bytes_read_ += static_cast<int64_t>(buffer.size() - kept);
  ended_ = buffer.size() - kept < kChunkBytes;
}

// Leaves in raw_ the start of a character whose end is in the next chunk. Unlike iconv, the facet needs
// no files on the machine.
void Input::DecodeUtf16() {
  std::u16string units(raw_.size() / 2, 0);
  std::memcpy(units.data(), raw_.data(), units.size() * 2);
  if (swapped_) swab(raw_.data(), reinterpret_cast<char*>(units.data()), std::ssize(units) * 2);
  std::u8string text(units.size() * 3, 0);
  std::mbstate_t state{};
  const char16_t* read = nullptr;
  char8_t* written = nullptr;
  const auto& codec = std::use_facet<std::codecvt<char16_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto result = codec.out(state, units.data(), units.data() + units.size(), read, text.data(),
                                text.data() + text.size(), written);
  decoded_.append(reinterpret_cast<const char*>(text.data()), static_cast<size_t>(written - text.data()));
  raw_.erase(0, static_cast<size_t>(read - units.data()) * 2);
  if (result == std::codecvt_base::error || (ended_ && !raw_.empty()))
    Fail("invalid UTF-16 at byte " + std::to_string(bytes_read_ - std::ssize(raw_)));
}

void Input::Fail(const std::string& cause) {
  status_ = absl::InvalidArgumentError(cause);
  ended_ = true;
}

}  // namespace cardroom::documents
