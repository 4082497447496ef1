# scripts/bench builds it by name.
add_executable(crowd EXCLUDE_FROM_ALL crowd.c ../unit/fake_daemon.c ../unit/fake_engine.c)
target_link_libraries(crowd PRIVATE session)
set_target_properties(crowd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
