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

# paddock_embed_page(TARGET SYMBOL FOLDER): the files of FOLDER, and those that all pages share, as
# `const struct asset SYMBOL[]`. See common/assets.h.
function(paddock_embed_page target table folder)
  foreach(place ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${PROJECT_SOURCE_DIR}/common/web)
    file(GLOB names CONFIGURE_DEPENDS RELATIVE ${place}
         ${place}/*.html ${place}/*.css ${place}/*.js ${place}/*.svg)
    foreach(name ${names})
      string(MAKE_C_IDENTIFIER ${table}_${name} symbol)
      paddock_embed(${target} ${symbol} ${place}/${name})
      string(APPEND declarations "extern const char ${symbol}[];\nextern const size_t ${symbol}_size;\n")
      string(APPEND rows "    {\"${name}\", ${symbol}, &${symbol}_size},\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT ${table}.c CONTENT [[
#include "common/assets.h"
@declarations@
const struct asset @table@[] = {
@rows@    {0},
};
]])
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${table}.c)
endfunction()
