#include "cmd/prompt.h"

#include "base/file.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cmd/say.h"

#include "link/openssh.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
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

static bool read_line(int terminal, struct control *control, struct buf *line)
{
    int asked = control->questions;
    while (!interrupted && control->question && control->questions == asked) {
        struct pollfd fds[] = {{terminal, POLLIN, 0}, {control->fd, POLLIN, 0}};
        char byte;
        if (poll(fds, COUNT(fds), -1) > 0 && fds[0].revents) {
            if (read(terminal, &byte, 1) != 1)
                return false;
            if (byte == '\n')
                return true;
            buf_putc(line, byte);
        }
        control_read(control);
    }
    return false;
}

/* A signal ends the question, and is delivered once the terminal echoes again. */
static bool ask(struct control *control, struct buf *answer)
{
    bool secret = control->secret;
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    struct termios usual, quiet;
    if (terminal < 0 || tcgetpgrp(terminal) != getpgrp() || tcgetattr(terminal, &usual) != 0) {
        fd_close(&terminal);
        return false;
    }
    struct sigaction before[COUNT(interruptions)];
    for (int i = 0; i < COUNT(interruptions); i++)
        sigaction(interruptions[i], &(struct sigaction){.sa_handler = on_interruption}, &before[i]);
    quiet = usual;
    quiet.c_lflag = secret ? (usual.c_lflag & ~(tcflag_t)ECHO) | ECHONL : usual.c_lflag;
    tcsetattr(terminal, TCSAFLUSH, &quiet);

    struct buf text = {0};
    say_progress(NULL);
    utf8_printable(&text, control->question, "\n"); /* a server may have worded it */
    bool answered = buf_flush(&text, terminal) && read_line(terminal, control, answer);
    buf_puts(&text, answered ? "" : "\n");
    buf_flush(&text, terminal);
    buf_free(&text);

    tcsetattr(terminal, TCSANOW, &usual);
    close(terminal);
    for (int i = 0; i < COUNT(interruptions); i++)
        sigaction(interruptions[i], &before[i], NULL);
    return answered;
}

void prompt_answer(struct control *control)
{
    struct buf answer = {0};
    int asked = control->questions;
    interrupted = 0;
    bool answered = ask(control, &answer);
    if (interrupted) /* first: after Ctrl-Z the question still stands, for whoever comes next */
        raise(interrupted);
    if (control->question && control->questions == asked && interrupted != SIGTSTP)
        control_answer(control, answered ? buf_text(&answer) : NULL);
    if (answer.len)
        explicit_bzero(answer.data, answer.len);
    buf_free(&answer);
}

int prompt_serve_ssh(int argc, char **argv)
{
    const char *asker = getenv(OPENSSH_ASKER);
    if (!asker || argc != 2 || !text_equal(argv[0], getenv("SSH_ASKPASS")))
        return -1;
    if (text_equal(getenv("SSH_ASKPASS_PROMPT"), "none")) /* it is only telling */
        return 0;
    /* Once ssh is gone our parent is someone else, whom we must neither serve nor signal. */
    pid_t ssh = getppid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct reply reply;
    bool on_the_way = ssh != getpgrp(); /* the link's own ssh leads its group; a jump's does not */
    if (getpgid(ssh) != getpgrp())
        return 1;
    if (control_relay(
            asker, (struct request){REQUEST_ASK, .now = on_the_way, .signal = ssh, .text = argv[1]},
            &reply)) {
        puts(reply.error.text);
        return 0;
    }
    bool passphrase = strstr(argv[1], "passphrase");
    fprintf(stderr, OPENSSH_UNANSWERED "%s\n",
            passphrase ? "a key's passphrase" : "a password or a code");
    /* ssh goes on to its next key; but it would try an empty password, and get the account locked.
     */
    if (!passphrase && getppid() == ssh)
        kill(ssh, SIGTERM);
    return 1;
}
