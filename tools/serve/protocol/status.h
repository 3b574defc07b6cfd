/* The statuses that the server gives. */
#ifndef OPHOST_SERVE_STATUS_H
#define OPHOST_SERVE_STATUS_H

typedef enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_TOO_LARGE = 413,
    HTTP_UNSUPPORTED_ENCODING = 415,
    HTTP_INTERNAL_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
    HTTP_STATUS_END
} http_status;

#endif
