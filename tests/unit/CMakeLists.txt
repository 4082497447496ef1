pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# test_program(NAME LIBRARY...): builds test_NAME.c.
function(test_program name)
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE PkgConfig::cmocka ${ARGN})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# unit_test(NAME LIBRARY...): also registers it with CTest.
function(unit_test name)
  test_program(${name} ${ARGN})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

unit_test(dotenv agent_models)
unit_test(sse client)
unit_test(budget budget)
unit_test(docker_info engine)
unit_test(leases session)
target_sources(test_leases PRIVATE fake_daemon.c fake_engine.c)
unit_test(lockdown sandbox)
unit_test(policy policy)
unit_test(reply_start sandbox)
unit_test(stream engine)
unit_test(wire common)
