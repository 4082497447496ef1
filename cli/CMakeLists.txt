pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(evhttp REQUIRED IMPORTED_TARGET libevent_extra)
find_library(CSV_LIBRARY csv REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c commands/*.c doctor/*.c mcp/*.c web/*.c)
add_executable(agentctl ${sources})
target_link_libraries(agentctl PRIVATE agent_core engine PkgConfig::edit PkgConfig::utf8proc
                      PkgConfig::evhttp ${CSV_LIBRARY})
paddock_embed(agentctl doctor_probes doctor/probes.py)
paddock_embed(agentctl doctor_door_probes doctor/door_probes.py)
paddock_embed_page(agentctl chat_assets web/static)
