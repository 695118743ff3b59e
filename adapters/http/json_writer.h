// RapidJSON's streaming writer, for string_views and for JSON that is passed through.
#pragma once

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <string>
#include <string_view>

namespace cardroom::http {

class JsonWriter : public rapidjson::Writer<rapidjson::StringBuffer> {
 public:
  JsonWriter() { Reset(buffer_); }

  // A key or a string.
  void Text(std::string_view text) {
    String(text.empty() ? "" : text.data(), static_cast<rapidjson::SizeType>(text.size()));
  }
  // A value that is JSON already.
  void Raw(std::string_view json) {
    Prefix(rapidjson::kObjectType);
    json.copy(buffer_.Push(json.size()), json.size());  // RawValue would copy it byte by byte.
  }

  std::string Take() const { return {buffer_.GetString(), buffer_.GetSize()}; }

 private:
  rapidjson::StringBuffer buffer_;
};

}  // namespace cardroom::http
