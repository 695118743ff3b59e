# The Debian packages, one for each component of Install.cmake. scripts/package builds them.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Cardroom project")
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME cardroom)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION
  "cardroom-server, cardroom-shim and cardroomctl, with the manual and the Helm chart.")

set(CPACK_DEBIAN_CLIENT_PACKAGE_NAME libcardroom-dev)
set(CPACK_DEBIAN_CLIENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_CLIENT_PACKAGE_DEPENDS "libgrpc++-dev, libprotobuf-dev, libabsl-dev, libssl-dev, pkgconf")
set(CPACK_DEBIAN_CLIENT_DESCRIPTION
  "The static C++ client library, its CMake package, and the API's .proto files.")

include(CPack)
