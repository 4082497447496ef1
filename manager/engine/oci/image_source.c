#include "manager/engine/oci/image_source.h"

#include <curl/curl.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "manager/engine/docker/host.h"

enum { ANSWER_WAIT_S = 10, SAVE_WAIT_S = 1800 };

static size_t bytes_keep(char *bytes, size_t one, size_t size, void *fd)
{
    ssize_t count = write(*(int *)fd, bytes, size);

    return (size_t)MAX(count, 0);
}

static int progress_check(void *gives_up, curl_off_t down_total, curl_off_t down,
                          curl_off_t up_total, curl_off_t up)
{
    return *(const atomic_bool *)gives_up;
}

/* GET /images/IMAGE/WHAT, into `file`. A failure is not ERR_UNAVAILABLE, which would mean that this
 * engine is lost. */
static bool docker_ask(const struct image_source *source, const char *image, const char *what,
                       long wait_s, int file, struct error *err)
{
    struct docker_host host;

    if (!docker_host_find(&host, err))
        return false;
    scoped_free char *url = xasprintf("http://docker/images/%s/%s", image, what);
    const char *socket = strstr(host.address, "://");
    CURL *curl = curl_easy_init();
    long status = 0;

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, socket ? socket + strlen("://") : "/");
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, wait_s);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, bytes_keep);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &file);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, progress_check);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, source->gives_up);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);

    if (status == 404)
        return error_set(err, ERR_NOT_FOUND,
                         "Docker has no image %s; build it with `agentctl image build` (in a "
                         "checkout, scripts/build)",
                         image);
    if (code == CURLE_WRITE_ERROR)
        return error_set(err, ERR_INTERNAL, "%s has no room for a copy of image %s; free some",
                         source->scratch, image);
    return code == CURLE_OK ||
           error_set(err, ERR_INTERNAL,
                     "cannot get image %s from Docker at %.200s: %s; start Docker, or name a "
                     "folder of archives with --oci-images",
                     image, host.address, curl_easy_strerror(code));
}

static bool docker_find(const struct image_source *source, const char *name,
                        struct image_offer *offer, struct error *err)
{
    scoped_fd file = memfd_create("image", MFD_CLOEXEC);

    if (!docker_ask(source, name, "json", ANSWER_WAIT_S, file, err))
        return false;
    lseek(file, 0, SEEK_SET);
    scoped_json *described = json_loadfd(file, 0, NULL);
    copy_text(offer->id, sizeof offer->id, json_get_text(described, "Id", ""));
    return *offer->id || error_set(err, ERR_INTERNAL, "Docker gave image %s no id", name);
}

/* Takes its image, if it has one of that name and is newer than what `offer` has. */
static bool archive_consider(const char *path, const char *name, struct image_offer *offer,
                             struct error *err)
{
    scoped_fd file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status, best = {0};
    struct saved_image saved;

    if (file < 0 || fstat(file, &status) != 0)
        return error_set(err, ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    if (offer->archive >= 0 && fstat(offer->archive, &best) == 0 && best.st_mtime > status.st_mtime)
        return true;
    if (!saved_image_find(file, name, &saved, err))
        return err->kind == ERR_NOT_FOUND || error_prefix(err, "%s", path);
    image_offer_clear(offer);
    *offer = (struct image_offer){.archive = file, .saved = saved};
    copy_text(offer->id, sizeof offer->id, saved.id);
    file = -1;
    return true;
}

static int is_archive(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && ends_with(entry->d_name, ".tar");
}

/* One that cannot be read may be the one that is meant, so it fails them all. */
static bool archives_find(const char *folder, const char *name, struct image_offer *offer,
                          struct error *err)
{
    scoped_free struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_archive, alphasort);
    bool is_sure =
        count >= 0 || error_set(err, ERR_INVALID,
                                "cannot list %s: %s; --oci-images must name a folder of .tar files",
                                folder, strerror(errno));

    for (int i = 0; i < count; i++) {
        scoped_free char *path = xasprintf("%s/%s", folder, entries[i]->d_name);
        is_sure = is_sure && archive_consider(path, name, offer, err);
        free(entries[i]);
    }
    return is_sure && (offer->archive >= 0 ||
                       error_set(err, ERR_NOT_FOUND,
                                 "no .tar file in %s has image %s; build it, and put it there with "
                                 "`agentctl image build --save %s`, uncompressed",
                                 folder, name, folder));
}

bool image_offer_find(const struct image_source *source, const char *name,
                      struct image_offer *offer, struct error *err)
{
    *offer = (struct image_offer){.archive = -1};
    return source->archives ? archives_find(source->archives, name, offer, err)
                            : docker_find(source, name, offer, err);
}

bool image_offer_fetch(const struct image_source *source, struct image_offer *offer,
                       struct error *err)
{
    if (offer->archive >= 0)
        return true;
    offer->archive = open(source->scratch, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (offer->archive < 0)
        return error_set(err, ERR_INTERNAL, "cannot make a file in %s: %s", source->scratch,
                         strerror(errno));
    return docker_ask(source, offer->id, "get", SAVE_WAIT_S, offer->archive, err) &&
           saved_image_find(offer->archive, NULL, &offer->saved, err);
}

void image_offer_clear(struct image_offer *offer)
{
    fd_release(&offer->archive);
    saved_image_clear(&offer->saved);
}
