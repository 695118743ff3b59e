cardroom_test(kubeapi_test cardroom_kubeapi absl::strings Boost::headers)
add_subdirectory(probe)
