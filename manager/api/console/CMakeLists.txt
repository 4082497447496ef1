# The console's door, with the files of static/ and a table of them compiled in.
paddock_library(console . http)

set(folder ${CMAKE_CURRENT_SOURCE_DIR}/static)
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${folder}
     ${folder}/*.html ${folder}/*.css ${folder}/*.js ${folder}/*.svg)
foreach(name ${names})
  string(MAKE_C_IDENTIFIER console_${name} symbol)
  paddock_embed(console ${symbol} ${folder}/${name})
  string(APPEND declarations "extern const char ${symbol}[];\nextern const size_t ${symbol}_size;\n")
  string(APPEND rows "    {\"${name}\", ${symbol}, &${symbol}_size},\n")
endforeach()
file(CONFIGURE OUTPUT files.c CONTENT [[
#include "manager/api/console/console.h"
@declarations@
const struct console_file console_files[] = {
@rows@    {0},
};
]])
target_sources(console PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/files.c)
