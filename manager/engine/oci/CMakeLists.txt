pkg_check_modules(archive REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
paddock_library(oci . engine workers PkgConfig::archive PkgConfig::seccomp)

# It starts once for every container, so it is static: loading libraries would take longer than it.
file(GLOB sources CONFIGURE_DEPENDS monitor/*.c)
foreach(shared error.c wire/base.c wire/utf8.c)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/common/${shared})
endforeach()
unset(CMAKE_POSITION_INDEPENDENT_CODE) # as for the guest
add_executable(paddock-monitor ${sources} cgroup.c monitor.c tree.c)
set_target_properties(paddock-monitor PROPERTIES STATIC_PROGRAM ON
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
target_compile_options(paddock-monitor PRIVATE -fPIE -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
target_link_options(paddock-monitor PRIVATE -static-pie)
