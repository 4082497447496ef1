#include "agent/models/dotenv.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    scoped_json *variables = dotenv_parse((const char *)data, size, &err);
    const char *name;
    json_t *value;

    json_object_foreach(variables, name, value)
        require(*name && !strchr(name, '=') && json_is_string(value));
    return 0;
}
