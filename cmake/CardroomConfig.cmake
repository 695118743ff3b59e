# What find_package(Cardroom) reads. It defines Cardroom::client, and Cardroom::proto with the bare stubs.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(PkgConfig)
find_dependency(absl CONFIG)
find_dependency(OpenSSL)
find_dependency(Protobuf)

pkg_check_modules(grpcpp QUIET IMPORTED_TARGET grpc++)
if(NOT grpcpp_FOUND)
  set(Cardroom_FOUND FALSE)
  set(Cardroom_NOT_FOUND_MESSAGE "pkg-config does not find grpc++; on Debian, install libgrpc++-dev")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/CardroomTargets.cmake")
