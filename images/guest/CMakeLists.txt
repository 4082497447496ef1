# The guest runs in any image, so it is static, with its own copy of the wire library.
foreach(library event_core jansson seccomp)
  find_library(static_${library} lib${library}.a REQUIRED)
endforeach()

add_executable(compile-filters filters/rules.c)
target_link_libraries(compile-filters PRIVATE ${static_seccomp})
set_target_properties(compile-filters PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(OUTPUT compiled_filters.c COMMAND compile-filters compiled_filters.c
                   DEPENDS compile-filters)

file(GLOB sources CONFIGURE_DEPENDS *.c ../snapshot/*.c ${PROJECT_SOURCE_DIR}/common/wire/*.c)
# Set either way, this would have CMake add -pie or -no-pie, and so undo -static-pie.
unset(CMAKE_POSITION_INDEPENDENT_CODE)
add_executable(paddock-guest ${sources} compiled_filters.c)
set_target_properties(paddock-guest PROPERTIES STATIC_PROGRAM ON
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
# Every preset builds the same bytes, so that testing does not rebuild the image.
target_compile_options(paddock-guest PRIVATE -fPIE -O2 -g0 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
target_link_libraries(paddock-guest PRIVATE ${static_event_core} ${static_jansson})
target_link_options(paddock-guest PRIVATE -static-pie -s LINKER:--gc-sections,--build-id=none)
# libevent names these, and they would need shared libraries. The guest resolves no names.
foreach(function getaddrinfo getprotobynumber getservbyname)
  target_link_options(paddock-guest PRIVATE LINKER:--wrap=${function},--defsym=__wrap_${function}=abort)
endforeach()
