#include "cmd/prompt.h"

#include "base/file.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cmd/say.h"
#include "control/client.h"
#include "link/openssh.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};
static volatile sig_atomic_t interrupted;

bool prompt_possible(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp() || tcgetpgrp(STDERR_FILENO) == getpgrp();
}

static void on_interruption(int number)
{
    interrupted = number;
}

static bool read_line(int terminal, struct buf *line)
{
    char byte;
    while (read(terminal, &byte, 1) == 1) {
        if (byte == '\n')
            return true;
        buf_putc(line, byte);
    }
    return false;
}

/* A signal ends the question, and is delivered once the terminal echoes again. */
bool prompt_ask(const char *question, bool secret, struct buf *answer)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    struct termios usual, quiet;
    if (terminal < 0 || tcgetpgrp(terminal) != getpgrp() || tcgetattr(terminal, &usual) != 0) {
        fd_close(&terminal);
        return false;
    }
    struct sigaction before[COUNT(interruptions)];
    interrupted = 0;
    for (int i = 0; i < COUNT(interruptions); i++)
        sigaction(interruptions[i], &(struct sigaction){.sa_handler = on_interruption}, &before[i]);
    quiet = usual;
    quiet.c_lflag = secret ? (usual.c_lflag & ~(tcflag_t)ECHO) | ECHONL : usual.c_lflag;
    tcsetattr(terminal, TCSAFLUSH, &quiet);

    struct buf text = {0};
    say_progress(NULL);
    utf8_printable(&text, question, "\n"); /* a server may have worded it */
    bool answered = buf_flush(&text, terminal) && read_line(terminal, answer);
    buf_puts(&text, answered ? "" : "\n");
    buf_flush(&text, terminal);
    buf_free(&text);

    tcsetattr(terminal, TCSANOW, &usual);
    close(terminal);
    for (int i = 0; i < COUNT(interruptions); i++)
        sigaction(interruptions[i], &before[i], NULL);
    if (interrupted)
        raise(interrupted);
    return answered;
}

int prompt_serve_ssh(int argc, char **argv)
{
    const char *asker = getenv(OPENSSH_ASKER);
    if (!asker || argc != 2 || !text_equal(argv[0], getenv("SSH_ASKPASS")))
        return -1;
    if (text_equal(getenv("SSH_ASKPASS_PROMPT"), "none")) /* it is only telling */
        return 0;
    struct reply reply;
    if (control_relay(asker, argv[1], &reply)) {
        puts(reply.error.text);
        return 0;
    }
    bool passphrase = strstr(argv[1], "passphrase");
    fprintf(stderr, OPENSSH_UNANSWERED "%s\n",
            passphrase ? "a key's passphrase" : "a password or a code");
    /* ssh goes on to its next key; but it would try an empty password, and get the account locked.
     */
    if (!passphrase)
        kill(getppid(), SIGTERM);
    return 1;
}
