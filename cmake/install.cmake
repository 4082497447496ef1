# `cmake --install` and the Debian package. The programs find their files relative to themselves
# (see path_shipped), so the folders under the prefix are fixed.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/agentctl.1 ${generated}/agentctl.bash
  COMMAND agentctl help --man > ${generated}/agentctl.1
  COMMAND agentctl help --bash-completion > ${generated}/agentctl.bash
  DEPENDS agentctl)
add_custom_target(manual ALL DEPENDS ${generated}/agentctl.1)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME paddock)
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
install(TARGETS agentctl DESTINATION bin)
install(FILES ${generated}/agentctl.1 DESTINATION share/man/man1)
install(FILES ${generated}/agentctl.bash DESTINATION share/bash-completion/completions
        RENAME agentctl)
install(FILES LICENSE DESTINATION share/doc/paddock RENAME copyright)
if(PADDOCK_CLIENT_ONLY)
  return()
endif()

install(TARGETS paddockd DESTINATION bin)
install(TARGETS paddock-guest paddock-monitor DESTINATION libexec)
install(PROGRAMS images/build-image DESTINATION share/paddock/images)
install(DIRECTORY images/archive images/describe images/kernels images/python images/snapshot
        images/state DESTINATION share/paddock/images PATTERN __pycache__ EXCLUDE PATTERN restore.[ch] EXCLUDE)
install(DIRECTORY policies packaging/helm DESTINATION share/paddock)
install(DIRECTORY docs examples DESTINATION share/doc/paddock PATTERN __pycache__ EXCLUDE)
install(FILES packaging/paddockd.8 DESTINATION share/man/man8)
install(FILES packaging/paddock.service packaging/paddock-oci.service
        DESTINATION lib/systemd/system)
install(FILES packaging/paddock.sysusers DESTINATION lib/sysusers.d RENAME paddock.conf)

# Only the package writes to /etc, since dpkg keeps an operator's edits and `cmake --install` cannot.
file(GLOB policies CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} policies/*.yaml)
install(FILES ${policies} DESTINATION /etc/paddock/policies COMPONENT conffiles EXCLUDE_FROM_ALL)
install(FILES packaging/paddockd.env DESTINATION /etc/paddock COMPONENT conffiles EXCLUDE_FROM_ALL)
set(conffiles ${policies} paddockd.env)
list(TRANSFORM conffiles PREPEND /etc/paddock/)
list(JOIN conffiles "\n" conffiles)
file(WRITE ${generated}/conffiles "${conffiles}\n")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Paddock authors")
set(CPACK_STRIP_FILES bin/agentctl bin/paddockd libexec/paddock-monitor)
set(CPACK_COMPONENTS_ALL paddock conffiles)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "paddockd leases a container to each session of model-written Python.
agentctl is a data-analysis agent that uses it, and the operator's tool.")
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "ca-certificates, ripgrep, systemd-standalone-sysusers | systemd | systemd-sysusers")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "docker.io | docker-ce, mmdebstrap, python3-pip")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "crun, uidmap")
file(GLOB maintainer_scripts CONFIGURE_DEPENDS packaging/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${generated}/conffiles ${maintainer_scripts})
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
