pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
find_library(CSV_LIBRARY csv REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c commands/*.c doctor/*.c mcp/*.c)
add_executable(agentctl ${sources})
target_link_libraries(agentctl PRIVATE agent_core engine PkgConfig::edit PkgConfig::utf8proc
                      ${CSV_LIBRARY})
paddock_embed(agentctl doctor_probes doctor/probes.py)
