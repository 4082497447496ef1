#include "clients/c/program.h"

#include "common/units.h"

json_t *program_content(struct span bytes)
{
    scoped_json *text = json_stringn(bytes.bytes, bytes.size);
    size_t base64_size = bytes.size / 3 * 4 + 32;

    /* JSON takes six bytes for a control character. */
    if (text && json_dumpb(text, NULL, 0, JSON_ENCODE_ANY) <= base64_size)
        return json_incref(text);
    return json_pack("{s:o}", "base64", json_base64(bytes.bytes, bytes.size));
}

static struct program_result result_read(json_t *document)
{
    static const char *const names[] = {[PROGRAM_EXITED] = "ok",
                                        [PROGRAM_CRASHED] = "crashed",
                                        [PROGRAM_TIMEOUT] = "timeout",
                                        [PROGRAM_CPU_TIMEOUT] = "cpu_timeout",
                                        [PROGRAM_OUT_OF_MEMORY] = "out_of_memory"};

    return (struct program_result){
        .status = (enum program_status)name_index(
            names, COUNT_OF(names), json_get_text(document, "status", ""), PROGRAM_EXITED),
        .exit_code = (int)json_get_integer(document, "exit_code", 1),
        .signal = (int)json_get_integer(document, "signal", 0),
        .output = span_of_json(json_object_get(document, "stdout")),
        .errors = span_of_json(json_object_get(document, "stderr")),
        .truncated = json_get_flag(document, "truncated"),
        .document = json_incref(document)};
}

bool program_run(struct client *client, const json_t *request, struct program_result *result,
                 struct error *err)
{
    struct client_call call = {
        .method = "POST", .path = "/api/v1/programs", .body = request, .may_take_long = true};
    size_t size = json_dumpb(request, NULL, 0, JSON_COMPACT);

    if (size > LARGEST_PROGRAM)
        return error_set(err, ERR_TOO_LARGE,
                         "the script, its files and its input take %s as a request, and the limit "
                         "is %s; put large data in a policy's dataset",
                         size_text((int64_t)size).text, size_text(LARGEST_PROGRAM).text);
    scoped_json *reply = client_send(client, &call, err);
    json_t *first = json_array_get(json_object_get(reply, "results"), 0);

    if (first)
        *result = result_read(first);
    else if (reply)
        error_set(err, ERR_UNAVAILABLE, "the daemon's reply has no result; check PADDOCK_URL");
    return first != NULL;
}

void program_result_release(struct program_result *result)
{
    json_decref(result->document);
    *result = (struct program_result){0};
}
