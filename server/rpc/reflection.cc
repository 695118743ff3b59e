#include "server/rpc/reflection.h"

#include <google/protobuf/descriptor.pb.h>

#include <set>

#include "absl/status/status.h"
#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"

namespace cardroom::server {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using ReflectionRequest = grpc::reflection::v1alpha::ServerReflectionRequest;
using ReflectionResponse = grpc::reflection::v1alpha::ServerReflectionResponse;

void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& added,
                    ReflectionResponse& out) {
  if (!added.insert(&file).second) return;
  google::protobuf::FileDescriptorProto proto;
  file.CopyTo(&proto);
  out.mutable_file_descriptor_response()->add_file_descriptor_proto(proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) AddWithImports(*file.dependency(i), added, out);
}

void ListServices(std::span<const char* const> services, ReflectionResponse& out) {
  const auto add = [&](const std::string& name) {
    out.mutable_list_services_response()->add_service()->set_name(name);
  };
  for (const char* name : services) add(name);
  add(grpc::health::v1::HealthCheckRequest::descriptor()->file()->service(0)->full_name());
  add(ReflectionRequest::descriptor()->file()->service(0)->full_name());
}

}  // namespace

std::optional<std::string> Reflect(const std::string& request, std::span<const char* const> services) {
  ReflectionResponse out;
  if (!out.mutable_original_request()->ParseFromString(request)) return std::nullopt;
  const ReflectionRequest& in = out.original_request();
  out.set_valid_host(in.host());
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  const FileDescriptor* file = in.has_file_by_filename()
                                   ? pool.FindFileByName(in.file_by_filename())
                                   : pool.FindFileContainingSymbol(in.file_containing_symbol());
  if (file != nullptr) {
    std::set<const FileDescriptor*> added;
    AddWithImports(*file, added, out);
  } else if (in.has_list_services()) {
    ListServices(services, out);
  } else if (pool.FindMessageTypeByName(in.all_extension_numbers_of_type()) != nullptr) {
    // No message has an extension.
    out.mutable_all_extension_numbers_response()->set_base_type_name(in.all_extension_numbers_of_type());
  } else {
    out.mutable_error_response()->set_error_code(static_cast<int>(absl::StatusCode::kNotFound));
    out.mutable_error_response()->set_error_message("there is no such file, symbol or extension");
  }
  return out.SerializeAsString();
}

}  // namespace cardroom::server
