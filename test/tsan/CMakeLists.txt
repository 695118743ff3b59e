# Linked into every program of a build with ThreadSanitizer; see cmake/Targets.cmake.
add_library(cardroom_grpc_locks OBJECT grpc_locks.cc)
target_compile_options(cardroom_grpc_locks PRIVATE ${CARDROOM_WARNINGS})
target_link_libraries(cardroom_grpc_locks PUBLIC absl::synchronization ${CMAKE_DL_LIBS})
target_link_options(cardroom_grpc_locks INTERFACE -rdynamic)
