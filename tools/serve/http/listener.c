/* The listening socket. */
#include "listener.h"

#include <inttypes.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Afterwards `address` has the port that was given out. */
static bool listen_on(int descriptor, struct addrinfo *address) {
    const int on = 1;
    return setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           bind(descriptor, address->ai_addr, address->ai_addrlen) == 0 &&
           listen(descriptor, SOMAXCONN) == 0 &&
           getsockname(descriptor, address->ai_addr, &address->ai_addrlen) == 0;
}

bool listener_open(const server_settings *settings, server_listener *out_listener, problem *why) {
    char port[24];
    (void)snprintf(port, sizeof port, "%" PRId64, settings->port);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_STREAM};
    struct addrinfo *address = NULL;
    if (getaddrinfo(settings->address, port, &hints, &address) != 0)
        return problem_set(why, "--address needs an IPv4 or IPv6 address, not \"%s\"",
                           settings->address);
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool listens = descriptor >= 0 && listen_on(descriptor, address);
    if (listens) {
        (void)getnameinfo(address->ai_addr, address->ai_addrlen, NULL, 0, port, sizeof port,
                          NI_NUMERICSERV);
        (void)snprintf(out_listener->url, sizeof out_listener->url,
                       address->ai_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s",
                       settings->address, port);
        out_listener->socket = descriptor;
    } else {
        problem_from_errno(why, "cannot listen on %s, port %s", settings->address, port);
        if (descriptor >= 0) close(descriptor);
    }
    freeaddrinfo(address);
    return listens;
}
