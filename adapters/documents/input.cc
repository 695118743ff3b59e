#include "adapters/documents/input.h"

#include <iconv.h>
#include <sys/stat.h>

#include <cerrno>

#include "adapters/documents/input_limits.h"
#include "adapters/documents/printable.h"

namespace cardroom::documents {
namespace {

constexpr size_t kChunkBytes = size_t{256} << 10;

}  // namespace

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
    ReadChunk(encoding_ == Encoding::kUtf8 ? decoded_ : raw_);
    if (encoding_ == Encoding::kUnknown) {
      DetectEncoding();
      if (encoding_ == Encoding::kUtf8) decoded_.swap(raw_);
    }
    if (encoding_ != Encoding::kUtf8) DecodeUtf16();
  }
  return std::string_view(decoded_).substr(position_);
}

void Input::ReadChunk(std::string& buffer) {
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

// A document starts with a byte order mark or an ASCII character, whose zero byte tells as much.
void Input::DetectEncoding() {
  encoding_ = Encoding::kUtf8;
  if (raw_.size() < 2) return;
  if (raw_.starts_with("\xff\xfe") || (raw_[0] != 0 && raw_[1] == 0)) encoding_ = Encoding::kUtf16Little;
  if (raw_.starts_with("\xfe\xff") || (raw_[0] == 0 && raw_[1] != 0)) encoding_ = Encoding::kUtf16Big;
  for (const std::string_view mark : {"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"}) {
    if (raw_.starts_with(mark)) raw_.erase(0, mark.size());
  }
}

// Leaves in raw_ the start of a character whose end is in the next chunk.
void Input::DecodeUtf16() {
  iconv_t converter = iconv_open("UTF-8", encoding_ == Encoding::kUtf16Little ? "UTF-16LE" : "UTF-16BE");
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    status_ = absl::ErrnoToStatus(errno, "cannot decode UTF-16");
    ended_ = true;
    return;
  }
  char* in = raw_.data();
  size_t in_left = raw_.size();
  size_t out_left = raw_.size() * 2;
  decoded_.resize(decoded_.size() + out_left);
  char* out = decoded_.data() + decoded_.size() - out_left;
  const bool invalid =
      iconv(converter, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1) && errno == EILSEQ;
  iconv_close(converter);
  decoded_.resize(decoded_.size() - out_left);
  raw_.erase(0, raw_.size() - in_left);
  if (invalid || (ended_ && in_left > 0)) {
    status_ = absl::InvalidArgumentError("invalid UTF-16 at byte " +
                                         std::to_string(bytes_read_ - static_cast<int64_t>(in_left)));
    ended_ = true;
  }
}

}  // namespace cardroom::documents
