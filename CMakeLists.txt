cmake_minimum_required(VERSION 3.25)
project(cardroom VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "GPU card placement and cheapest preemption for Kubernetes schedulers")

option(CARDROOM_TESTS "Build the tests and benchmarks" ON)
option(CARDROOM_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

enable_testing()
cardroom_add_subfolders()

include(cmake/Install.cmake)
include(cmake/Packages.cmake)
