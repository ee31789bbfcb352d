#include "cell/note.h"

#include "proxy/net/socket.h"

#include <errno.h>
#include <stdio.h>

bool note_pair(int ends[2], struct error *error)
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ||
           fail_errno(error, "cannot make a socket pair");
}

void note_send(int socket, enum note_kind kind, int number, const char *text, int fd)
{
    struct note note = {.kind = kind, .number = number};
    snprintf(note.text.message, sizeof note.text.message, "%s", text ? text : "");
    while (socket_send_with(socket, SLICE_OF_BYTES(note), fd) < 0 && errno == EINTR)
        continue;
}

struct note note_receive(int socket)
{
    struct note note;
    ssize_t size;
    int fd;
    do
        size = socket_receive_with(socket, &note, sizeof note, &fd);
    while (size < 0 && errno == EINTR);
    if (size != sizeof note)
        note = (struct note){.kind = NOTE_NONE};
    note.fd = fd;
    note.text.message[sizeof note.text.message - 1] = '\0';
    return note;
}
