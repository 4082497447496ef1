# paddock_library(NAME FOLDER [DEPENDENCY...]): the C files of one folder as a static library.
function(paddock_library name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# paddock_embed(TARGET SYMBOL FILE): compiles FILE into TARGET as `const char SYMBOL[]`, ended by
# a NUL that `const size_t SYMBOL_size` does not count.
function(paddock_embed target symbol file)
  get_filename_component(input ${file} ABSOLUTE)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded/${symbol}.c)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} -DINPUT=${input} -DOUTPUT=${output} -P ${script}
    DEPENDS ${input} ${script})
  target_sources(${target} PRIVATE ${output})
endfunction()
