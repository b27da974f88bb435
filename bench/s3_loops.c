/* A bare PUT to S3, through libcurl and none of Upwell. s3.py is the only caller. */
#include <curl/curl.h>
#include <stdio.h>
#include <time.h>
#include <upwell.h>

UPW_CALL bench_put(const char *url, const char *credentials, bool if_absent, const void *bytes,
                   size_t size, double *seconds, upw_error *err);

/* `credentials` is "KEY:SECRET". Every call uses the same connection. */
upw_status bench_put(const char *url, const char *credentials, bool if_absent, const void *bytes,
                     size_t size, double *seconds, upw_error *err) {
    static CURL *h;
    if (!h) h = curl_easy_init();
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    struct curl_slist *headers = curl_slist_append(NULL, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
    headers = curl_slist_append(headers, "Content-Type: application/octet-stream");
    if (if_absent) headers = curl_slist_append(headers, "If-None-Match: *");
    curl_easy_setopt(h, CURLOPT_URL, url);
    curl_easy_setopt(h, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(h, CURLOPT_AWS_SIGV4, "aws:amz:us-east-1:s3");
    curl_easy_setopt(h, CURLOPT_USERPWD, credentials);
    curl_easy_setopt(h, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(h, CURLOPT_CUSTOMREQUEST, "PUT");
    curl_easy_setopt(h, CURLOPT_POSTFIELDS, bytes);
    curl_easy_setopt(h, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(h, CURLOPT_FAILONERROR, 1L);
    CURLcode code = curl_easy_perform(h);
    curl_slist_free_all(headers);
    clock_gettime(CLOCK_MONOTONIC, &end);
    *seconds = (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) * 1e-9;
    if (code == CURLE_OK) return UPW_OK;
    snprintf(err->message, sizeof err->message, "%s: %s", url, curl_easy_strerror(code));
    return err->code = UPW_IO;
}
