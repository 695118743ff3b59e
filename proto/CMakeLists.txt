# The generated messages and stubs. Include them as "cardroom/v1/scheduler.grpc.pb.h".
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
file(GLOB protos CONFIGURE_DEPENDS cardroom/v1/*.proto)

set(sources)
foreach(proto IN LISTS protos)
  get_filename_component(name "${proto}" NAME_WE)
  set(stem "${generated}/cardroom/v1/${name}")
  set(outputs "${stem}.pb.cc" "${stem}.pb.h")
  set(stubs)
  file(STRINGS "${proto}" services REGEX "^service ")
  if(services)
    list(APPEND outputs "${stem}.grpc.pb.cc" "${stem}.grpc.pb.h")
    set(stubs "--grpc_out=${generated}" "--plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}")
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I "${CMAKE_CURRENT_SOURCE_DIR}" "--cpp_out=${generated}" ${stubs} "${proto}"
    DEPENDS ${protos}
    COMMENT "Generating cardroom/v1/${name}")
  list(APPEND sources ${outputs})
endforeach()

add_library(cardroom_proto STATIC ${sources})
set_target_properties(cardroom_proto PROPERTIES UNITY_BUILD OFF)  # Generated private names clash.
target_include_directories(cardroom_proto SYSTEM PUBLIC "${generated}")
target_link_libraries(cardroom_proto PUBLIC protobuf::libprotobuf PkgConfig::grpcpp)
